from offkilter.app.cli.arguments import Author, Broker, Comment, Config, IncidentId


def false_alarm(
    incident: IncidentId,
    comment: Comment = "",
    author: Author = None,
    config: Config = None,
    broker: Broker = None,
) -> None:
    """Close an incident, and raise the bar for others like it on that series."""
    from offkilter.app.cli.worker_requests import send_control
    from offkilter.app.settings import load_settings

    control, _ = send_control(
        load_settings(config, broker=broker),
        author=author,
        action="false_alarm",
        incident=incident,
        comment=comment,
    )
    print(f"Marked as a false alarm. Only a larger one will open on {control.describe()}.")
