"""State that is moved to another number of partitions goes on as if it had never moved."""

import weakref
from itertools import groupby

import numpy as np
import pytest

from offkilter.agents.engine.aggregation.fan_out import FanOut
from offkilter.agents.schemas.census import Census
from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.frames import HOLD, encode_control, encode_rules, partition_of
from offkilter.agents.schemas.records import to_datetime
from offkilter.agents.score.overlap import OVERLAP_SPAN
from offkilter.agents.score.processor import PartitionProcessor
from offkilter.app.backup.file import PartitionHead
from offkilter.app.backup.partitions import ShardSplitter, engines_for, entries_of, merge_heads
from offkilter.app.settings import load_settings
from offkilter.models.options import MINUTE
from tests.agents.engine.aggregation.fleets import START, pumps
from tests.agents.score.logs import frame, watermark

CONFIG = {
    "derived": [{"metric": "mean", "every": "5m", "formula": "t", "inputs": {"t": {"mean": "temp"}}}],
    "groups": [
        {"name": "pumps", "match": {"metric": "temp"}},
        {"name": "sites", "by": "site", "match": {"metric": "temp"}},
    ],
    "rules": [{"scorers": {"zscore": {"n_sigma": 2.5}}, "silent_after": "never"}],
}
MINUTES, CUT, STEP = 330, 230, 10  # pump-3 is unlike its peers from minute 200 to 300
READINGS = pumps(minutes=MINUTES)


class Cluster:
    """The processors of one deployment, and ingest's part in feeding them."""

    def __init__(self, count, heads=None, config=CONFIG, readings=READINGS):
        """A reading may have a fourth item: when it is sent, if that is later than its time."""
        self.config, self.readings = config, readings
        self.settings = load_settings(**config)
        self.engines = engines_for(self.settings)
        self.processors = [PartitionProcessor(self.engines, count, head) for head in heads or [None] * count]
        self.records, self.rejected, self.evidence = [], [], set()

    def feed(self, start, stop, lateness, only=None):
        copies = FanOut(self.settings)
        for minute, rows in groupby(self.readings, lambda row: (sent(row) - START) // (STEP * MINUTE) * STEP):
            if start <= minute < stop:
                rows = [(each, *rest) for series, *rest in rows for each in (series, *copies.of(series))]
                for number, processor in enumerate(self.processors):
                    own = [row for row in rows if partition_of(row[0][0], len(self.processors)) == number]
                    flags, times = HOLD * bool(lateness), [sent(row) for row in own]
                    log = [frame([row[:3] for row in own], minute * 1000, flags, sent=times)] if own else []
                    log.append(watermark(START + (minute + STEP) * MINUTE, lateness))
                    if only in (None, number):
                        results = processor.consume(log)
                        self.records += results.anomalies
                        self.rejected += results.rejected
                        self.evidence |= {
                            (each.device, each.metric, each.points) for each in results.evidence
                        }

    def tell_all(self, record):
        for processor in self.processors:
            self.records += processor.consume([record]).anomalies

    def moved_to(self, count):
        entries = [entry for processor in self.processors for entry in entries_of(processor)]
        heads = list(merge_heads([e for e in entries if isinstance(e, PartitionHead)], count))
        new = Cluster(count, heads, self.config, self.readings)
        splitter = ShardSplitter(new.engines, count)
        for number, shard in [
            *(each for entry in entries for each in splitter.add(entry)),
            *splitter.flush(),
        ]:
            new.processors[number].engine.load(shard)
        assert not splitter.closed
        assert splitter.censuses == [Census.of(n, p.engine.series) for n, p in enumerate(new.processors)]
        return new


def sent(row):
    return row[3] if row[3:] else row[1]


def by_id(records):
    return {record.id: record for record in records}


@pytest.mark.parametrize(("before", "after", "lateness"), [(5, 1, 0), (1, 3, 0), (3, 2, 3 * MINUTE)])
def test_groups_periods_and_held_readings_move_with_their_devices(before, after, lateness):
    unbroken, first = Cluster(1), Cluster(before)
    unbroken.feed(0, MINUTES, lateness)
    first.feed(0, CUT, lateness)
    first.feed(CUT, CUT + STEP, lateness, only=0)  # each partition of a backup ends at another point
    second = first.moved_to(after)
    second.feed(CUT - STEP, MINUTES, lateness)

    assert by_id(first.records + second.records) == by_id(unbroken.records)
    assert not by_id(first.records).keys() & by_id(second.records).keys()
    assert not second.rejected
    carried = {r.incident for r in first.records} & {r.incident for r in second.records}
    assert {r.group for r in second.records if r.incident in carried} >= {"pumps", "sites/north"}


def cold_store():
    """Each device is in the middle of something at CUT."""
    noise, rows = np.random.default_rng(0), []
    spans = {
        "firing": (CUT - 40, CUT + 30),
        "pending": (CUT - 5, CUT + 40),
        "serviced": (CUT + 15, MINUTES),
        "uploading": (150, 175),
        "offline": (150, 175),
        "calm": (0, 0),
    }
    for device, (start, end) in spans.items():
        labels = (("site", "south" if device == "serviced" else "north"),)
        for minute in range(MINUTES):
            value = noise.normal(5 if start <= minute < end else -20, 0.2)
            sent_at = minute
            if device in ("uploading", "offline") and 140 <= minute < 190:
                sent_at = CUT - 1 if device == "uploading" and minute < 165 else CUT + 1
            rows.append(((device, "air", labels), START + minute * MINUTE, value, START + sent_at * MINUTE))
    return sorted(rows, key=sent)


@pytest.mark.parametrize("change", ["restore", "reload"])
def test_thresholds_late_uploads_label_silences_and_evidence_go_on(change):
    """With the default scorers."""
    rules = [{"thresholds": [{"above": 0, "for": "15m"}], "silent_after": "never"}]
    start, end = to_datetime(START + CUT * MINUTE), to_datetime(START + MINUTES * MINUTE)
    selection = {"device": "*", "glob": True, "labels": {"site": "south"}}
    silence = Control(id="s", action="silence", time=start, until=end, learn=False, **selection)
    unbroken, first, learning = (Cluster(count, None, {"rules": rules}, cold_store()) for count in (1, 3, 1))
    for cluster in unbroken, first:
        cluster.tell_all(encode_control(silence))
    for cluster in unbroken, learning:
        cluster.feed(0, MINUTES, 0)
    first.feed(0, CUT, 0)
    before = list(first.records)
    if change == "restore":
        second = first.moved_to(2)
        second.feed(CUT - STEP, MINUTES, 0)
    else:
        second, other = first, [*rules, {"match": {"device": "nobody"}, "ignore": True}]
        second.tell_all(encode_rules(engines_for(load_settings(rules=other)).own))
        assert all(processor.rules_changed for processor in second.processors)
        second.feed(CUT, MINUTES, 0)

    assert by_id(before + second.records) == by_id(unbroken.records) != by_id(learning.records)
    assert first.evidence | second.evidence == unbroken.evidence
    assert not second.rejected
    after = {(r.device, r.status) for r in second.records if r.kind == "threshold" and r not in before}
    assert after >= {("firing", "closed"), ("pending", "open"), ("uploading", "closed"), ("offline", "open")}


def test_a_relearnt_series_moves_before_its_next_reading():
    first = Cluster(1, config={"rules": CONFIG["rules"]})
    first.feed(0, CUT, 0)
    known = set(first.processors[0].engine.series)
    first.tell_all(
        encode_control(Control(id="c", action="relearn", time=to_datetime(START), device="pump-3"))
    )
    assert {each for processor in first.moved_to(2).processors for each in processor.engine.series} == known


def test_a_restore_holds_one_engine_at_a_time(monkeypatch):
    first, alive = Cluster(5), weakref.WeakSet()
    first.feed(0, 50, 0)
    make = first.engines.make
    monkeypatch.setattr(first.engines, "make", lambda rules: alive.add(engine := make(rules)) or engine)
    splitter = ShardSplitter(first.engines, 2)
    for entry in (entry for processor in first.processors for entry in entries_of(processor)):
        list(splitter.add(entry))
        assert len(alive) == 1
    assert splitter.series


def test_old_readings_are_rejected_again_once_the_overlap_is_over():
    first = Cluster(1)
    first.feed(0, 50, 0)
    [processor] = first.moved_to(1).processors
    old = [(("pump-1", "temp", ()), START + 40 * MINUTE, 1.0)]
    now = START + 50 * MINUTE
    assert processor.consume([watermark(now), frame(old, 1)]).outcomes["duplicate"] == 1
    later = processor.consume([watermark(now + OVERLAP_SPAN + 1), frame(old, 2)])
    assert "late" in [each.reason for each in later.rejected]
