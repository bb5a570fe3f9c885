"""Fixed thresholds: a value that stays beyond a limit for a given time.

A value holds until the next reading. So the incident opens when the time is up, and its record is the same
whether a later reading or a watermark shows that. The thresholds on one side of a series share one incident.
"""

from typing import TYPE_CHECKING

import numpy as np

from offkilter.agents.engine.incidents.findings import Finding, Firing, Peak, Resolved, name_of
from offkilter.agents.engine.incidents.leaders import REMINDER
from offkilter.agents.engine.incidents.throttle import GROWTH
from offkilter.agents.engine.rules import MOST_THRESHOLDS, Threshold
from offkilter.agents.engine.series.admission import SILENT_PAUSES
from offkilter.agents.engine.series.device_clock import LIVE_FROM
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.engine.state.columns import ColumnFamily
from offkilter.agents.engine.state.resolved_rules import NEVER
from offkilter.agents.schemas.readings import Series
from offkilter.agents.schemas.records import Direction
from offkilter.models.human_readable import number, span
from offkilter.models.kernel import Ints, Record, Records, kernel, record
from offkilter.models.options import SECOND
from offkilter.models.preprocessing.cadence import habitual_pause

if TYPE_CHECKING:
    from offkilter.agents.engine.state.series_store import SeriesStore

GRACE = 5 * SECOND  # that a worker waits past the time, for a reading that is on its way
KIND = "threshold"

INACTIVE, PENDING, FIRING = range(3)
_WATCH = record(
    phase="i1",
    sign="i1",  # with `limit`: which threshold this is the state of, in case the rules change
    limit="f8",
    since="i8",
)
_SIDE = record(
    peak="f8",  # the furthest value since any threshold on this side was first crossed
    peak_time="i8",
    reported_peak="f8",
    reported_at="i8",
)
THRESHOLD_STATE = record(time="i8", value="f8", watches=(_WATCH, MOST_THRESHOLDS), sides=(_SIDE, 2))
"""A series' last reading, the state of each of its thresholds, and its peaks: downwards, then upwards."""

_EVENT = record(
    series="i8",
    position="i8",
    threshold="i8",  # its index in the rule
    firing="?",  # otherwise the last threshold on its side has cleared
    time="i8",
    since="i8",
    value="f8",
    peak="f8",
    peak_time="i8",
)


def direction_of(sign: int) -> Direction:
    return "up" if sign > 0 else "down"


def track_of(sign: int) -> str:
    return f"{KIND} {direction_of(sign)}"


def beyond(series: Series, threshold: Threshold, value: float, lasting: int, verb: str = "is") -> str:
    """The summary of an incident."""
    side = f"{'above' if threshold.sign > 0 else 'below'} {threshold.limit:.15g}"
    length = f" for {span(lasting)}" if lasting else ""
    return f"{name_of(series)} {verb} {number(value, abs(value - threshold.limit))}, {side}{length}"


def threshold_families(settings: EngineSettings) -> dict[str, ColumnFamily]:
    """The state that a series store needs. Without thresholds in the rules, there is none."""
    if not any(rule.thresholds for rule in settings.rules):
        return {}
    columns = {"thresholds": THRESHOLD_STATE, "due": np.dtype("i8")}
    return {"thresholds": ColumnFamily(columns, options="thresholds")}


class ThresholdDetector:
    """Checks readings against their rules' thresholds. `grace` is the µs that its timers wait longer."""

    def __init__(self, store: "SeriesStore", grace: int) -> None:
        self._store, self._grace = store, grace
        self._family = store.table.families.get("thresholds")

    def check(self, entries: Records) -> list[Finding]:
        """Take in accepted readings."""
        if self._family is None:
            return []
        findings: list[Finding] = []
        events, done = np.empty(len(entries) // 8 + 4 * MOST_THRESHOLDS, _EVENT), 0
        while done < len(entries):
            done, count = _check(*self._columns(), *self._timers(), entries, done, events)
            findings += self._findings(events[:count])
        return findings

    def advance(self, mark: int) -> list[Finding]:
        """Open the incidents whose time is up by this watermark."""
        if self._family is None:
            return []
        due = self._family["due"][: len(self._store.series)]
        rows = np.flatnonzero((due <= mark) & (due != 0))
        events = np.empty(MOST_THRESHOLDS * len(rows), _EVENT)
        count = _fire_timers(*self._columns(), *self._timers(), rows, mark, events)
        _set_timers(*self._columns(), *self._timers(), rows)
        return self._findings(events[:count])

    def follow_rules(self, rows: Ints) -> None:
        """For series whose rules may have changed: keep the state of the thresholds that they still have."""
        if self._family is None:
            return
        watches = self._family["thresholds"]["watches"]
        for row in rows[watches["phase"][rows].any(axis=1)].tolist():
            old = {(each[1], each[2]): each for each in watches[row].tolist() if each[0] != INACTIVE}
            watches[row] = 0
            for at, threshold in enumerate(self._thresholds(row)):
                watches[row, at] = old.get((threshold.sign, threshold.limit), 0)
        _set_timers(*self._columns(), *self._timers(), rows)

    def ended(self, row: int) -> list[Finding]:
        """After `follow_rules`: the end of any incident whose thresholds the series no longer has."""
        watches = [] if self._family is None else self._family["thresholds"]["watches"][row].tolist()
        firing = {sign for phase, sign, _, _ in watches if phase == FIRING}
        return [
            Resolved(subject=self._store.at(row), track=track_of(sign), time=None, reason="ignored")
            for sign in (1, -1)
            if sign not in firing
        ]

    def _columns(self) -> tuple[Records, Ints, Records]:
        assert self._family is not None
        return self._family["thresholds"], self._store.column("rule"), self._store.rules.table

    def _timers(self) -> tuple[Ints, Records, int]:
        assert self._family is not None
        return self._family["due"], self._store.column("clock"), self._grace

    def _thresholds(self, row: int) -> tuple[Threshold, ...]:
        return self._store.rules[self._store.column("rule")[row]].thresholds

    def _findings(self, events: Records) -> list[Finding]:
        return [self._finding(*event) for event in events.tolist()]

    def _finding(
        self,
        row: int,
        position: int,
        at: int,
        firing: bool,
        time: int,
        since: int,
        value: float,
        peak: float,
        peak_time: int,
    ) -> Finding:
        series, threshold = self._store.as_of(row, position), self._thresholds(row)[at]
        track, direction = track_of(threshold.sign), direction_of(threshold.sign)
        if not firing:
            return Resolved(
                subject=series,
                track=track,
                position=position,
                time=time,
                peak=Peak(peak, peak_time, direction),
                summary=f"{name_of(series)} is back at {number(value, abs(value - threshold.limit))}",
                details={"value": value},
            )
        is_beyond = threshold.sign * (value - threshold.limit) > 0
        waiting = f"{name_of(series)} is {number(value)}, and not yet back at {threshold.clearing:.15g}"
        return Firing(
            subject=series,
            track=track,
            position=position,
            time=time,
            since=since,
            alone=True,  # a timer may open it, so it has no fixed order among its device's incidents
            kind=KIND,
            direction=direction,
            peak=Peak(peak, peak_time, direction),
            severity=threshold.severity,
            summary=beyond(series, threshold, value, time - since) if is_beyond else waiting,
            details={"value": value, "limit": threshold.limit},
        )


@kernel
def _gravest(state: Record, rule: Record, sign: int) -> int:
    """The firing threshold that speaks for one side: a critical one, then the furthest. -1 if none fires."""
    best = -1
    for at in range(rule.threshold_count):
        own, other = rule.thresholds[at], rule.thresholds[max(best, 0)]
        is_graver = best < 0 or (own.rank, sign * own.limit) > (other.rank, sign * other.limit)
        if own.sign == sign and state.watches[at].phase == FIRING and is_graver:
            best = at
    return best


@kernel
def _note(event: Record, state: Record, row: int, position: int, at: int, time: int) -> None:
    watch = state.watches[at]
    side = state.sides[int(watch.sign > 0)]
    event.series, event.position, event.threshold = row, position, at
    event.firing, event.time, event.since = watch.phase == FIRING, time, watch.since
    event.value, event.peak, event.peak_time = state.value, side.peak, side.peak_time
    side.reported_peak, side.reported_at = side.peak, time


@kernel
def _next_deadline(state: Record, rule: Record) -> tuple[int, int]:
    """The earliest time at which a pending threshold fires, and which one that is. NEVER if there is none."""
    deadline, which = NEVER, -1
    for at in range(rule.threshold_count):
        watch = state.watches[at]
        if watch.phase == PENDING and watch.since + rule.thresholds[at].duration < deadline:
            deadline, which = watch.since + rule.thresholds[at].duration, at
    return deadline, which


@kernel
def _fire(
    state: Record, rule: Record, row: int, position: int, through: int, events: Records, count: int
) -> int:
    """Fire the pending thresholds whose time is up by `through`. Returns the new number of events."""
    deadline, at = _next_deadline(state, rule)
    while deadline <= through:
        sign, fired = rule.thresholds[at].sign, deadline
        while deadline == fired and rule.thresholds[at].sign == sign:  # those of one moment make one event
            state.watches[at].phase = FIRING
            deadline, at = _next_deadline(state, rule)
        _note(events[count], state, row, position, _gravest(state, rule, sign), fired)
        count += 1
    return count


@kernel
def _observe(state: Record, rule: Record, sign: int) -> int:
    """Move one side's thresholds on to the last reading. Returns one that has just cleared, or -1."""
    side, was_active, cleared = state.sides[int(sign > 0)], False, -1
    for at in range(rule.threshold_count):
        threshold, watch = rule.thresholds[at], state.watches[at]
        if threshold.sign != sign:
            continue
        was_active |= watch.phase != INACTIVE
        edge = threshold.clear if watch.phase == FIRING else threshold.limit
        if sign * (state.value - edge) <= 0:
            cleared = at if watch.phase == FIRING else cleared
            watch.phase = INACTIVE
        elif watch.phase == INACTIVE:
            watch.phase, watch.sign, watch.limit, watch.since = PENDING, sign, threshold.limit, state.time
    if not was_active or sign * (state.value - side.peak) > 0:
        side.peak, side.peak_time = state.value, state.time
    return cleared


@kernel
def _is_report_due(state: Record, threshold: Record) -> bool:
    """Whether the peak has grown, or so much time has passed that the tracker may want to remind."""
    side = state.sides[int(threshold.sign > 0)]
    grown = abs(side.peak - threshold.limit) > GROWTH * abs(side.reported_peak - threshold.limit)
    return grown or state.time - side.reported_at >= REMINDER


@kernel
def _check(
    states: Records,
    rule_ids: Ints,
    rules: Records,
    due: Ints,
    clocks: Records,
    grace: int,
    entries: Records,
    start: int,
    events: Records,
) -> tuple[int, int]:
    """Go through the entries from `start` until `events` is nearly full. Returns how far each has got."""
    count = 0
    for i in range(start, len(entries)):
        entry = entries[i]
        row, rule = entry.series, rules[rule_ids[entry.series]]
        if rule.threshold_count == 0 or not rule.lowest <= entry.value <= rule.highest:
            continue
        if count + 2 * MOST_THRESHOLDS + 2 > len(events):
            return i, count
        state = states[row]
        if entry.time < state.time:  # the device's clock was set back, which must not delay anything
            for at in range(MOST_THRESHOLDS):
                state.watches[at].since += entry.time - state.time
        count = _fire(state, rule, row, entry.position, entry.time - 1, events, count)
        state.time, state.value = entry.time, entry.value
        for sign in (-1, 1):
            cleared = _observe(state, rule, sign)
            gravest = _gravest(state, rule, sign)
            if cleared >= 0 if gravest < 0 else _is_report_due(state, rule.thresholds[gravest]):
                _note(
                    events[count], state, row, entry.position, cleared if gravest < 0 else gravest, entry.time
                )
                count += 1
        count = _fire(state, rule, row, entry.position, entry.time, events, count)
        due[row] = _timer(state, rule, clocks[row], grace)
    return len(entries), count


@kernel
def _watermark_of(clock: Record, deadline: int, grace: int) -> int:
    """The watermark by which every reading before this event time should have come."""
    wait = deadline - clock.time + grace
    if clock.device.live < LIVE_FROM:  # the next upload of a device that sends in bursts may still clear it
        wait = max(wait, int(SILENT_PAUSES * habitual_pause(clock.upload_delays, clock.sent)))
    return int(clock.reading_sent + wait)


@kernel
def _timer(state: Record, rule: Record, clock: Record, grace: int) -> int:
    """The watermark at which the series' next threshold fires, or 0 if none is pending."""
    deadline, _ = _next_deadline(state, rule)
    return 0 if deadline == NEVER else _watermark_of(clock, deadline, grace)


@kernel
def _set_timers(
    states: Records, rule_ids: Ints, rules: Records, due: Ints, clocks: Records, grace: int, rows: Ints
) -> None:
    for row in rows:
        due[row] = _timer(states[row], rules[rule_ids[row]], clocks[row], grace)


@kernel
def _fire_timers(
    states: Records,
    rule_ids: Ints,
    rules: Records,
    due: Ints,
    clocks: Records,
    grace: int,
    rows: Ints,
    mark: int,
    events: Records,
) -> int:
    count = 0
    for row in rows:
        state, rule = states[row], rules[rule_ids[row]]
        deadline, _ = _next_deadline(state, rule)
        while deadline < NEVER and _watermark_of(clocks[row], deadline, grace) <= mark:
            count = _fire(state, rule, row, 0, deadline, events, count)
            deadline, _ = _next_deadline(state, rule)
    return count
