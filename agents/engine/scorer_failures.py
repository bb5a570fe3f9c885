"""Runs a user's scorer so that an exception affects only the series or device that caused it.

A scorer takes many series in one call, and an exception does not say which of them caused it. So the call
is undone and repeated on each half of its input, down to the one reading that raises.
"""

import hashlib
import inspect
import logging
import traceback
from collections.abc import Callable

import numpy as np

from offkilter.agents.engine.state.columns import ColumnFamily, raw
from offkilter.models.kernel import Ints
from offkilter.models.scorer import Scorer

log = logging.getLogger(__name__)


def score_isolated(
    score: Callable[[Ints], None], state: ColumnFamily, rows: Ints, indices: Ints
) -> dict[int, str]:
    """Call `score` on `indices`, in order. `rows` gives the row of `state` that each index changes.

    Returns the traceback of the first index of each row that raised. That index leaves no trace in the
    state, and the row's later indices are not scored.
    """
    tracebacks: dict[int, str] = {}
    failed_rows: set[int] = set()
    pending = [indices]
    while pending:
        indices = pending.pop()
        if failed_rows:
            indices = indices[[row not in failed_rows for row in rows[indices].tolist()]]
        if not len(indices):
            continue
        touched, firsts = np.unique(rows[indices], return_index=True)
        saved = [raw(column)[touched] for column in state.values()]
        try:
            score(indices)
        except (Exception, SystemExit) as error:
            for column, before in zip(state.values(), saved, strict=True):
                raw(column)[touched] = before
            # A kernel that does not compile fails on any input, and every further attempt would be slow.
            if len(indices) == 1 or _is_from_compiler(error):
                tracebacks |= dict.fromkeys(indices[firsts].tolist(), _traceback(error))
                failed_rows.update(touched.tolist())
            else:
                pending += reversed(np.array_split(indices, 2))
    return tracebacks


class Fallback:
    """Calls a scorer's methods that only read its state. Where one raises, its answer is left out.

    The scorer is not set aside, because these are also called on request, which must not change the state.
    """

    def __init__(self, scorer: str) -> None:
        self._scorer = scorer
        self._logged: set[str] = set()

    def each(self, method: str, fill: Callable[[Ints], None], indices: Ints) -> None:
        """Call `fill` on those `indices` for which it does not raise. Each method's first error is logged."""
        tracebacks = score_isolated(fill, ColumnFamily({}), np.arange(indices.max(initial=0) + 1), indices)
        if tracebacks and method not in self._logged:
            self._logged.add(method)
            first = tracebacks[min(tracebacks)]
            log.warning(
                "%s.%s raised an exception, and is left out where it does\n%s", self._scorer, method, first
            )


def code_version(scorer: Scorer) -> str:
    """A digest of the scorer's options, its `version` and the source of the module that defines it."""
    try:
        source = inspect.getsource(inspect.getmodule(scorer) or type(scorer))
    except (OSError, TypeError):  # as for a class that was typed into a notebook
        source = ""
    return hashlib.blake2b(f"{scorer.version} {scorer!r} {source}".encode(), digest_size=8).hexdigest()


def _is_from_compiler(error: BaseException) -> bool:
    """Go by its frames, since Numba also raises plain errors, such as `KeyError` for an unknown field."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.startswith("numba.core.") for module in modules)


def _traceback(error: BaseException) -> str:
    """Without the frames of this module and of its caller's wrapper."""
    frames = error.__traceback__
    for _ in range(2):
        frames = frames and frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
