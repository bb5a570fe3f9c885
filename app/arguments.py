"""Command-line options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", envvar="OFFKILTER_CONFIG", help="The YAML configuration."),
]
Broker = Annotated[
    str | None, typer.Option("--broker", metavar="HOST:PORT", help="Overrides the configured broker.")
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON lines, as published to Kafka.")]
ReportFile = Annotated[
    Path | None,
    typer.Option("--report", metavar="OUT.html", help="Also write a self-contained page of charts."),
]
