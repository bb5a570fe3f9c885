import asyncio
from unittest.mock import AsyncMock, Mock

import pytest
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from offkilter.agents.kafka.batch import unpack
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.score import agent, checkpointer, publisher, recovery
from offkilter.agents.score.agent import ScoreAgent
from offkilter.agents.score.pace import Pace
from offkilter.agents.score.processor import ProcessorOutput
from offkilter.agents.score.store import StorePartition
from tests.agents.kafka.test_batch import build, plain
from tests.agents.score.recording_engine import processor_of
from tests.agents.score.test_checkpointer import Clock, SlowEngine


@pytest.mark.parametrize("foreign", [None, "", "reset by hand", "7", '{"checkpoint":"soon"}', '{"by":"ui"}'])
async def test_recovery_reads_all_the_state_where_a_commit_is_missing_or_not_ours(foreign):
    settings = ClusterSettings()
    reset, ours, new = (TopicPartition(settings.topic("readings"), number) for number in range(3))
    commits = {reset: OffsetAndMetadata(9, foreign), ours: OffsetAndMetadata(9, '{"log":5,"checkpoint":4}')}
    subject = ScoreAgent(
        Mock(consumer=Mock(committed=AsyncMock(return_value=commits))), settings, Mock(), Mock()
    )
    subject.store.partitions = {}
    await subject.on_assigned({reset, ours, new})
    assert {number: stored.start for number, stored in subject.store.partitions.items()} == {0: 0, 1: 4, 2: 0}


class LiveScoring:
    """An agent with live readings, whose three partitions each take a time slice. `log` has its writes."""

    def __init__(self, monkeypatch):
        self.clock, self.log = Clock(), []
        for module in agent, checkpointer, publisher, recovery:
            monkeypatch.setattr(module, "time", self.clock)
        monkeypatch.setattr(publisher, "to_json", lambda record: record.key)
        producer = Mock(write=self._write)
        monkeypatch.setattr(checkpointer, "Producer", lambda _: producer)
        self.consumer = Mock(positions={}, commit=AsyncMock())
        app = Mock(consumer=self.consumer, producer=producer, spawn=asyncio.ensure_future)
        self.refresh = Mock(return_value=[])
        self.agent = ScoreAgent(
            app, ClusterSettings(checkpoints={"least_gap": 0}), Mock(), Mock(refresh=self.refresh)
        )
        self.agent._census = Mock(publish=AsyncMock())
        self.agent._pace = Pace()
        [function] = app.agent.return_value.call_args.args
        self._running = function(self._stream())
        store = self.agent.store
        store.processors = {number: processor_of(SlowEngine(Clock()), 3) for number in range(3)}
        store.partitions = {
            number: StorePartition(0, None, each, saved_at=0) for number, each in store.processors.items()
        }
        for processor in store.processors.values():
            processor.consume, processor.unsaved = self._consume, 10**6

    async def fetch(self, **values):
        """By partition: a, b or c."""
        batches = []
        for name, value in values.items():
            at = TopicPartition("offkilter.readings", "abc".index(name))
            offset = self.consumer.positions.get(at, 0)
            batch, self.consumer.positions[at] = unpack(at, build(offset, plain(value)), offset)
            batches.append(batch)
        self._batches = batches
        self.next_fetch = await anext(self._running)
        await asyncio.sleep(0)  # for a checkpoint's task

    async def _stream(self):
        while True:
            yield self._batches

    def _consume(self, values):
        self.clock.now += 0.03
        record = Mock(key=b"+".join(values))
        return ProcessorOutput(anomalies=[record], forecast_batches=[[record]])

    async def _write(self, records):
        records = list(records)
        for topic, key, _, partition, _ in records:
            self.log.append(
                (topic.removeprefix("offkilter."), key.decode() if partition is None else partition)
            )
        return {(record.topic, record.partition): 0 for record in records}


async def test_anomalies_go_out_after_each_slice_and_later_readings_join_those_that_wait(monkeypatch):
    scoring = LiveScoring(monkeypatch)
    await scoring.fetch(a=b"a1", b=b"b1", c=b"c1")
    await scoring.fetch(a=b"a2", c=b"c2")
    assert scoring.log == [("anomalies", "a1"), ("anomalies", "b1")]
    while scoring.next_fetch.immediately:
        await scoring.fetch()
    assert scoring.log[2:] == [
        *(("anomalies", key) for key in ("c1+c2", "a2")),
        *(("forecasts", key) for key in ("a1", "b1", "c1+c2", "a2")),
        *(("state", partition) for partition in range(3)),
    ]


async def test_an_agent_that_never_catches_up_saves_only_what_it_has_scored_and_published(monkeypatch):
    scoring = LiveScoring(monkeypatch)
    scoring.clock.now = 10.0
    await scoring.fetch(a=b"a1", b=b"b1", c=b"c1")
    assert scoring.log == [("anomalies", "a1"), ("forecasts", "a1"), ("state", 0)]
    [commits] = scoring.consumer.commit.call_args.args
    assert [offset for offset, _ in commits.values()] == [1, 0, 0]


async def test_a_stop_finishes_the_queue_before_it_saves(monkeypatch):
    scoring = LiveScoring(monkeypatch)
    await scoring.fetch(a=b"a1", b=b"b1")
    await scoring.agent.on_revoked(stopping=True)
    assert [topic for topic, _ in scoring.log] == 2 * ["anomalies"] + 2 * ["forecasts"] + 2 * ["state"]
    await scoring.fetch()
    assert not scoring.next_fetch.immediately


async def test_forecasts_are_refreshed_only_with_time_to_spare(monkeypatch):
    scoring = LiveScoring(monkeypatch)
    scoring.refresh.return_value = [Mock(key=b"fresh")]
    await scoring.fetch(a=b"a1", b=b"b1")
    scoring.agent._pace = Pace(has_backlog=True)
    await scoring.fetch(a=b"a2")
    assert not scoring.refresh.called
    await scoring.fetch()
    assert ("forecasts", "fresh") in scoring.log
