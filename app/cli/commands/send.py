from typing import Annotated

import typer

from offkilter.app.cli.arguments import Broker, Config
from offkilter.app.files.arguments import FileArguments, Files, reads_files


@reads_files
def send(
    files: Files,
    config: Config = None,
    broker: Broker = None,
    topic: Annotated[
        str | None, typer.Option("--topic", metavar="NAME", help="Instead of the first native source.")
    ] = None,
    *,
    file_arguments: FileArguments,
) -> None:
    """Publish files to the source topic."""
    import asyncio

    from offkilter.app import source_producer
    from offkilter.app.cli.printing import counted
    from offkilter.app.files import name_of, read

    settings = file_arguments.load_settings(config, broker=broker, sources=topic and [{"topic": topic}])
    topic = source_producer.native_topic(settings)
    for file in files:
        count = asyncio.run(source_producer.send(settings, topic, read(file, settings, history=False)))
        typer.echo(f"Sent {counted(count, 'reading')} from {name_of(file)} to {topic}", err=True)
