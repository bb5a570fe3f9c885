"""The aggregation stage: sums readings by period, and gives a derived reading when a period closes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from glob import escape
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from offkilter.agents.engine.aggregation import member_findings
from offkilter.agents.engine.aggregation.aggregates import CLOSED, IN_FUTURE, NO_ROOM
from offkilter.agents.engine.aggregation.aggregations import Aggregation, aggregations_of
from offkilter.agents.engine.aggregation.aggregator import Aggregator, StoredAggregator
from offkilter.agents.engine.aggregation.fan_out import original_of
from offkilter.agents.engine.incidents.findings import Finding
from offkilter.agents.engine.output import Output, Refusal
from offkilter.agents.engine.rules import Match, Rule
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.engine.state.resolved_rules import NEVER
from offkilter.agents.engine.state.series_index import SeriesIndex
from offkilter.agents.memory_budget import MIB, aggregation_memory
from offkilter.agents.schemas.controls import Selector
from offkilter.agents.schemas.readings import Readings, unpack_series
from offkilter.agents.schemas.records import Anomaly, Ranked, to_datetime
from offkilter.models.kernel import Ints
from offkilter.models.options import micros
from offkilter.models.scorer import SeriesScorer
from offkilter.models.scorers import DEFAULT_SCORERS, scorer_type

_UNWANTED, _TOO_MANY = -1, -2  # in place of the number of a source
_ROUTE_BYTES, _SPARE_ROUTE_BYTES = 150, 4 * MIB  # of an entry besides its key; and for keys of no source
_NEARLY_FULL = 0.5  # of the limit, from which sources that were seen once are dropped


class StoredAggregation(msgspec.Struct):
    """The state of the aggregation stage."""

    mark: int
    aggregators: dict[str, StoredAggregator]
    """By `Aggregation.basis`."""


class Ranking(NamedTuple):
    """A group's members that had a value of a metric in its last period, by risk."""

    group: str
    metric: str
    time: int
    members: list[Ranked]


@dataclass(frozen=True, slots=True)
class AggregatedBatch:
    """A batch after the aggregators have taken their readings from it."""

    readings: Readings
    own: Readings
    """Those for the engine's own series: all but the copies that `FanOut` made for groups."""
    own_positions: Ints | None = None
    """Where they are in `readings`, if there are copies."""
    left_out: dict[int, tuple[Aggregation, int]] = field(default_factory=dict)
    """By position: the first aggregation that could not take the reading, and why."""


class AggregationStage:
    """Has an aggregator for each derived metric and group. `elsewhere` is the other engines' size."""

    def __init__(
        self, settings: EngineSettings, index: SeriesIndex, partitioned: bool, elsewhere: Callable[[], int]
    ) -> None:
        self._settings, self._index, self._partitioned, self._elsewhere = (
            settings,
            index,
            partitioned,
            elsewhere,
        )
        self._aggregators = [Aggregator(each, settings.timezone) for each in aggregations_of(settings)]
        self._routes = _Routes(self._route, lambda: self.size_bytes + _SPARE_ROUTE_BYTES)
        self._mark = -NEVER
        self._restored = False

    @property
    def size_bytes(self) -> int:
        """About how much memory its state takes."""
        return sum(aggregator.size_bytes for aggregator in self._aggregators)

    def add(self, readings: Readings) -> AggregatedBatch:
        """Add each reading to the open periods that it counts towards."""
        if not self._aggregators or not len(readings):
            return AggregatedBatch(readings, readings)
        routes = self._routes.of(readings)
        left_out: dict[int, tuple[Aggregation, int]] = {}
        for aggregator, sources, labels in zip(
            self._aggregators, routes.T[1::2], routes.T[2::2], strict=True
        ):
            if len(taken := np.flatnonzero(sources >= 0)):
                reasons = aggregator.add(readings[taken], sources[taken], labels[taken], self._mark)
                for at in np.flatnonzero(reasons).tolist():
                    left_out.setdefault(int(taken[at]), (aggregator.aggregation, reasons[at]))
            for at in np.flatnonzero((sources == _TOO_MANY) & np.isfinite(readings.value)).tolist():
                left_out.setdefault(at, (aggregator.aggregation, NO_ROOM))
        if not routes[:, 0].any():
            return AggregatedBatch(readings, readings, None, left_out)
        own = np.flatnonzero(routes[:, 0] == 0)
        return AggregatedBatch(readings, readings[own], own, left_out)

    def account_for(self, batch: AggregatedBatch, own: Output) -> Output:
        """The output for the whole batch, from that for `batch.own`. Each reading is counted once.

        A copy counts as ignored. One that was left out counts as refused, whatever its series made of it.
        """
        if batch.own_positions is None and not batch.left_out:
            return own
        refusals = list(own.refusals)
        if batch.own_positions is not None:
            refusals = [
                each
                if each.position is None
                else msgspec.structs.replace(each, position=int(batch.own_positions[each.position]))
                for each in refusals
            ]
        scored, ignored = own.scored, own.ignored + len(batch.readings) - len(batch.own)
        for position in sorted(batch.left_out.keys() - {refusal.position for refusal in refusals}):
            refusal, was_ignored = self._refusal(batch.readings, position, *batch.left_out[position])
            if refusal:
                refusals.append(refusal)
                ignored -= was_ignored
                scored -= not was_ignored and scored > 0  # none was, if admission is holding this one
        return replace(own, refusals=refusals, scored=scored, ignored=ignored)

    def close(self, mark: int) -> Iterator[tuple[Readings, list[Finding]]]:
        """For each aggregator with periods that are due: their readings, and how the members compare."""
        for aggregator in self._aggregators:
            if closed := aggregator.close(mark):
                group = aggregator.aggregation.group
                comparisons = member_findings.compare_members(aggregator, group, closed) if group else []
                yield aggregator.readings(closed, mark if self._partitioned else None), comparisons

    def advance(self, mark: int) -> list[Finding]:
        """Note a watermark, and drop the sources that have expired. Returns the end of their incidents."""
        self._mark = max(self._mark, mark)
        ended: list[Finding] = []
        for aggregator in self._aggregators:
            evict = self._fullness(aggregator) > _NEARLY_FULL
            if (gone := aggregator.forget(mark, micros(self._settings.forget_after), evict)) is not None:
                self._routes.clear()
                ended += [
                    each
                    for group, metric, device in gone
                    for each in member_findings.member_gone(group, metric, device, "evicted")
                ]
        return ended

    def retire(self, selector: Selector) -> tuple[list[Finding], list[int]]:
        """Returns the end of the selected members' incidents, and the rows of series left with no source."""
        ended: list[Finding] = []
        rows: list[int] = []
        for aggregator in self._aggregators:
            members, wholes = aggregator.retire(selector)
            for group, metric, device in members:
                ended += member_findings.member_gone(group, metric, device, "retired")
            rows += [row for whole in wholes if (row := self._index.row_of(*whole)) is not None]
        return ended, rows

    def rankings(self) -> Iterator[Ranking]:
        for aggregator in (each for each in self._aggregators if each.aggregation.group):
            members, wholes = aggregator.members.rows, aggregator.wholes
            whole_of = np.array([wholes.numbers[key[:2]] for key in aggregator.members.keys], np.int64)
            for whole, (group, metric) in enumerate(wholes.keys):
                time = int(wholes.rows["state"]["time"][whole])
                own = np.flatnonzero(
                    (whole_of == whole) & (members["time"] == time) & (members["line"]["count"] > 0)
                )
                ranked = member_findings.ranked(aggregator, own, members["value"][own], members["line"][own])
                yield Ranking(group, metric, time, ranked)

    def last_readings(self) -> Iterator[tuple[tuple[str, str, str], int]]:
        """The owner, device and metric of each source, with the time that its last reading stated."""
        for sources in (aggregator.sources for aggregator in self._aggregators):
            times = (sources.rows["time"] - sources.rows["device"]["correction"]).tolist()
            for key, time, count in zip(sources.keys, times, sources.rows["count"].tolist(), strict=True):
                if count:
                    yield (key[0], key[2], key[3]), time

    def dump(self, owns: Callable[[str], bool] | None = None) -> StoredAggregation | None:
        """All its state, or that of the devices and groups that `owns` chooses."""
        aggregators = {}
        for whole in self._aggregators:
            part = whole
            if owns:
                part = Aggregator(whole.aggregation, self._settings.timezone)
                part.copy_from(whole, owns)
            aggregators[whole.aggregation.basis] = part.dump()
        return StoredAggregation(self._mark, aggregators) if aggregators else None

    def restore(self, stored: StoredAggregation, incidents: Iterable[Anomaly]) -> list[Finding]:
        """Add stored state. Returns the end of the open `incidents` whose group is gone, or starts afresh."""
        self._mark = min(self._mark, stored.mark) if self._restored else stored.mark
        self._restored = True
        for aggregator in self._aggregators:
            if own := stored.aggregators.get(aggregator.aggregation.basis):
                if aggregator.sources.size:  # a restore has merged several partitions into this one
                    part = Aggregator(aggregator.aggregation, self._settings.timezone)
                    part.restore(own)
                    aggregator.copy_from(part, lambda _: True)
                else:
                    aggregator.restore(own)
        known = {key for aggregator in self._aggregators for key in aggregator.members.keys}
        ended: list[Finding] = []
        for each in incidents:
            if each.group and each.metric and (each.group, each.metric, each.device) not in known:
                ended += member_findings.member_gone(each.group, each.metric, each.device, "relearned")
        return ended

    def _fullness(self, aggregator: Aggregator) -> float:
        """The share of the limit on its sources that is taken."""
        if self._settings.max_series:
            return aggregator.sources.size / self._settings.max_series
        return (self.size_bytes + self._elsewhere()) / aggregation_memory()

    def _route(self, key: bytes) -> list[int]:
        """Whether the key is a copy's; then for each aggregator, the numbers of its source and its labels."""
        series = unpack_series(key)
        original = original_of(series)
        route = [int(original is not None)]
        for aggregator in self._aggregators:
            takes_copies = self._partitioned and aggregator.aggregation.group is not None
            own = original or series
            target = aggregator.aggregation.target_of(own) if takes_copies == (original is not None) else None
            if target is None or (original and target.owner != series[0]):
                route += [_UNWANTED, 0]
            elif not aggregator.has_source(own, target) and self._fullness(aggregator) >= 1:
                route += [_TOO_MANY, 0]
            else:
                route += [aggregator.number_source(own, target), aggregator.number_labels(own[2])]
        return route

    def _refusal(
        self, readings: Readings, position: int, aggregation: Aggregation, why: int
    ) -> tuple[Refusal | None, bool]:
        """For a reading that was left out; and whether it would otherwise count as ignored."""
        series = unpack_series(readings.keys[readings.index[position]])
        original = original_of(series)
        device, metric, _ = own = original or series
        rules = self._index.rules
        unscored = rules[rules.resolve(own)].ignore and self._index.row_of(device, metric) is None
        reason: Literal["too_many_series", "late", "ahead"] = "late"
        if why == NO_ROOM:
            reason = "too_many_series"
            detail = f"it would be a new source of {aggregation.title}, and {self._settings.why_full()}"
        elif why == CLOSED:
            detail = f"its period of {aggregation.title} had closed; raise `wait`"
        elif unscored and why == IN_FUTURE:
            reason, detail = "ahead", f"its time is in the future, so it is left out of {aggregation.title}"
        elif unscored:
            detail = f"it is older than a reading of its series that is already in {aggregation.title}"
        else:
            return None, False  # its own series has rejected it
        time, value = to_datetime(int(readings.time[position])), float(readings.value[position])
        return Refusal(reason, detail, device, metric, time, value, position), bool(original) or unscored


def rules_for_derived_series(settings: EngineSettings) -> list[Rule]:
    """Rules that leave derived series out of the device scorers, since their readings come late."""
    matches = [Match(metric=escape(derived.metric)) for derived in settings.derived]
    matches += [Match(device=escape(group.name) + "/*" * bool(group.by)) for group in settings.groups]
    names = [name for name in DEFAULT_SCORERS if matches and issubclass(scorer_type(name), SeriesScorer)]
    return [Rule.model_validate({"match": match, "scorers": names}) for match in matches]


class _Routes(dict[bytes, bytes]):
    """A cache of `find`, emptied when it outgrows `most_bytes`. `lru_cache` costs as much as a scorer."""

    def __init__(self, find: Callable[[bytes], list[int]], most_bytes: Callable[[], int]) -> None:
        self._find, self._most_bytes, self._bytes = find, most_bytes, 0

    def __missing__(self, key: bytes) -> bytes:
        if not self or self._bytes > self._most_bytes():
            self.clear()
            self._bytes = 0
        self._bytes += _ROUTE_BYTES + len(key)
        route = self[key] = np.array(self._find(key), np.int64).tobytes()
        return route

    def of(self, readings: Readings) -> Ints:
        """The route of each reading, as the lines of an array."""
        used, index = np.unique(readings.index, return_inverse=True)
        routes = b"".join(map(self.__getitem__, map(readings.keys.__getitem__, used.tolist())))
        return np.frombuffer(routes, np.int64).reshape(len(used), -1).take(index, axis=0)
