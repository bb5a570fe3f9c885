"""One contender, running against the broker on topics of its own."""

import contextlib
import math
import operator
import re
import signal
import tempfile
import time
import uuid
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from urllib.request import urlopen

import psutil
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from benchmarks.contenders import Offkilter, Peer
from benchmarks.feed import PARTITIONS, Feed, Request, Sender
from deploy.processes import Process, free_port, wait_for

PATIENCE = 1800  # seconds for a backlog to drain
STRETCH = 15_000_000  # readings, which take about a gigabyte
SCORING = re.compile("^offkilter_partitions [1-9]", re.MULTILINE)


class InvalidRunError(Exception):
    """The run did not meet the benchmark's conditions, so it has no figure."""


@dataclass(frozen=True)
class Usage:
    """Running totals. The difference of two is what a stretch of the run took and gave."""

    readings: float
    cpu: float
    wall: float
    checkpoints: float
    anomalies: float
    forecasts: float

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, astuple(self), astuple(other)))

    def __sub__(self, earlier: "Usage") -> "Usage":
        return Usage(*map(operator.sub, astuple(self), astuple(earlier)))


class Trial:
    def __init__(
        self, contender: Offkilter | Peer, feed: Feed, broker: str, stack: contextlib.ExitStack
    ) -> None:
        self.contender, self.feed, self.broker = contender, feed, broker
        self.name = f"benchmark-{uuid.uuid4().hex[:8]}"
        self._admin = AdminClient({"bootstrap.servers": broker})
        self._create_topics()
        stack.callback(self._delete_topics)
        self.sender = stack.enter_context(contextlib.closing(Sender(broker, f"{self.name}.source")))
        self.requests_taken = 0
        self._commits: list[int] = [0]
        self.ports = [free_port() for _ in range(contender.workers)]
        self.processes = []
        for port in self.ports:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            command = contender.command(broker, self.name, folder, port)
            self.started = time.monotonic()
            self.processes.append(stack.enter_context(Process(command, folder / "log", cwd=folder)))

    def take(self, readings: float) -> list[Request]:
        """The next stretch of the feed that has at least this many readings."""
        start = self.requests_taken
        self.requests_taken += math.ceil(readings / self.feed.request_readings)
        return self.feed.requests(start, self.requests_taken)

    def warm_up(self) -> None:
        self.wait_until_ready()
        while self.sender.readings < self.contender.warm_up * self.feed.shape.series:
            self.sender.send(*self.take(1))  # the contender works while the next is built
        self.drain()
        if isinstance(self.contender, Offkilter):
            scrapes = "".join(self.get("/metrics", worker) for worker in range(len(self.ports)))
            counts = re.findall(
                r'^offkilter_series{state="(?:normal|anomalous)"} (.+)', scrapes, re.MULTILINE
            )
            if (warm := sum(map(float, counts))) != self.feed.shape.series:
                raise InvalidRunError(f"only {warm:,.0f} series are past their warm-up")

    def get(self, path: str, worker: int = 0) -> str:
        with urlopen(f"http://127.0.0.1:{self.ports[worker]}{path}") as response:
            return response.read().decode()

    def wait_until_ready(self) -> None:
        """So that no partition moves in the middle of a run."""
        for worker, process in enumerate(self.processes if isinstance(self.contender, Offkilter) else []):
            process.wait_for(
                lambda n=worker: self.get("/readyz", n) and SCORING.search(self.get("/metrics", n))
            )

    def backlog(self, readings: float) -> Usage:
        """Hold the contender still while its backlog is written, then time it until every reading is done.

        One too long to keep in memory comes in stretches. What is done between them counts as CPU time too.
        """
        before, wall = None, 0.0
        for start in range(0, math.ceil(readings), STRETCH):
            requests = self.take(min(readings - start, STRETCH))
            self._signal(signal.SIGSTOP)
            self.sender.send(*requests)
            if before is None:
                self._note_commit()
                before = self.usage()
            began = time.monotonic()
            self._signal(signal.SIGCONT)
            self.drain()
            wall += time.monotonic() - began
        return replace(self.usage() - before, wall=wall)

    def drain(self) -> None:
        def done() -> bool:
            self._note_commit()
            return self._progress(0) >= self.sender.readings

        self.processes[0].wait_for(done, f"{self.sender.readings:,} readings to be scored", PATIENCE)

    def usage(self) -> Usage:
        wall = time.monotonic()
        # A process's own times include all its threads.
        cpu = sum(sum(process.cpu_times()[:4]) for process in self._family())
        checkpoints: float = len(self._commits)
        if isinstance(self.contender, Offkilter):  # each partition that has devices is saved by itself
            checkpoints = self._progress(1) / min(self.contender.partitions, len(self.feed.fleet.devices))
        anomalies, forecasts = (sum(self._ends(kind)) for kind in ("anomalies", "forecasts"))
        return Usage(self._progress(0), cpu, wall, checkpoints, anomalies, forecasts)

    def memory(self) -> int:
        return sum(process.memory_info().rss for process in self._family())

    def peak_memory(self) -> int:
        statuses = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in self._family())
        return 1024 * sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses)))

    def _family(self) -> Iterator[psutil.Process]:
        for process in self.processes:
            yield (parent := psutil.Process(process.pid))
            yield from parent.children(recursive=True)

    def _signal(self, number: signal.Signals) -> None:
        for process in self.processes:
            process.signal(number)

    def _progress(self, column: int) -> int:
        reports = (process.output.rpartition("progress ") for process in self.processes)
        return sum(int(last.split()[column]) for _, found, last in reports if found)

    def _note_commit(self) -> None:
        """A peer commits its offsets as the last step of a checkpoint."""
        if isinstance(self.contender, Peer):
            reply = self._admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(self.name)])
            total = sum(partition.offset for partition in reply[self.name].result().topic_partitions)
            if total != self._commits[-1]:
                self._commits.append(total)

    def _ends(self, kind: str) -> list[int]:
        topic = f"{self.name}.{kind}"
        partitions = self._admin.list_topics(topic).topics[topic].partitions
        ends = {TopicPartition(topic, number): OffsetSpec.latest() for number in partitions}
        return [end.result().offset for end in self._admin.list_offsets(ends).values()] if ends else []

    def _create_topics(self) -> None:
        # The batches were built earlier, so the broker gives them their time.
        topics = [
            NewTopic(f"{self.name}.source", PARTITIONS, config={"message.timestamp.type": "LogAppendTime"})
        ]
        if isinstance(self.contender, Peer):
            topics.append(NewTopic(f"{self.name}.anomalies", PARTITIONS))
        for creation in self._admin.create_topics(topics).values():
            creation.result()

        def leaders_serve() -> bool:
            with contextlib.suppress(KafkaException):
                return self._ends("source") == [0] * PARTITIONS
            return False

        wait_for(leaders_serve, "the source topic")

    def _delete_topics(self) -> None:
        ours = [topic for topic in self._admin.list_topics().topics if self.name in topic]
        for deletion in self._admin.delete_topics(ours).values():
            deletion.result()


@contextlib.contextmanager
def trial(contender: Offkilter | Peer, feed: Feed, broker: str) -> Iterator[Trial]:
    with contextlib.ExitStack() as stack:
        yield Trial(contender, feed, broker, stack)
