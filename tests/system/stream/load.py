"""A fleet that reports all through a test: half its devices with keys, half without and out of order."""

import random
import threading
import zlib

from offkilter.app.simulator.fleet import FAULT_STEPS, Fleet

KEYLESS_PARTITIONS = 4
BURST_STEPS = 4  # sent together, and acknowledged before the next
BURST_SECONDS = 2
LATENESS_STEPS = 2 * BURST_STEPS
CALM_STEPS = 200


class Load:
    def __init__(self, pipeline, devices, seed):
        kinds = [kind for kind in FAULT_STEPS if kind != "silent"]
        self.fleet = Fleet(
            devices, seed=seed, calm=CALM_STEPS, fault_rate=1 / 150, fault_kinds=kinds, labels=False
        )
        self.sent = []
        """Every message, in the order of event time."""
        self._keyed, self._keyless = pipeline.source, pipeline.topic("keyless")
        pipeline.create(self._keyed, 3)
        pipeline.create(self._keyless, KEYLESS_PARTITIONS)
        pipeline.config["sources"] = [
            {"topic": self._keyed},
            {"topic": self._keyless, "lateness": f"{LATENESS_STEPS}m"},
        ]
        self._producer = pipeline.producer(**{"message.timeout.ms": 0, "reconnect.backoff.max.ms": 500})
        self._chance = random.Random(seed)
        self._failures = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    @property
    def time(self):
        """Of the latest step sent, in µs."""
        return self.fleet.start + (self.fleet.steps_taken - 1) * self.fleet.step

    def __enter__(self):
        while self.fleet.steps_taken < CALM_STEPS + 20:
            self._burst()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join(240)

    def finish(self):
        """Stop, and return the time up to which no reading is still held for its lateness."""
        self.__exit__()
        end = self.time
        for _ in range(LATENESS_STEPS // BURST_STEPS):
            self._burst()
        assert not self._failures
        return end

    def _run(self):
        while not self._stopping.wait(BURST_SECONDS):
            self._burst()

    def _burst(self):
        messages = list(self.fleet.messages(BURST_STEPS))
        self.sent += [value for _, value in messages]
        keyless = []
        for key, value in messages:
            if zlib.crc32(key) & 64:
                self._producer.produce(self._keyed, value, key, on_delivery=self._note)
            else:
                keyless.append(value)
        self._chance.shuffle(keyless)
        for value in keyless:
            partition = self._chance.randrange(KEYLESS_PARTITIONS)
            self._producer.produce(self._keyless, value, partition=partition, on_delivery=self._note)
        self._producer.flush()

    def _note(self, error, _):
        if error:
            self._failures.append(error)
