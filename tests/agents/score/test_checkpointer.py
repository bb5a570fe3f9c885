"""When checkpoints fall due, on a fake clock."""

from types import SimpleNamespace

import pytest

from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.score import checkpointer
from offkilter.agents.score.store import StorePartition
from tests.agents.score.recording_engine import processor_of

PLENTY = 10**6  # readings
PACKING = 0.25  # seconds for a partition


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    thread_time = monotonic


class SlowEngine:
    def __init__(self, clock):
        self._clock = clock

    def __len__(self):
        return 1

    def shards(self):
        self._clock.now += PACKING
        return []


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(checkpointer, "time", clock := Clock())
    return clock


def checkpointer_of(clock, *unsaved, **checkpoints):
    """Each partition was last saved at time 0, and has had so many readings since."""
    store = SimpleNamespace(partitions={}, processors={})
    for number, count in enumerate(unsaved):
        processor = store.processors[number] = processor_of(SlowEngine(clock), len(unsaved))
        processor.offset = processor.unsaved = count
        store.partitions[number] = StorePartition(0, None, processor, saved_at=0)
    return checkpointer.Checkpointer(ClusterSettings(checkpoints=checkpoints), store)


@pytest.mark.parametrize(("seconds", "due"), [(19.9, []), (20, [0]), (599, [0]), (601, [0, 1])])
def test_a_busy_partition_waits_for_the_least_gap_and_a_quiet_one_for_the_interval(clock, seconds, due):
    subject = checkpointer_of(clock, PLENTY, 1, 0, least_gap="20s", interval="10m")
    clock.now = seconds
    assert subject.due() == due


def test_a_round_is_followed_by_a_rest_of_fifteen_times_its_length(clock):
    subject = checkpointer_of(clock, PLENTY, PLENTY, PLENTY, least_gap=0)
    subject.take([0, 1])
    clock.now += 15 * 2 * PACKING - 0.125
    assert subject.take(subject.due()) == []
    assert subject.due() == [], "a round with nothing in it does not end the rest"
    assert 2 in subject.changed(), "a worker that is stopping does not rest"
    clock.now += 0.125
    assert subject.due() == [2]


@pytest.mark.parametrize(("scoring_seconds", "saved"), [(0.02, 1), (15 * 1.5 * PACKING, 2), (600, 3)])
def test_a_round_grows_with_the_fetch_before_it(clock, monkeypatch, scoring_seconds, saved):
    monkeypatch.setattr(checkpointer, "_ROUND_BYTES", 1)
    subject = checkpointer_of(clock, PLENTY, PLENTY, PLENTY, least_gap=0)
    assert len(subject.take(subject.due(), scoring_seconds)) == saved
