"""Compiles on a second core, which shortens the first run after installing.

Numba compiles one kernel at a time, as each is first called. So a second process begins with the kernels that
the engine calls last, and the first finds them in the cache on disk when it gets there.
"""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from offkilter.agents.memory_budget import MIB, memory_limit

_LEAST_MEMORY = 2048 * MIB  # the second process takes about 400 MB


@cache
def start() -> subprocess.Popen[bytes] | None:
    """Once in a process, and only where there is room. Nothing depends on its success."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    is_python = Path(sys.executable or "").name.startswith("python")  # and not a program that embeds it
    if cores > 1 and memory_limit() >= _LEAST_MEMORY and is_python:
        with suppress(OSError):
            quiet = subprocess.DEVNULL
            command = [sys.executable, "-P", "-m", __name__]
            process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
            atexit.register(_stop, process)
            return process
    return None


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def _compile_late_kernels() -> None:
    """Those that follow the scorers, and then the default scorers from the last to the first."""
    import numpy as np

    from offkilter.agents.engine.series.ensemble import Ensemble
    from offkilter.agents.engine.series.steps import TRACE
    from offkilter.agents.engine.state.resolved_rules import RULE
    from offkilter.models.scorer import STEP, SeriesScorer
    from offkilter.models.scorers import DEFAULT_SCORERS, make_scorers

    no_steps = [np.empty(0, dtype) for dtype in (STEP, TRACE, RULE, np.int64)]
    for name, scorer in reversed(make_scorers(DEFAULT_SCORERS).items()):
        if isinstance(scorer, SeriesScorer):
            Ensemble({name: scorer}).score(*no_steps)


if __name__ == "__main__":
    _compile_late_kernels()
