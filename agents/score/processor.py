"""Feeds the records of one readings partition to its engine. It knows nothing of Kafka.

Frames go through the source merger and then to the engine. Watermarks release readings from the reorder
buffer, and then advance the engine's timers. Controls go straight to the engine, once each. A change of rules
moves the state into a new engine.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from offkilter.agents.engine.output import Output, Refusal, Reset
from offkilter.agents.schemas import frames
from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.evidence import Evidence
from offkilter.agents.schemas.readings import Readings, unpack_series
from offkilter.agents.schemas.records import Anomaly, Forecast, identify, to_micros
from offkilter.agents.schemas.rejected import Rejected
from offkilter.agents.schemas.versions import Versioned, decoder
from offkilter.agents.score.merge import MergerState, SourceMerger
from offkilter.agents.score.overlap import Overlap, OverlapState
from offkilter.agents.score.pace import Arrival
from offkilter.agents.score.rule_sets import EngineFactory
from offkilter.models.kernel import Records

_REMEMBERED_CONTROLS = 256  # ids, so that a redelivered `relearn` does not discard what was learnt since


@dataclass(slots=True)
class ProcessorOutput:
    """What some records of the log gave."""

    anomalies: list[Anomaly] = field(default_factory=list)
    forecast_batches: list[Iterable[Forecast]] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    resets: list[Reset] = field(default_factory=list)
    evicted: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    """The number of readings with each outcome, such as `scored`."""
    unreadable: list[tuple[int, str]] = field(default_factory=list)
    """The position of each record that could not be decoded, with the cause."""
    first: Arrival | None = None
    """Of the scored readings."""


class ProcessorState(Versioned):
    """The first piece of a checkpoint. The engine's shards follow it. A stored format."""

    log: int
    partitions: int
    offset: int
    watermark: int = msgspec.field(name="mark")
    controls: list[str]
    merger: MergerState = msgspec.field(name="merge")
    rules: frames.RuleSet | None = None
    """Those in force at `offset`. Release 0.1.0 did not store them."""
    overlap: OverlapState | None = None
    """For a short while after a restore."""


_read_state = decoder(ProcessorState, "a checkpoint")


class PartitionProcessor:
    """One partition's engine and its place in the log. `state` is the first piece of a checkpoint."""

    def __init__(self, engines: EngineFactory, partitions: int, state: bytes | None = None) -> None:
        saved: ProcessorState | None = _read_state(state) if state else None
        self._engines = engines
        self.rules = engines.resolve(saved.rules) if saved and saved.rules else engines.own
        self.engine = engines.make(self.rules)
        self.rules_changed = False
        """Since the last checkpoint."""
        self.partitions = saved.partitions if saved else partitions
        """How many the readings topic has. If that changed, devices would move away from their state."""
        self.log = saved.log if saved else 0
        """Identifies the readings topic that `offset` is in, so that a recreated one is noticed."""
        self.offset = saved.offset if saved else 0
        self.merger = SourceMerger(saved.merger if saved else None)
        self.unsaved = 0
        """Readings since the last checkpoint."""
        self._watermark = saved.watermark if saved else 0
        self._controls = saved.controls if saved else []
        self._overlap = Overlap(saved.overlap) if saved and saved.overlap else None

    def pieces(self) -> Iterator[bytes]:
        """The whole state, for a checkpoint."""
        state = ProcessorState(
            self.log, self.partitions, self.offset, self._watermark, self._controls, self.merger.save()
        )
        state.rules, state.overlap = self.rules, self._overlap.state if self._overlap else None
        yield msgspec.msgpack.encode(state)
        yield from self.engine.shards()

    def consume(self, values: Iterable[bytes]) -> ProcessorOutput:
        """Process the next records of the log. The results do not depend on how records are batched."""
        results = ProcessorOutput()
        pending: list[frames.Frame] = []
        for position, value in enumerate(values):
            try:
                entry = frames.decode(value)
                if isinstance(entry, frames.Frame) and len(entry.rows) % frames.ROW.itemsize:
                    raise ValueError("a frame's rows are cut short")
            except ValueError as error:
                results.unreadable.append((position, str(error)))
                continue
            if isinstance(entry, frames.Frame):
                if self._overlap:
                    results.outcomes["duplicate"] += self._overlap.drop_repeats(entry)
                pending.append(entry)
                continue
            self._process_frames(pending, results)
            pending = []
            if isinstance(entry, frames.Watermarks) and entry.rules:
                self._change_rules(self._engines.resolve(entry.rules), results)
            elif isinstance(entry, frames.Watermarks):
                self._process_watermarks(entry, results)
            elif (given := _occasion_of(entry.control)) not in self._controls:
                self._controls = [*self._controls, given][-_REMEMBERED_CONTROLS:]
                self.unsaved += 1
                self._collect(self.engine.control(entry.control), results)
        self._process_frames(pending, results)
        return results

    def _change_rules(self, rules: frames.RuleSet, results: ProcessorOutput) -> None:
        """All state that still applies is kept. Incidents that no longer do are closed."""
        if rules == self.rules:
            return
        self._collect(self.engine.process(Readings.of([])), results)  # what its own loading has closed
        # The old engine is replaced first, so that it does not count against the worker's room for series.
        old, self.engine = self.engine, self._engines.make(rules)
        for shard in old.shards():
            self.engine.load(shard)
        self._collect(self.engine.process(Readings.of([])), results)
        self.rules, self.rules_changed = rules, True

    def _process_frames(self, pending: list[frames.Frame], results: ProcessorOutput) -> None:
        if pending:
            keys, rows, repeats = self.merger.add_frames(pending)
            self.unsaved += sum(len(frame.rows) for frame in pending) // frames.ROW.itemsize
            results.outcomes["duplicate"] += repeats
            self._score(keys, rows, results)

    def _process_watermarks(self, watermarks: frames.Watermarks, results: ProcessorOutput) -> None:
        self.merger.add_watermarks(watermarks)
        if self._overlap and self._overlap.has_ended(watermarks.time, self.merger.watermark):
            self._overlap = None
        if len(self.merger.buffer):
            self._score(*self.merger.release(), results)
        if (watermark := self.merger.watermark) > self._watermark:
            self._watermark = watermark
            output = self.engine.advance(watermark)
            for anomaly in output.anomalies:
                anomaly.backfill = watermark < self.merger.history_end
            self._collect(output, results)

    def _score(self, keys: Sequence[bytes], rows: Records, results: ProcessorOutput) -> None:
        if not len(rows):
            return
        if results.first is None and (sent := int(rows["sent"][0])):
            results.first = Arrival(sent, bool(rows["position"][0] == frames.NO_POSITION))
        output = self.engine.process(frames.to_readings(keys, rows))
        if output.anomalies:
            _flag_backfill(output.anomalies, keys, rows)
        self._collect(output, results, rows)

    def _collect(self, output: Output, results: ProcessorOutput, rows: Records | None = None) -> None:
        results.anomalies += output.anomalies
        results.forecast_batches += output.forecast_batches
        results.evidence += output.evidence
        results.rejected += [self._rejection(refusal, rows) for refusal in output.refusals]
        results.resets += output.resets
        results.evicted += output.evicted
        outcomes = results.outcomes
        outcomes["scored"] += output.scored
        outcomes["duplicate"] += output.duplicate
        outcomes["missing"] += output.missing
        outcomes["ignored"] += output.ignored
        outcomes["refused"] += len(output.refusals)

    def _rejection(self, refusal: Refusal, rows: Records | None) -> Rejected:
        rejection = Rejected(
            id=identify(
                refusal.reason, refusal.device, refusal.metric, to_micros(refusal.time), refusal.value
            ),
            reason=refusal.reason,
            detail=refusal.detail,
            device=refusal.device,
            metric=refusal.metric,
            time=refusal.time,
            value=refusal.value,
        )
        row = None if rows is None or refusal.position is None else rows[refusal.position]
        if row is not None and row["position"] != frames.NO_POSITION:
            origin = self.merger.origins[row["origin"]]
            rejection.topic, rejection.partition = origin.topic, origin.partition
            rejection.offset = int(row["position"]) >> frames.ORDINAL_BITS
        return rejection


def _occasion_of(control: Control) -> str:
    """Tells a redelivered control from a new one. A silence that replaces another has the same id."""
    return identify(control.id, to_micros(control.time)) if control.action == "silence" else control.id


def _flag_backfill(anomalies: list[Anomaly], keys: Sequence[bytes], rows: Records) -> None:
    """A record is backfill if it was decided no later than its device's last reading from history."""
    old = rows["flags"] & frames.BACKFILL > 0
    if not old.any():
        return
    ends: dict[str, int] = {}
    if not old.all():
        latest = np.full(len(keys), np.iinfo(np.int64).min)
        np.maximum.at(latest, rows["key"][old], rows["time"][old])
        for key in np.unique(rows["key"][old]).tolist():
            device = unpack_series(keys[key])[0]
            ends[device] = max(int(latest[key]), ends.get(device, int(latest[key])))
    for anomaly in anomalies:
        anomaly.backfill = not ends or to_micros(anomaly.time) <= ends.get(anomaly.device, -np.inf)
