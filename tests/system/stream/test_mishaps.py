"""What operators and retention do to topics."""

import signal
import time

import msgspec
from confluent_kafka import TopicPartition

from deploy.processes import free_port, wait_for
from tests.system.stream.pipeline import ZSCORE, reading


def send(pipeline, seconds):
    pipeline.produce(pipeline.source, [reading("tank", second, second % 7) for second in seconds])


def learnt(worker):
    """How many readings the series' state has seen."""
    worker.wait_until_ready()
    return worker.readings("tank", "level")


def prepare(pipeline):
    """Leaves a checkpoint of 100 readings."""
    pipeline.config |= {"rules": ZSCORE, "topics": {"partitions": 1}}
    pipeline.create(pipeline.source)
    send(pipeline, range(100))
    worker = pipeline.start()
    worker.wait_for_readings(100)
    return worker


def trim(pipeline, topic):
    def trimmed():
        pipeline.partitions(topic)  # the client may remember the topic as deleted
        [deletion] = pipeline.admin.delete_records([TopicPartition(topic, 0, -1)]).values()
        return deletion.exception() is None

    wait_for(trimmed, f"{topic} to be emptied")


def test_a_worker_waits_for_a_broker_and_still_stops_when_told(pipeline):
    worker = pipeline.start(broker=f"127.0.0.1:{free_port()}", rules=ZSCORE)
    worker.process.wait_for(lambda: "no Kafka broker answers" in worker.process.output, "it to say so")
    worker.get("/healthz")
    assert not worker.ready()
    assert worker.process.stop() == 0


def test_recreated_topics_and_unread_records_deleted(pipeline):
    worker = prepare(pipeline)
    worker.process.signal(signal.SIGSTOP)
    time.sleep(1.5)  # for its last fetch to end, so that it never finds the topic missing
    pipeline.delete(pipeline.source)
    pipeline.create(pipeline.source)
    send(pipeline, range(100, 300))  # past the old topic's last offset
    worker.process.signal(signal.SIGCONT)
    worker.wait_for_readings(300, outcome="scored")
    assert worker.process.stop() == 0

    pipeline.delete(pipeline.topic("readings"))
    send(pipeline, range(300, 310))
    trim(pipeline, pipeline.source)
    send(pipeline, range(310, 350))
    worker = pipeline.start()
    worker.wait_for_readings(40, outcome="scored")
    assert worker.metric("lost_messages_total", topic=pipeline.source) == 10
    assert learnt(worker) == 340
    assert worker.process.stop() == 0

    pipeline.produce(pipeline.topic("readings"), [{"value": b"unscored"}])
    trim(pipeline, pipeline.topic("readings"))
    pipeline.produce(pipeline.topic("readings"), [{"value": b"not a frame"}])
    send(pipeline, range(350, 360))
    worker = pipeline.start()
    worker.wait_for_readings(10, outcome="scored")
    assert worker.metric("lost_messages_total", topic=pipeline.topic("readings")) >= 1
    assert learnt(worker) == 350
    assert "not a frame" in pipeline.wait_for_records("rejected", 1)[0]["detail"]


def test_checkpoints_that_are_damaged_misplaced_or_from_a_later_release(pipeline):
    state = pipeline.topic("state")
    assert prepare(pipeline).process.stop() == 0
    head, part = [msgspec.msgpack.decode(message.value()) for message in pipeline.messages("state")]

    # The only checkpoint is damaged, so the state is learnt again from the readings topic.
    pipeline.delete(state)
    pipeline.create(state)
    parts = [head, {**part, "data": part["data"][:-20]}]
    pipeline.produce(
        state, [{"key": str(n), "value": msgspec.msgpack.encode(p)} for n, p in enumerate(parts)]
    )
    worker = pipeline.start()
    worker.wait_for_readings(100, outcome="scored")
    assert "damaged checkpoint" in worker.process.output
    assert learnt(worker) == 100
    assert worker.process.stop() == 0
    assert {b"0", b"1"} == {
        message.key() for message in pipeline.messages("state") if message.value() is None
    }

    def refusal():
        worker = pipeline.start()
        assert worker.process.wait() == 1
        assert "Traceback" not in worker.process.output
        return worker.process.output

    pipeline.grow(pipeline.topic("readings"), 2)
    assert "they must be equal" in refusal()
    pipeline.grow(state, 2)
    assert "its state was saved with 1" in refusal()
    pipeline.produce(state, [{"key": "new", "value": msgspec.msgpack.encode({"version": 2}), "partition": 0}])
    assert "format version 2" in refusal()
