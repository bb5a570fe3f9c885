"""The series that have the same scorers, and the verdict of those scorers on each reading."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from offkilter.agents.engine.columns import Part, StoredPart, Table, take
from offkilter.models.calibration import CALIBRATION, calibrate
from offkilter.models.forecasting import ensemble
from offkilter.models.kernel import Floats, Ints, Records, kernel, record
from offkilter.models.scorer import PROPOSAL, SeriesScorer

VERDICT = record(
    expected="f8",
    reach="f8",  # from the expected value to either edge of the band
    score="f8",
    lead="i4",  # the scorer with the highest score
    direction="i4",  # of its surprise: 1 or -1
)

OPINION = record(expected="f8", reach="f8", score="f8")
"""One scorer's view of a series' last reading."""


@dataclass(frozen=True, slots=True)
class Judgement:
    verdicts: Records
    scores: Floats
    """By scorer and step."""
    failures: list[tuple[str, int]]
    """The scorers that were started afresh, each with the step at which it failed."""


class Panel:
    def __init__(self, scorers: Mapping[str, SeriesScorer]) -> None:
        self.scorers = dict(scorers)
        parts = {
            "ensemble": Part(ensemble.columns(len(scorers)), basis=",".join(scorers)),
            "opinions": Part({"last": np.dtype((OPINION, (max(len(scorers), 1),)))}, basis=",".join(scorers)),
        }
        for name, scorer in scorers.items():
            parts[name] = Part(scorer.columns(), scorer.version, scorer.basis, scorer.migrate)
            parts[f"{name}.calibration"] = Part({"calibration": CALIBRATION})
            # The series' count of readings when this scorer began: later than 0 if it was added or failed.
            parts[f"{name}.began"] = Part({"began": np.dtype("i8")})
        self.table = Table(parts)
        self._calibrated = np.array([scorer.threshold is None for scorer in scorers.values()], bool)
        self._began_late: set[str] = set()

    def restore(self, rows: Ints, stored: Mapping[str, StoredPart], which: Ints, counts: Ints) -> None:
        """Keep all stored state that still applies. `counts` is each series' readings so far."""
        kept = self.table.restore(rows, stored, which)
        for name in self.scorers:
            if name not in kept:
                self._start_afresh(name, rows, counts)
            elif self.table.parts[f"{name}.began"]["began"][rows].any():
                self._began_late.add(name)

    def judge(self, steps: Records, cautions: Floats) -> Judgement:
        """Score these steps, then learn from them. `cautions` multiplies each one's calibrated thresholds."""
        parts = self.table.parts
        proposals = _blank_proposals(len(self.scorers), len(steps))
        thresholds = np.empty(proposals.shape)
        failures = [
            (name, step)
            for place, name in enumerate(self.scorers)
            for step in self._score(name, steps, proposals[place], thresholds[place])
        ]
        ensemble.learn(parts["ensemble"], steps, proposals)
        verdicts, scores = np.empty(len(steps), VERDICT), np.empty(proposals.shape)
        last = parts["opinions"]["last"]
        _weigh(steps, proposals, thresholds, self._calibrated, cautions, last, scores, verdicts)
        return Judgement(verdicts, scores, failures)

    def _score(self, name: str, steps: Records, proposals: Records, thresholds: Floats) -> list[int]:
        """Fill in one scorer's proposals and thresholds, and return the steps at which it failed."""
        self._propose(name, steps, proposals, thresholds)
        failed = []
        step = _first_failure(proposals, 0)
        while step >= 0:
            # The state is thrown away, so the series' later steps can simply be run again.
            row = steps["row"][step]
            self._start_afresh(name, steps["row"][[step]], steps["count"][[step]] + 1)
            later = step + 1 + np.flatnonzero(steps["row"][step + 1 :] == row)
            again, limits = _blank_proposals(1, len(later))[0], np.empty(len(later))
            self._propose(name, take(steps, later), again, limits)
            proposals[step], proposals[later], thresholds[later] = np.nan, again, limits
            failed.append(step)
            step = _first_failure(proposals, step + 1)
        return failed

    def _propose(self, name: str, steps: Records, proposals: Records, thresholds: Floats) -> None:
        scorer, parts = self.scorers[name], self.table.parts
        if name in self._began_late:
            steps = steps.copy()
            steps["count"] -= parts[f"{name}.began"]["began"][steps["row"]]
        scorer.score(parts[name], steps, proposals)
        if scorer.threshold is None:
            calibrate(parts[f"{name}.calibration"]["calibration"], steps, proposals, thresholds)
        else:
            thresholds[:] = scorer.threshold

    def _start_afresh(self, name: str, rows: Ints, counts: Ints) -> None:
        self.table.parts[name].erase(rows)
        self.table.parts[f"{name}.calibration"].erase(rows)
        self.table.parts[f"{name}.began"]["began"][rows] = counts
        self._began_late.add(name)


def _blank_proposals(scorers: int, steps: int) -> Records:
    return np.full((scorers, steps * len(PROPOSAL)), np.nan).view(PROPOSAL)


@kernel
def _first_failure(proposals: Records, start: int) -> int:
    for i in range(start, len(proposals)):
        if np.isinf(proposals[i].surprise) or np.isinf(proposals[i].expected):
            return i
    return -1


@kernel
def _weigh(
    steps: Records,
    proposals: Records,
    thresholds: Floats,
    calibrated: Records,
    cautions: Floats,
    opinions: Records,
    scores: Floats,
    verdicts: Records,
) -> None:
    """score = max |surprise| / threshold. The band is the leader's if that is over 1, else the narrowest."""
    for i in range(len(steps)):
        verdict = verdicts[i]
        verdict.expected = verdict.reach = verdict.score = np.nan
        verdict.lead, verdict.direction = -1, 1
        row = steps[i].row
        for j in range(len(proposals)):
            proposal, opinion = proposals[j, i], opinions[row, j]
            threshold = thresholds[j, i] * cautions[i] if calibrated[j] else thresholds[j, i]
            opinion.expected, opinion.reach = proposal.expected, threshold * proposal.spread
            opinion.score = scores[j, i] = abs(proposal.surprise) / threshold
            if opinion.score >= 0 and not opinion.score <= verdict.score:
                verdict.score, verdict.lead = opinion.score, j
                verdict.direction = 1 if proposal.surprise >= 0 else -1
            if opinion.reach >= 0 and not opinion.reach >= verdict.reach:
                verdict.expected, verdict.reach = opinion.expected, opinion.reach
        if verdict.score > 1 and opinions[row, verdict.lead].reach >= 0:
            verdict.expected = opinions[row, verdict.lead].expected
            verdict.reach = opinions[row, verdict.lead].reach
