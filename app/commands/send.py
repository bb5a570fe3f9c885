from typing import Annotated

import typer

from offkilter.app.arguments import Broker, Config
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

    from offkilter.app import feed
    from offkilter.app.files import read

    settings = file_arguments.load_settings(config, broker=broker, sources=topic and [{"topic": topic}])
    topic = feed.native_topic(settings)
    for file in files:
        count = asyncio.run(feed.send(settings, topic, read(file, settings)))
        typer.echo(f"Sent {count:,} readings from {file} to {topic}", err=True)
