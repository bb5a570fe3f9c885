from pathlib import Path
from typing import Annotated

import typer

from offkilter.app.cli.arguments import Broker, Config, duration_of
from offkilter.app.files.arguments import FileArguments, reads_files
from offkilter.models.errors import OffkilterError


@reads_files
def train(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="History, as `replay` reads it.")
    ] = None,
    config: Config = None,
    topic: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Learn from this topic.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="AGE", help="Of a topic's messages, such as 7d.")
    ] = None,
    scorer: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Train only this one.")] = None,
    broker: Broker = None,
    *,
    file_arguments: FileArguments,
) -> None:
    """Fit each scorer whose rule names a `bundle`, from files or a topic's history, and write it there."""
    import asyncio

    if not files and not topic:
        raise OffkilterError("give files to learn from, or --topic NAME")
    if since and not topic:
        raise OffkilterError("--since goes with --topic")
    age = duration_of("--since", since)

    from offkilter.app.files import read_labelled
    from offkilter.app.training.plan import TrainingPlan

    settings = file_arguments.load_settings(config, broker=broker)
    plan = TrainingPlan(settings, scorer or ())
    for path in files or ():
        plan.record(read_labelled(path, settings))
    for name in topic or ():
        from offkilter.app.source_consumer import read_topic

        plan.record([(asyncio.run(read_topic(settings, name, age)), None)])
    plan.train()
