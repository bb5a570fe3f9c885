from pathlib import Path
from typing import Annotated

import typer

from offkilter.app.cli.arguments import Broker, Config


def backup(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The file to write, or a folder for a dated one.")
    ],
    config: Config = None,
    broker: Broker = None,
    keep: Annotated[
        int | None, typer.Option("--keep", metavar="N", min=1, help="In a folder, keep only the newest N.")
    ] = None,
) -> None:
    """Save models, open incidents, controls, alert state and history. The workers may run or not."""
    import asyncio
    import signal

    from offkilter.app.backup.save import delete_old, path_in, take_backup
    from offkilter.app.cli.printing import counted
    from offkilter.app.settings import load_settings
    from offkilter.models.errors import OffkilterError

    settings = load_settings(config, broker=broker)
    if keep and not file.is_dir():
        raise OffkilterError(f"--keep needs a folder, and {file} is not one")
    path = path_in(file, settings.name) if file.is_dir() else file
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a partial file is removed
    totals = asyncio.run(take_backup(settings, path))
    print(
        f"Backed up {totals.series:,} series and {counted(totals.incidents, 'open incident')}"
        f" of {settings.name} to {path} ({path.stat().st_size / 1e6:,.1f} MB)."
    )
    if keep:
        delete_old(file, settings.name, keep)
