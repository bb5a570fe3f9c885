"""The `offkilter` command."""

import importlib
import logging
import pkgutil
import sys

import typer

from offkilter.app import commands
from offkilter.models.errors import OffkilterError

cli = typer.Typer(
    help="Anomaly detection and forecasts for sensor streams on Apache Kafka.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
cli.callback()(lambda: None)
for _module in pkgutil.iter_modules(commands.__path__):
    cli.command()(getattr(importlib.import_module(f"{commands.__name__}.{_module.name}"), _module.name))


def main() -> None:
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each retry of what we report once
    try:
        cli()
    except (OffkilterError, OSError) as error:
        sys.exit(f"offkilter: {error}")
