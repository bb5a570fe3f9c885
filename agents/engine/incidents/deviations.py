"""Findings for the transitions of a series: spikes, dips, shifts, drifts, patterns and frozen values."""

from math import isfinite
from typing import NamedTuple

from msgspec.structs import replace

from offkilter.agents.engine.incidents.findings import Details, Finding, Firing, Peak, Resolved, name_of
from offkilter.agents.engine.incidents.kind_faults import RUN_KINDS, KindFault, kind_fault
from offkilter.agents.engine.incidents.magnitude import MUCH_WORSE
from offkilter.agents.engine.incidents.series_transitions import (
    CONTINUING,
    NEW_NORMAL,
    RECOVERED,
    SHIFTED,
    STUCK,
)
from offkilter.agents.engine.series.ensemble import Ensemble, ScoredSteps
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.agents.schemas.readings import Series
from offkilter.agents.schemas.records import Anomaly, Direction, finite
from offkilter.models.human_readable import number
from offkilter.models.kernel import Records
from offkilter.models.kinds.view import STRAY
from offkilter.models.scorer import SeriesScorer

TRACK = "value"


class _Transition(NamedTuple):
    """A transition, with the reading that caused it and what the scorers made of that reading."""

    series: Series
    what: int
    position: int
    cadence: float
    time: int
    since: int
    up: bool
    peak_score: float | None
    peak: Peak | None
    level_before: float
    baseline: float
    tolerance: float
    value: float
    resolution: float
    is_rate: bool
    stuck: bool
    usual: float
    """What the scorer that finds the reading anomalous expected, or NaN."""
    expected: float
    lower: float
    upper: float
    gradual: bool
    is_urgent: bool
    is_statistical: bool
    scorers: dict[str, float]
    top_scorer: SeriesScorer | None
    """None unless a scorer finds the reading anomalous."""
    kind_fault: KindFault | None

    def show(self, value: float) -> str:
        text = number(value, min(self.tolerance, (self.upper - self.lower) / 2))
        return f"{text}/s" if self.is_rate else text

    def details(self) -> Details:
        return {
            "value": self.value,
            "expected": finite(self.expected),
            "lower": finite(self.lower),
            "upper": finite(self.upper),
            "scorers": self.scorers,
            "transform": "rate" if self.is_rate else None,
        }


class Deviation(Firing, frozen=True, kw_only=True):
    """A series is off. Its kind depends on what the open incident, if there is one, has been called."""

    transition: _Transition

    def continuing(self, last: Anomaly) -> Firing:
        return replace(_deviation(self.transition, last), metrics=self.metrics)

    def needs_update(self, last: Anomaly) -> bool:
        """Whether this reading is much further from the old level than the peak last published."""
        seen = self.transition
        if seen.peak is None or seen.peak.time != seen.time or last.peak is None:
            return False
        published = max(abs(last.peak - seen.baseline), seen.tolerance)
        return abs(seen.value - seen.baseline) >= MUCH_WORSE * published


def find_deviations(
    store: SeriesStore,
    ensemble: Ensemble,
    steps: Records,
    traces: Records,
    scored: ScoredSteps,
    transitions: Records,
    timezone: str,
) -> list[Finding]:
    """One finding for each transition."""
    findings: list[Finding] = []
    scorers = list(ensemble.scorers.values())
    fixed = [index for index, scorer in enumerate(scorers) if scorer.threshold is not None]
    for row in transitions.tolist():
        (
            what,
            at,
            since,
            direction,
            baseline,
            tolerance,
            level_before,
            peak_score,
            peak,
            peak_time,
            is_urgent,
        ) = row
        step, trace, combined = steps[at], traces[at], scored.combined[at]
        scores = zip(ensemble.scorers, scored.by_scorer[:, at].tolist(), strict=True)
        view = scored.views[at]
        fault = kind_fault(view, step, trace, timezone) if view["fault"] else None
        is_cut_off = view["fault"] == STRAY and step["value"] == 0
        transition = _Transition(
            series=store.as_of(int(trace["series"]), int(trace["position"])),
            what=what,
            position=int(trace["position"]),
            cadence=float(step["cadence"]),
            time=int(step["time"]),
            since=since,
            up=direction > 0,
            peak_score=peak_score or None,
            peak=Peak(peak, peak_time, "up" if direction > 0 else "down") if isfinite(peak) else None,
            level_before=level_before,
            baseline=baseline,
            tolerance=tolerance,
            value=float(step["value"] if trace["counter"] else trace["reading"]),
            resolution=float(step["floor"]),
            is_rate=bool(trace["counter"]),
            stuck=bool(trace["stuck"]),
            usual=float(combined["baseline"]),
            expected=float(combined["expected"]),
            lower=float(combined["lower"]),
            upper=float(combined["upper"]),
            gradual=bool(combined["gradual"]),
            scorers={name: score for name, score in scores if isfinite(score)}
            | ({"kind": float(combined["score"])} if fault else {}),
            top_scorer=scorers[combined["top_scorer"]] if combined["score"] > 1 and not fault else None,
            kind_fault=fault,
            is_urgent=is_urgent,
            is_statistical=not (trace["stuck"] or is_cut_off or (scored.by_scorer[fixed, at] > 1).any()),
        )
        ended = what in (RECOVERED, NEW_NORMAL)
        findings.append(_resolved(transition) if ended else _deviation(transition, None))
    return findings


def _resolved(seen: _Transition) -> Resolved:
    if seen.what == RECOVERED:
        text = f"is back to normal at {seen.show(seen.value)}"
    else:
        text = f"has settled at a new normal of {seen.show(seen.value)}"
        if isfinite(seen.level_before):
            text += f", from {seen.show(seen.level_before)}"
    return Resolved(
        subject=seen.series,
        track=TRACK,
        position=seen.position,
        time=seen.time,
        reason="recovered" if seen.what == RECOVERED else "new_normal",
        summary=f"{name_of(seen.series)} {text}",
        score=seen.peak_score,
        peak=seen.peak,
        details=seen.details(),
    )


def _deviation(seen: _Transition, last: Anomaly | None) -> Deviation:
    details = seen.details()
    fault, summary = seen.kind_fault, None
    if last and not (seen.top_scorer or fault):
        details["scorers"] = last.scorers
    direction: Direction | None
    if seen.what == STUCK or seen.stuck:
        kind, direction = "stuck", None
        details |= {"expected": None, "lower": None, "upper": None}
        text = f"is stuck at {number(seen.value, seen.resolution)}"
    elif fault and fault.kind:
        kind, direction, text = fault.kind, "up" if seen.up else "down", fault.text
        details |= {"expected": None, "lower": None, "upper": None, **fault.details}
    elif last and last.kind in RUN_KINDS and not (seen.top_scorer or fault):  # it is ending
        kind, direction, text, summary = last.kind, last.direction, "", last.summary
    else:
        kind, direction = _kind(seen, last), "up" if seen.up else "down"
        if kind in ("shift", "drift") and isfinite(seen.tolerance + seen.expected):
            # The models follow a lasting change, but people compare it with the level from before.
            for name in "expected", "lower", "upper":
                details[name] = finite(seen.baseline + getattr(seen, name) - seen.expected)
        text = f"is {seen.show(seen.value)}, {_contrast(seen, kind, details['lower'], details['upper'])}"
        text = fault.text if fault else text
    if seen.is_urgent and seen.peak and seen.peak.time == seen.time:
        text += f", and is still {'rising' if seen.up else 'falling'}"
    return Deviation(
        subject=seen.series,
        track=TRACK,
        position=seen.position,
        time=seen.time,
        since=seen.since,
        cadence=seen.cadence,
        is_statistical=seen.is_statistical,
        critical=seen.is_urgent,
        kind=kind,
        direction=direction,
        score=seen.peak_score,
        peak=seen.peak,
        summary=summary or f"{name_of(seen.series)} {text}",
        details=details,
        transition=seen,
    )


def _kind(seen: _Transition, last: Anomaly | None) -> str:
    """The top scorer names the kind, and an incident that merely goes on keeps the one that it has."""
    scorer, sudden = seen.top_scorer, "spike" if seen.up else "dip"
    if last and last.kind not in RUN_KINDS and (seen.what in (CONTINUING, SHIFTED) or not scorer):
        kind = last.kind
    else:
        kind = scorer.kinds[not seen.up] if scorer else sudden
    if seen.what == SHIFTED and kind != "drift":
        return "shift"
    if scorer and not last and scorer.threshold is None:
        if kind == "pattern" and (seen.value < seen.lower or seen.value > seen.upper):
            return sudden
        if kind in ("spike", "dip") and seen.gradual:
            return "shift"
    return kind


def _contrast(seen: _Transition, kind: str, lower: float | None, upper: float | None) -> str:
    below, above = lower is not None and seen.value < lower, upper is not None and seen.value > upper
    if lower is not None and upper is not None and (below or above):
        return f"expected {number(lower, (upper - lower) / 2)} to {number(upper, (upper - lower) / 2)}"
    if (edge := lower if below else upper if above else None) is not None:  # the band has only this edge
        return f"{'below' if below else 'above'} {number(edge, abs(seen.value - edge))}"
    if kind == "pattern":
        return "and is not moving as it usually does"
    usual = f"its usual {seen.show(seen.usual)}" if isfinite(seen.usual) else "usual"
    return f"and has been {'higher' if seen.up else 'lower'} than {usual}"
