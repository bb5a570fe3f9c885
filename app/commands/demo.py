from typing import Annotated

import typer

from offkilter.app.arguments import Config, Json


def demo(
    config: Config = None,
    broker: Annotated[
        str, typer.Option("--broker", metavar="HOST:PORT", help="A Kafka broker to use instead.")
    ] = "embedded",
    as_json: Json = False,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Stop after this long, such as 90s.")
    ] = None,
) -> None:
    """Run everything at once, on a simulated fleet and an embedded broker."""
    from pydantic import TypeAdapter, ValidationError

    from offkilter.app.lifetime import live
    from offkilter.app.logs import start_logging
    from offkilter.app.settings import load_settings
    from offkilter.models.options import Duration

    try:
        seconds = TypeAdapter(Duration).validate_python(duration).total_seconds() if duration else None
    except ValidationError:
        raise typer.BadParameter("expected a duration such as 90s or 5m", param_hint="--for") from None
    settings = load_settings(config, broker=broker)
    quiet = settings.log.model_copy(update={"level": "warning"})
    start_logging(settings.log if "level" in settings.log.model_fields_set else quiet)

    async def main() -> None:
        from offkilter.app.demo import run_demo

        await run_demo(settings, as_json, seconds)

    live(main())
