"""Upgrades the engine state that release 0.1.0 stored (version 1) to the current version.

The names and types of state fields are part of the stored format. Whoever changes one adds a step to
`STEPS`. The order of fields does not matter. A field's path is `table/family/column/field/subfield`, such as
`series/clock/clock/cadence/usual`, and the tables are:

    series          one row a series: clock, sensor, incident, schedule, breach and window.<length>
    scorers         one row a series: <scorer>, <scorer>.calibration, <scorer>.began and the ensemble's own
    devices         a device scorer's runner: member (one row a series), row, incident, calibration
    device_models   one row a device: <scorer>
    aggregation     derived metrics and groups: wholes, members, sources and cells, each with a column `row`

A path may end at any level, and then means everything beneath it. `*` matches within one level.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec
import numpy as np

from offkilter.agents.engine.incidents.creep import CREEP
from offkilter.agents.engine.incidents.repair import DEPARTURE
from offkilter.agents.engine.incidents.urgency import COURSE
from offkilter.agents.engine.series.device_clock import DEVICE_CLOCK
from offkilter.agents.engine.series.gaps import GAPS
from offkilter.agents.engine.state.columns import StoredFamily, fields_of, store_column
from offkilter.agents.schemas.records import to_micros
from offkilter.models.calibration.aftermath import DISTURBANCE
from offkilter.models.calibration.episodes import EPISODES
from offkilter.models.calibration.scale import CRITICAL
from offkilter.models.calibration.statistics import STATISTICS
from offkilter.models.dbn.habits import HABITS
from offkilter.models.dbn.prediction_error import PREDICTION_ERROR
from offkilter.models.kernel import LARGEST, Records, record
from offkilter.models.kinds.angle import ANGLE
from offkilter.models.preprocessing.cadence import CADENCE
from offkilter.models.preprocessing.units import UNIT

Fields = dict[str, Records]
"""Arrays with one row a series or device, by their paths."""
Document = dict[str, Any]
"""A shard as plain dictionaries and lists."""


@dataclass(frozen=True)
class Rename:
    """Give the last level of `path` a new name."""

    path: str
    name: str


@dataclass(frozen=True)
class Remove:
    """Drop a field, a column or a family."""

    path: str


@dataclass(frozen=True)
class Add:
    """Add a field to a record, a column to a family, or a family (a record of its columns) to a table.

    `value` is one row's initial value with its NumPy type, such as `np.int64(0)` or `np.zeros((), RECORD)`.
    Or it is a function that takes the new field's siblings, by their relative paths, and returns every row.
    """

    path: str
    value: Any


@dataclass(frozen=True)
class Convert:
    """Call `function` with the fields beneath `path`, by their relative paths. It changes that dictionary."""

    path: str
    function: Callable[[Fields], None]


def _narrow_row_counts(monitor: Fields) -> None:
    monitor |= {name: monitor[name].astype(np.float32) for name in ("over", "calm", "alarm_rows", "settling")}


# Applied in order, so a step uses the names that the steps above it have given.
STEPS: list[Rename | Remove | Add | Convert] = [
    # Admission
    Rename("series/clock/alarm", "timer"),
    Rename("series/clock/clock/entered", "reading_sent"),
    Rename("series/clock/clock/patience", "silence_timeout"),
    Rename("series/clock/clock/delays", "upload_delays"),
    Add("series/clock/clock/corrected", np.int8(0)),
    Add("series/clock/clock/device", np.zeros((), DEVICE_CLOCK)),
    Add("series/clock/clock/gaps", np.zeros((), GAPS)),

    # Preprocessing
    Rename("series/sensor/sensor/tally/nature", "metric_type"),
    Rename("series/sensor/sensor/tally", "counter_state"),
    Add("series/sensor/sensor/counter_state/peak", np.float64(0)),
    Add("series/sensor/sensor/angle", np.zeros((), ANGLE)),
    Add("series/sensor/sensor/unit", np.zeros((), UNIT)),

    # Scorers and calibration
    Rename("scorers/opinions", "ensemble.last_scores"),
    Rename("scorers/excuse", "ensemble.calibration"),
    Add("scorers/ensemble.calibration/disturbance", np.zeros((), DISTURBANCE)),
    Add("scorers/ensemble.calibration/episodes", np.zeros((), EPISODES)),
    Rename("scorers/*.calibration/*/tail/common", "p90"),
    Rename("scorers/*.calibration/*/tail/rare", "p99"),
    Rename("scorers/*.calibration/*/tail/over_common", "over_p90"),
    Rename("scorers/*.calibration/*/tail/over_rare", "over_p99"),
    Rename("scorers/*.calibration/*/tail/waiting", "pending"),
    Rename("scorers/*.calibration/*/noise/owed", "recovery"),
    Rename("scorers/*.calibration/*/noise/before", "unit_before"),
    Rename("scorers/*.calibration/*/standing", "scored_mean"),
    Add("scorers/*.calibration/*/tail/last_limit", lambda tail: tail["limits"].max(axis=1)),
    Add("scorers/*.calibration/*/tail/cadence", np.float32(0)),
    Add("scorers/*.calibration/*/tail/records", lambda tail: tail["limits"]),
    Rename("scorers/zscore.calibration/over 4", "local"),
    Rename("scorers/volatility.calibration/over 1", "distance"),
    Remove("scorers/volatility.calibration/distance/*mean"),
    Rename("scorers/*.calibration/over 1", "instant"),
    Rename("scorers/*.calibration/over 4", "quick"),
    Rename("scorers/*.calibration/over 20", "slow"),
    Add("scorers/seasonal.calibration/quick", np.zeros((), STATISTICS["quick"].state)),
    Add("scorers/*lstm.calibration/relative", np.zeros((), STATISTICS["relative"].state)),
    Add("scorers/*lstm.calibration/local", np.zeros((), STATISTICS["local"].state)),
    Rename("scorers/seasonal/calendar/tame", "tame_total"),
    Rename("scorers/seasonal/calendar/doubt", "extra_spread"),
    Rename("scorers/seasonal/calendar/leap", "level_jump"),
    Rename("scorers/seasonal/calendar/leapt", "outlier_at"),
    Rename("scorers/seasonal/calendar/scatter", "slot_variance"),
    Rename("scorers/seasonal/calendar/astray", "off_profile"),
    Rename("scorers/seasonal/calendar/trust", "weights"),
    Rename("scorers/seasonal/calendar/agreement", "covariance"),
    Rename("scorers/seasonal/calendar/power", "shape_variance"),
    Rename("scorers/seasonal/calendar/strength", "explained"),
    Rename("scorers/seasonal/calendar/dawn", "day_start"),
    Rename("scorers/seasonal/calendar/climbs", "day_changes"),
    Rename("scorers/seasonal/calendar/loud", "last_peaks"),
    Rename("scorers/seasonal/calendar/room", "min_spread"),
    Add("scorers/seasonal/calendar/holiday", np.False_),
    Add("scorers/seasonal/calendar/stand_in", np.int8(0)),
    Rename("scorers/seasonal/cycle/plain", "raw_variance"),
    Rename("scorers/seasonal/cycle/lag", "error_slope"),
    Rename("scorers/seasonal/cycle/grip", "slope_squares"),
    Rename("scorers/seasonal/outlook/lessons", "updates"),
    Rename("scorers/seasonal/outlook/shown", "this_hour"),
    Rename("scorers/seasonal/outlook/passed", "last_hour"),
    Rename("scorers/seasonal/outlook", "profile"),
    Rename("scorers/additive/model/agility", "level_noise"),
    Rename("scorers/additive/model/bend", "slope_ratio"),
    Rename("scorers/additive/model/wander", "process_noise"),
    Rename("scorers/additive/model/doubt", "covariance"),
    Rename("scorers/arima/model/doubt", "covariance"),
    Rename("scorers/arima/model/slopes", "gradients"),
    Rename("scorers/arima_lstm/model/doubt", "covariance"),
    Rename("scorers/arima_lstm/model/slopes", "gradients"),
    Rename("scorers/traffic_arima/model/doubt", "covariance"),
    Rename("scorers/traffic_arima/model/slopes", "gradients"),

    # Incidents
    Rename("series/episode", "incident"),
    Rename("series/incident/episode", "incident"),
    Rename("series/incident/incident/announced", "reported"),
    Rename("series/incident/incident/announced_at", "reported_at"),
    Rename("series/incident/incident/announced_score", "reported_score"),
    Rename("series/incident/incident/peak", "peak_score"),
    Rename("series/incident/incident/anchor", "baseline"),
    Rename("series/incident/incident/reach", "tolerance"),
    Add("series/incident/incident/course", np.zeros((), COURSE)),
    Add("series/incident/incident/creep", np.zeros((), CREEP)),
    Add("series/incident/incident/usual", lambda incident: incident["baseline"]),
    Add("series/incident/incident/shifted_to", np.float64("nan")),
    Add("series/incident/incident/departure", np.zeros((), DEPARTURE)),
    Add("series/incident/incident/level_before", np.float64("nan")),
    Add("series/incident/incident/peak", np.float64("nan")),
    Add("series/incident/incident/peak_time", np.int64(0)),
    Add("series/incident/incident/reported_distance", np.float64(0)),
    Add("series/incident/incident/mean_distance", np.float32(1)),
    Add("series/incident/incident/fault", np.int8(0)),
    Add("series/incident/latest/median", lambda latest: latest["value"]),
    Add("series/incident/latest/spread", lambda latest: latest["error"]),
    Add("series/incident/latest/typical", lambda latest: latest["value"]),
    Rename("series/breach/breach/dissent", "disagreements"),
    Remove("series/breach/breach/critical"),
    Add("series/breach/breach/peak", lambda breach: np.where(breach["side"] > 0, -LARGEST, LARGEST)),
    Add("series/breach/breach/peak_time", np.int64(0)),
    Rename("devices/episode", "incident"),
    Rename("devices/incident/episode", "incident"),
    Rename("devices/incident/incident/announced", "reported"),
    Rename("devices/incident/incident/announced_at", "reported_at"),
    Rename("devices/incident/incident/score", "row_score"),
    Add(
        "devices/incident/incident/peak_score",
        lambda old: np.fmax(old["row_score"], CRITICAL * old["critical"]),
    ),
    Add("devices/incident/incident/reported_score", lambda old: old["peak_score"]),
    Remove("devices/incident/incident/critical"),

    # Forecasts
    Rename("scorers/ensemble/backtest/upset_at", "changed_at"),
    Rename("scorers/ensemble/backtest/upsets", "outliers"),
    Rename("scorers/ensemble/backtest/anchor", "level"),
    Rename("scorers/ensemble/backtest/drift", "slope"),
    Rename("scorers/ensemble/calibration/reaches", "widths"),
    Rename("scorers/ensemble/rivals", "member_errors"),
    Rename("series/schedule/schedule/salt", "jitter"),
    Rename("series/schedule/schedule/hurried", "expedited"),

    # Devices
    Rename("device_models/dbn/device/alarmed", "alarm_rows"),
    Rename("device_models/dbn/device/restless", "extrapolating"),
    Rename("device_models/dbn/device/verdict", "classifier"),
    Rename("device_models/dbn/device/suspicion", "fault_log_odds"),
    Rename("device_models/dbn/metrics/recall", "decoder"),
    Rename("device_models/dbn/metrics/ahead", "forecaster"),
    Rename("device_models/dbn/metrics/miss", "forecast_variance"),
    Rename("device_models/dbn/metrics/unrest", "min_novelty"),
    Rename("device_models/dbn/metrics/waiting", "unchecked"),
    Rename("device_models/dbn/metrics/*/raised", "alarm_rows"),
    Rename("device_models/dbn/metrics/*/lasting", "size_sum"),
    Rename("device_models/dbn/metrics/*/before", "last_excursion"),
    Convert("device_models/dbn/metrics/own", _narrow_row_counts),
    Convert("device_models/dbn/metrics/joint", _narrow_row_counts),
    Add("device_models/dbn/metrics/habits", lambda old: np.zeros(old["last"].shape, HABITS)),
    Add("device_models/dbn/metrics/usual_error", lambda old: np.zeros(old["last"].shape, np.float32)),
    Add("device_models/dbn/device/prediction_error", np.zeros((), PREDICTION_ERROR)),

    # Aggregation
    Add("aggregation/sources/row/reading_sent", lambda source: source["sent"]),
    Add("aggregation/sources/row/cadence", np.zeros((), CADENCE)),
    Add("aggregation/sources/row/device", np.zeros((), DEVICE_CLOCK)),
    Rename("aggregation/wholes/row/standing", "state"),

    # Eviction
    Add("series/returned", np.zeros((), record(returned="?"))),
]  # fmt: skip


# Version 1 turned these kinds off for good after a false alarm, and did not store its size. They get the
# bars of a small one: within 5% of the limit, or half an hour long.
_BARS_OF_MUTED_KINDS = {
    "out_of_range": {"out_of_range up": 0.05, "out_of_range down": 0.05},
    "breach": {"breach up": -0.05, "breach down": -0.05},
    "silent": {"silent": 1800.0},
    "stuck": {"stuck": 1800.0},
}


def _upgrade_incidents(by_device: Document) -> Document:
    """Each device's open incidents and false-alarm marks."""
    for state in by_device.values():
        state["worst"] = {key: _worst_of(last) for key, last in state["open"].items()}
        state["false_alarms"] = {
            (metric, name): bar
            for (metric, old_name), old_bar in state["false_alarms"].items()
            for name, bar in _BARS_OF_MUTED_KINDS.get(old_name, {old_name: old_bar}).items()
        }
    return by_device


def _worst_of(last: Document) -> Document:
    """All that is known of an open incident's past is its latest record."""
    has_peak = last["value"] is not None and last["direction"] is not None
    peak = (last["value"], to_micros(last["time"]), last["direction"]) if has_peak else None
    return {"score": last["score"], "peak": peak}


def upgrade_shard(shard: Document) -> Document:
    """A shard of devices."""
    shard["families"] = _upgrade_table("series", shard.pop("parts"))
    shard["ensembles"], shard["device_scorers"] = shard.pop("panels"), shard.pop("joint")
    for ensemble in shard["ensembles"]:
        ensemble["families"] = _upgrade_table("scorers", ensemble.pop("parts"))
    for stored in shard["device_scorers"]:
        stored["families"] = _upgrade_table("devices", {"member": stored["members"], **stored.pop("parts")})
        stored["members"] = stored["families"].pop("member")
        for cohort in stored["cohorts"].values():
            cohort["families"] = _upgrade_table(
                "device_models", {stored["scorer"]: cohort.pop("parts")["model"]}
            )
    shard["incidents"] = _upgrade_incidents(shard["incidents"])
    return shard


def upgrade_aggregation(shard: Document) -> Document:
    """The shard of derived metrics and groups, which version 1 stored as bytes without their types."""
    shard["aggregation"] = {"mark": shard.pop("mark"), "aggregators": shard.pop("ledgers")}
    for stored in shard["aggregation"]["aggregators"].values():
        rows = {name: stored[name].pop("rows") for name in ("wholes", "members", "sources")}
        rows["cells"] = stored.pop("cells")
        types = _aggregation_types(len(rows["members"]) // max(len(stored["members"]["names"]), 1))
        families = {
            name: StoredFamily(1, "", {"row": store_column(np.frombuffer(data, types[name]))})
            for name, data in rows.items()
            if data
        }
        stored["families"] = _upgrade_table("aggregation", families)
        stored |= {name: stored[name]["names"] for name in ("wholes", "members", "sources", "labels")}
    shard["incidents"] = _upgrade_incidents(shard["incidents"])
    return shard


def _aggregation_types(member_bytes: int) -> dict[str, np.dtype[Any]]:
    """The row types of version 1. A member's size gives the length of its window; it is 1 outside groups."""
    member = record(unused="?")
    if member_bytes > 1:
        line = record(count="i8", variance="f8", level="f8", change="f8", strength="f8", large="f8")
        rest = {"value": "f8", "time": "i8", "against": "i8", "unlike": "?", "run": "i8", "since": "i8"}
        window = (member_bytes - record(line=line, **rest).itemsize) // 8
        member = record(line=line, window=("f8", window), **rest)
    source = dict.fromkeys(("whole", "member", "inputs", "count", "time", "before"), "i8")
    return {
        "wholes": record(
            closed="i8", has_closed="?", periods="i8", spread="f8", resolution="f8", standing=member
        ),
        "members": member,
        "sources": record(**source, value="f8", sent="i8", cell="i8", labels="i8"),
        "cells": record(source="i8", end="i8", due="i8", time="i8", count="i8", total="f8", labels="i8"),
    }


def _upgrade_table(table: str, stored: Document) -> dict[str, StoredFamily]:
    """Apply the steps. A family that they change is returned with one column for each field."""
    families = {f"{table}/{name}": msgspec.convert(family, StoredFamily) for name, family in stored.items()}
    before = {name: fields_of(family.arrays()) for name, family in families.items()}
    fields = {f"{name}/{path}": array for name, own in before.items() for path, array in own.items()}
    for step in STEPS:
        if step.path.partition("/")[0] == table:
            fields = _apply(step, fields)
            if isinstance(step, Rename):  # a family's version and basis follow it
                families = {_renamed(step, name): family for name, family in families.items()}
    after: dict[str, Fields] = {}
    for path, array in fields.items():
        _, name, rest = path.split("/", 2)
        after.setdefault(f"{table}/{name}", {})[rest] = array
    upgraded = {name: family for name, family in families.items() if not family.columns}
    for name, own in after.items():
        family, old = families.get(name, StoredFamily(1, "", {})), before.get(name, {})
        if own.keys() != old.keys() or any(own[path] is not old[path] for path in own):
            family = StoredFamily(
                family.version, family.basis, {path: store_column(own[path]) for path in own}
            )
        upgraded[name] = family
    return {name.partition("/")[2]: family for name, family in upgraded.items()}


def _apply(step: Rename | Remove | Add | Convert, fields: Fields) -> Fields:
    if isinstance(step, Rename):
        return {_renamed(step, path): array for path, array in fields.items()}
    if isinstance(step, Remove):
        return {path: array for path, array in fields.items() if not _match(step.path, path)}
    parent, _, name = step.path.rpartition("/") if isinstance(step, Add) else (step.path, "", "")
    result: Fields = {}
    matched: dict[str, Fields] = {}
    for path, array in fields.items():
        if prefix := _match(parent, path):
            # A converting function gets copies, so that it may change them in place.
            own = array.copy() if isinstance(step, Convert) else array
            matched.setdefault(prefix, {})[path[len(prefix) + 1 :]] = own
        else:
            result[path] = array
    for prefix, children in matched.items():
        if isinstance(step, Convert):
            step.function(children)
        elif callable(step.value):
            children |= fields_of({name: step.value(children)})
        else:
            rows = len([*children.values()][-1])
            children |= fields_of({name: np.asarray(step.value)[None].repeat(rows, axis=0)})
        result |= {f"{prefix}/{path}".removesuffix("/"): array for path, array in children.items()}
    return result


def _renamed(step: Rename, path: str) -> str:
    prefix = _match(step.path, path)
    return f"{prefix.rpartition('/')[0]}/{step.name}{path[len(prefix) :]}" if prefix else path


@cache
def _match(pattern: str, path: str) -> str | None:
    """The first levels of `path`, if they match the pattern."""
    found = re.match(re.escape(pattern).replace(r"\*", "[^/]*") + "(?=/|$)", path)
    return found[0] if found else None
