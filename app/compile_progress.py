"""Tells the user that kernels are being compiled, which makes the first run after installing slow."""

import logging
import sys
import time
from functools import cache

from numba.core import event

from offkilter.app import compile_ahead

log = logging.getLogger(__name__)

_SECONDS_BEFORE_FIRST, _SECONDS_BETWEEN = 1.0, 5.0  # of compiling


class CompileProgress(event.Listener):
    """Reports every few seconds. Numba calls it for each function that it does not find in its cache."""

    def __init__(self) -> None:
        self._depth = self._count = 0
        self._seconds = self._started = 0.0
        self._due = _SECONDS_BEFORE_FIRST

    def on_start(self, compiling: event.Event) -> None:
        # The engine's first kernel is missing from the cache only if the others are too.
        if compiling.data["dispatcher"].py_func.__module__.endswith(".engine.series.admission"):
            compile_ahead.start()
        if not self._depth:  # a kernel's callees are compiled while it is
            self._started = time.monotonic()
        self._depth += 1

    def on_end(self, _: event.Event) -> None:
        self._depth, self._count = self._depth - 1, self._count + 1
        seconds = self._seconds + time.monotonic() - self._started
        if not self._depth:
            self._seconds = seconds
        if seconds < self._due:
            return
        is_first, self._due = self._due == _SECONDS_BEFORE_FIRST, seconds + _SECONDS_BETWEEN
        message = (
            "Compiling for this machine. Each part is compiled at its first use, which may take a minute."
            if is_first
            else f"Still compiling: {self._count} functions in {seconds:.0f} s."
        )
        if log.hasHandlers() and log.isEnabledFor(logging.INFO):  # as in a worker, whose log may be JSON
            log.info(message)
        else:
            print(message, file=sys.stderr, flush=True)


@cache
def show_compile_progress() -> None:
    """From now on, in this process."""
    event.register("numba:compile", CompileProgress())
