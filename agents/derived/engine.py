"""The engine, with derived metrics and groups where the configuration has any."""

from collections.abc import Callable

from offkilter.agents.engine.engine import Engine
from offkilter.agents.engine.settings import EngineSettings


def engine_for(
    settings: EngineSettings, alone: bool = True, elsewhere: Callable[[], int] = lambda: 0
) -> Engine:
    """`alone` says that this engine sees every device, so that it needs no copies from `Copies`."""
    return Engine(settings, elsewhere)
