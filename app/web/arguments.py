"""Arguments that the control commands share."""

from typing import Annotated

import typer

Device = Annotated[str, typer.Argument(metavar="DEVICE")]
Metric = Annotated[str | None, typer.Argument(metavar="[METRIC]", help="Without it, the whole device.")]
IncidentId = Annotated[str, typer.Argument(metavar="INCIDENT", help="Its id, or the short one of a message.")]
Comment = Annotated[str, typer.Option("--comment", metavar="TEXT", help="Why; kept with the control.")]
