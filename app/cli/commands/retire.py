from offkilter.app.cli.arguments import Author, Broker, Comment, Config, Selection


def retire(
    selection: Selection,
    comment: Comment = "",
    author: Author = None,
    config: Config = None,
    broker: Broker = None,
) -> None:
    """Drop devices or series that are gone for good, so that they are not reported as silent."""
    from offkilter.app.cli.worker_requests import selected, send_control
    from offkilter.app.settings import load_settings

    receipt = send_control(
        load_settings(config, broker=broker), selection, author, action="retire", comment=comment
    )
    print(f"Retired {selected(receipt)}. One that reports again is taken as new.")
