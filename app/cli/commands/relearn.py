from offkilter.app.cli.arguments import Author, Broker, Comment, Config, Selection


def relearn(
    selection: Selection,
    comment: Comment = "",
    author: Author = None,
    config: Config = None,
    broker: Broker = None,
) -> None:
    """Forget what was learnt about some devices or series, close their incidents, and start afresh."""
    from offkilter.app.cli.worker_requests import selected, send_control
    from offkilter.app.settings import load_settings

    receipt = send_control(
        load_settings(config, broker=broker), selection, author, action="relearn", comment=comment
    )
    print(f"{selected(receipt)} will be learnt afresh from its next reading.")
