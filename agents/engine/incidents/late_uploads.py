"""Checks the readings that fill a gap after their series has moved on, as when a gateway uploads its buffer.

The models cannot go back, so these readings are compared with fixed limits: the rule's thresholds and range,
and a margin round the values that the series has had. An upload may run oldest or newest first. Only a series
with a reading beyond a limit costs any Python, and it has state only while it stays there.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from offkilter.agents.engine.incidents import thresholds
from offkilter.agents.engine.incidents.findings import (
    Details,
    Finding,
    Firing,
    Peak,
    Resolved,
    caused_at,
    name_of,
)
from offkilter.agents.engine.incidents.series_transitions import SHIFT_READINGS
from offkilter.agents.engine.incidents.thresholds import direction_of
from offkilter.agents.engine.rules import SeriesOptions, Threshold
from offkilter.agents.engine.series.steps import BACK_IN_RANGE
from offkilter.agents.schemas.readings import Series
from offkilter.models.calibration.calibrator import WARM_UP
from offkilter.models.human_readable import number
from offkilter.models.kernel import Floats, Record, Records
from offkilter.models.options import MINUTE, micros

if TYPE_CHECKING:
    from offkilter.agents.engine.state.series_store import SeriesStore

# The margin round the values that a series has had is this share of their span, and twice that share after
# this many readings, since a short history has not shown all that is normal.
MARGIN_SHARE, FEW_READINGS = 0.25, 80
MARGIN_STEPS = 4  # and at least this many steps of the sensor
LONE_MARGINS = 2  # that a single reading must be out by, since noise passes one now and then
UPLOAD_PAUSE = 5 * MINUTE  # without a late reading, after which the upload is over

_RANGE, _KNOWN = "out_of_range", "value"


class Excursion(msgspec.Struct):
    """Consecutive late readings beyond one limit."""

    track: str
    first: int
    last: int
    peak: Peak
    readings: int = 0
    firing: bool = False
    calm: int = 0
    """Readings since the last one beyond the limit."""


class Upload(msgspec.Struct):
    """A series' last late reading, and the excursions that it is part of. A stored format."""

    time: int
    sent: int
    excursions: dict[str, Excursion] = {}
    """By `_Limit.name`."""


@dataclass(frozen=True, slots=True)
class _Limit:
    name: str
    source: str
    """`thresholds.KIND`, `_RANGE` or `_KNOWN`."""
    sign: int
    value: float
    clear: float
    duration: int = 0
    threshold: Threshold | None = None

    @property
    def track(self) -> str:
        return f"late {self.source} {direction_of(self.sign)}"


class LateUploadDetector:
    """Finds incidents in readings that fill gaps. They are on tracks of their own, beside the live ones."""

    def __init__(self, store: "SeriesStore") -> None:
        self._store = store
        self.uploads: dict[str, dict[str, Upload]] = {}
        """By device and metric."""

    def check(self, fills: Records) -> list[Finding]:
        """Take in `FILL` records."""
        store, rows = self._store, fills["series"]
        rules = store.rules.table[store.column("rule")[rows]]
        margins = _margins(fills, rules)
        watched = [store.devices[device][metric] for device, own in self.uploads.items() for metric in own]
        chosen = np.isin(rows, [*watched, *rows[_is_beyond_any(fills, rules, margins)].tolist()])
        return [
            finding
            for fill, margin in zip(fills[chosen], margins[chosen].tolist(), strict=True)
            for finding in caused_at(int(fill["position"]), self._observe(fill, margin))
        ]

    def advance(self, mark: int) -> list[Finding]:
        """End the excursions of the uploads that are over by this watermark."""
        over = [
            (self._store.at(self._store.devices[device][metric]), upload)
            for device, own in self.uploads.items()
            for metric, upload in own.items()
            if mark - upload.sent > UPLOAD_PAUSE
        ]
        self.drop(series for series, _ in over)
        return [
            each for series, upload in over for each in _end(series, upload, list(upload.excursions), None)
        ]

    def drop(self, dropped: Iterable[Series]) -> None:
        for device, metric, _ in dropped:
            if (own := self.uploads.get(device)) and own.pop(metric, None) and not own:
                del self.uploads[device]

    def _observe(self, fill: Record, margin: float) -> Iterator[Finding]:
        row, time, value = int(fill["series"]), int(fill["time"]), float(fill["value"])
        series = device, metric, _ = self._store.as_of(row, int(fill["position"]))
        options = self._store.rules[self._store.column("rule")[row]]
        upload = self.uploads.setdefault(device, {}).setdefault(metric, Upload(time, 0))
        if abs(time - upload.time) > fill["longest_interval"]:
            yield from _end(series, upload, list(upload.excursions), None)
        upload.time, upload.sent = time, int(fill["sent"])

        limits = [limit for limit in _range_limits(options) if limit.sign * (value - limit.value) > 0]
        in_range = not limits  # a value that the sensor cannot report says nothing about the other limits
        limits = limits or [*_range_limits(options), *_limits(options, fill, margin)]
        cleared = []
        for limit in limits:
            known = upload.excursions.get(limit.name)
            if limit.sign * (value - (limit.clear if known and known.firing else limit.value)) > 0:
                excursion = upload.excursions[limit.name] = _extended(known, limit, time, value)
                if excursion.firing or excursion.last - excursion.first >= limit.duration:
                    yield from _fire(series, upload, limit, fill, margin)
            elif known:
                if not known.firing and time - known.first > limit.duration:  # it held until this reading
                    yield from _fire(series, upload, limit, fill, margin)
                known.calm += 1
                if limit.threshold or not known.firing or known.calm >= BACK_IN_RANGE:  # so as not to flap
                    cleared.append(limit.name)
        if in_range:
            gone = [name for name in upload.excursions if all(name != limit.name for limit in limits)]
            yield from _end(series, upload, cleared + gone, value)
        if not upload.excursions:
            self.drop([series])


def _margins(fills: Records, rules: Records) -> Floats:
    """How far past the values that its series has had each reading may be. NaN if that is not known."""
    low, high, count = fills["low"], fills["high"], fills["count"]
    margins = MARGIN_SHARE * (1 + FEW_READINGS / np.maximum(count, 1)) * (high - low)
    margins = np.maximum(margins, MARGIN_STEPS * fills["resolution"]) * rules["threshold_scale"]
    least = np.maximum(rules["min_change"], rules["min_share"] * abs(low + high) / 2)
    return np.where(count >= WARM_UP, np.maximum(margins, least), np.nan)


def _is_beyond_any(fills: Records, rules: Records, margins: Floats) -> Records:
    value, fixed = fills["value"], rules["thresholds"]
    return (
        (fixed["sign"] * (value[:, None] - fixed["limit"]) > 0).any(axis=1)
        | (value < np.fmax(rules["lowest"], fills["low"] - margins))
        | (value > np.fmin(rules["highest"], fills["high"] + margins))
    )


def _range_limits(options: SeriesOptions) -> list[_Limit]:
    bounds = {-1: options.range.min, 1: options.range.max}
    return [_Limit(f"{_RANGE} {sign}", _RANGE, sign, at, at) for sign, at in bounds.items() if at is not None]


def _limits(options: SeriesOptions, fill: Record, margin: float) -> Iterator[_Limit]:
    for each in options.thresholds:
        yield _Limit(
            each.describe(),
            thresholds.KIND,
            each.sign,
            each.limit,
            each.clearing,
            micros(each.duration),
            each,
        )
    for sign, edge in (-1, float(fill["low"])), (1, float(fill["high"])):
        if margin > 0 and options.scorers != {} and options.direction in ("both", direction_of(sign)):
            yield _Limit(
                f"{_KNOWN} {sign}", _KNOWN, sign, edge + sign * margin, edge, micros(options.min_duration)
            )


def _extended(known: Excursion | None, limit: _Limit, time: int, value: float) -> Excursion:
    peak = Peak(value, time, direction_of(limit.sign))
    excursion = known or Excursion(limit.track, time, time, peak)
    excursion.first, excursion.last = min(excursion.first, time), max(excursion.last, time)
    excursion.readings, excursion.calm = excursion.readings + 1, 0
    if limit.sign * (value - excursion.peak.value) > 0:
        excursion.peak = peak
    return excursion


def _fire(series: Series, upload: Upload, limit: _Limit, fill: Record, margin: float) -> Iterator[Firing]:
    """Findings give the peak as their value, since the whole excursion is in the past."""
    excursion = upload.excursions[limit.name]
    is_slight = limit.source == _KNOWN and abs(excursion.peak.value - limit.clear) < LONE_MARGINS * margin
    if is_slight and excursion.readings == 1:
        return
    was_firing, excursion.firing = excursion.firing, True
    peak, low, high = excursion.peak, float(fill["low"]), float(fill["high"])
    # Several thresholds on one side share an incident. Each says when it fires, and then one speaks for all.
    beside = [each for each in upload.excursions.values() if each.firing and each.track == limit.track]
    if was_firing and excursion is not beside[-1]:
        return
    time = max(excursion.last, excursion.first + limit.duration)
    kind, score = limit.source, None
    details: Details = {"value": peak.value, "late": True}
    if limit.threshold:
        summary = thresholds.beyond(series, limit.threshold, peak.value, time - excursion.first, "reached")
        details["limit"] = limit.value
    elif limit.source == _RANGE:
        summary = f"{name_of(series)} reached {peak.value:.15g}, and cannot report beyond {limit.value:.15g}"
        details["upper" if limit.sign > 0 else "lower"] = limit.value
    else:
        kind = "shift" if excursion.readings >= SHIFT_READINGS else "spike" if limit.sign > 0 else "dip"
        score = max(abs(peak.value - limit.clear) / margin, 1.0)
        had = f"{number(low, margin)} to {number(high, margin)}"
        summary = f"{name_of(series)} reached {number(peak.value, margin)}, and is usually {had}"
        details |= {"lower": low - margin, "upper": high + margin}
    yield Firing(
        subject=series,
        track=limit.track,
        time=time,
        since=excursion.first,
        alone=True,
        kind=kind,
        direction=peak.direction,
        score=score,
        peak=peak,
        critical=limit.source == _RANGE,
        severity=limit.threshold.severity if limit.threshold else None,
        summary=f"{summary} (uploaded late)",
        details=details,
    )


def _end(series: Series, upload: Upload, names: list[str], value: float | None) -> Iterator[Resolved]:
    """End these excursions: at a reading with this value, or with none, where the late readings stop."""
    for name in names:
        ended = upload.excursions.pop(name)
        if ended.firing and not any(
            each.firing and each.track == ended.track for each in upload.excursions.values()
        ):
            how = "has no more buffered readings" if value is None else f"was back at {number(value)}"
            yield Resolved(
                subject=series,
                track=ended.track,
                time=ended.last if value is None else max(ended.last, upload.time),
                peak=ended.peak,
                summary=f"{name_of(series)} {how} (uploaded late)",
                details={"value": value},
            )
