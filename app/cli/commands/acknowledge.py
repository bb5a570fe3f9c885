from offkilter.app.cli.arguments import Author, Broker, Comment, Config, IncidentId


def acknowledge(
    incident: IncidentId,
    comment: Comment = "",
    author: Author = None,
    config: Config = None,
    broker: Broker = None,
) -> None:
    """Stop the reminders about an incident or a situation."""
    from offkilter.app.cli.worker_requests import send_control
    from offkilter.app.settings import load_settings

    control, _ = send_control(
        load_settings(config, broker=broker),
        author=author,
        action="acknowledge",
        incident=incident,
        comment=comment,
    )
    if control.incident and control.incident.kind == "situation":
        print(f"Acknowledged the situation at {control.device!r}.")
    else:
        print(f"Acknowledged the incident of {control.describe()}.")
