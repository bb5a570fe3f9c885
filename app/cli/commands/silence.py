from typing import Annotated

import typer

from offkilter.app.cli.arguments import Author, Broker, Comment, Config, Selection


def silence(
    selection: Selection,
    duration: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="Such as 30m or 2d; 0 ends the silence.")
    ] = "1h",
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TIME", help="Start later: at '2027-03-01 08:00', or in 2h."),
    ] = None,
    no_learn: Annotated[
        bool, typer.Option("--no-learn", help="Also keep the models from learning that span.")
    ] = False,
    comment: Comment = "",
    author: Author = None,
    config: Config = None,
    broker: Broker = None,
) -> None:
    """Send no notifications about some devices or series for a time. Their incidents are still recorded."""
    from offkilter.app.cli.worker_requests import local_time, selected, send_control
    from offkilter.app.settings import load_settings

    settings = load_settings(config, broker=broker)
    span = {"duration": duration, "start": start, "learn": not no_learn}
    receipt = send_control(settings, selection, author, action="silence", comment=comment, **span)
    control = receipt.control
    if control.until and control.until > control.time:
        later = f" from {local_time(settings, control.start)}" if control.start else ""
        print(f"Silenced {selected(receipt)}{later} until {local_time(settings, control.until)}.")
    else:
        print(f"Ended the silence of {selected(receipt)}.")
