from typing import Annotated

import typer

from offkilter.app.cli.arguments import Broker, Config


def simulate(
    config: Config = None,
    broker: Broker = None,
    devices: Annotated[int, typer.Option(min=1, max=100_000, help="How many report, once a second.")] = 18,
    seed: Annotated[int, typer.Option(min=0, help="Another number gives other noise and faults.")] = 0,
) -> None:
    """Publish a simulated fleet's readings to the source topic, until stopped."""
    from offkilter.app.settings import load_settings
    from offkilter.app.simulator.fleet import Fleet
    from offkilter.app.source_producer import feed
    from offkilter.app.worker.lifetime import run_until_signalled
    from offkilter.app.worker.logs import start_logging

    settings = load_settings(config, broker=broker)
    start_logging(settings.log)
    run_until_signalled(feed(settings, Fleet.live(devices, seed=seed)))
