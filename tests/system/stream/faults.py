"""Faults to strike a running pipeline with. Each method leaves it as it was found, with two workers."""

import random
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import msgspec
import yaml
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from deploy.kafka.cluster import Cluster
from deploy.processes import wait_for

PARTITIONS = 2
PATIENCE = 280  # seconds: less than a stuck worker takes to give up, so that one fails the test
USER, PASSWORD = "worker", "only-for-this-test"
LOGIN = {"tls": False, "sasl": {"mechanism": "PLAIN", "username": USER, "password": PASSWORD}}


def cluster(folder, nodes, **more):
    """Workers log in, so that rights can be taken from them. The test itself uses the plain listener."""
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
    properties = {
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": login,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "super.users": "User:ANONYMOUS",
        "log.cleaner.backoff.ms": 1000,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "log.segment.delete.delay.ms": 0,
        **more,
    }
    return Cluster(folder, nodes, listeners={"SASL_PLAINTEXT": "SASL_PLAINTEXT"}, properties=properties)


@contextmanager
def denied(admin, operation, name, resource=ResourceType.TOPIC):
    """The workers lose one right, and keep the others."""
    where = resource, name, ResourcePatternType.LITERAL, f"User:{USER}", "*"
    denial = *where, operation, AclPermissionType.DENY
    for change in admin.create_acls(
        [AclBinding(*where, AclOperation.ALL, AclPermissionType.ALLOW), AclBinding(*denial)]
    ).values():
        change.result()
    yield
    for change in admin.delete_acls([AclBindingFilter(*denial)]).values():
        change.result()


class Faults:
    def __init__(self, pipeline, kafka, seed):
        self._pipeline, self._kafka = pipeline, kafka
        self._chance = random.Random(seed)
        self.workers = []

    def settle(self, count=2):
        """Wait until this many workers share the partitions, and each that has any is scoring."""
        while len(self.workers) < count:
            self.workers.append(self._pipeline.start())
        scored = {}

        def settled():
            time.sleep(0.4)  # scrapes cost the workers more than their readings do
            for worker in self.workers:
                assert worker.process.running, worker.process.output[-4000:]
            for worker in self.workers:
                worker.get("/readyz")
            shares = [worker.partitions() for worker in self.workers]
            if sum(shares) != PARTITIONS or max(shares) - min(shares) > 1:
                return False
            counts = {
                w: w.metric("readings_total") for w, share in zip(self.workers, shares, strict=True) if share
            }
            return all([count > scored.setdefault(worker, count) for worker, count in counts.items()])  # noqa: C419

        wait_for(settled, "the workers to be scoring", PATIENCE)

    def kill(self):
        time.sleep(self._chance.uniform(0, 2))
        self._take_one().process.kill()
        self.settle()

    def kill_in_checkpoint(self):
        """Until the state topic shows a checkpoint that was begun and never ended."""
        for _ in range(20):
            torn = self._kill_at_first_part()
            self.settle()
            if torn:
                return
        raise AssertionError("every checkpoint was complete before the kill")

    def leave_and_join(self):
        assert self._take_one().process.stop() == 0
        self.settle(1)
        self.settle()

    def reload(self):
        """Every partition moves its state to rules that judge alike, and then a worker dies."""
        spare = {"match": {"device": f"absent-{self._chance.random()}"}, "ignore": True}
        before = {each: each.metric("config_reloads_total", outcome="applied") for each in self.workers}
        for worker in self.workers:
            file = Path(worker.process.popen.args[-1])
            rules = [*self._pipeline.config["rules"], spare]
            file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"rules": rules}))
        wait_for(
            lambda: all(w.metric("config_reloads_total", outcome="applied") > before[w] for w in before),
            "the reloads",
        )
        self.kill()

    def freeze(self):
        """It comes back once the other has its partitions and has moved on."""
        frozen = self._take_one()
        frozen.process.signal(signal.SIGSTOP)
        self.settle(1)
        time.sleep(self._chance.uniform(0, 3))
        frozen.process.signal(signal.SIGCONT)
        self.workers.append(frozen)
        self.settle()

    def spare_workers(self):
        """More workers than partitions. Then one that is scoring dies, and a spare must take over."""
        self.settle(PARTITIONS + 1)
        busy = next(worker for worker in self.workers if worker.partitions())
        self.workers.remove(busy)
        busy.process.kill()
        self.settle()

    def restart_brokers(self):
        """All at once, and for longer than a worker's session. No worker may exit."""
        *others, last = self._kafka.nodes
        for node in others:
            self._kafka.processes[node].signal(signal.SIGTERM)
        if others:  # with no quorum left to hand over to, they would wait for minutes
            time.sleep(3)
            for node in self._kafka.nodes:
                self._kafka.kill(node)
        else:
            self._kafka.stop(last)
        for worker in self.workers:
            worker.process.wait_for(lambda worker=worker: not worker.ready(), "the outage to be noticed")
            worker.get("/healthz")
        self._kafka.start(*self._kafka.nodes)
        self.settle()

    def lose_leader(self):
        topic = self._pipeline.topic(self._chance.choice(["readings", "state", "source", "anomalies"]))
        leader = self._pipeline.admin.list_topics(topic, timeout=60).topics[topic].partitions[0].leader
        self._kafka.kill(leader)

        def partitions():
            topics = self._pipeline.admin.list_topics(timeout=60).topics.values()
            return [partition for topic in topics for partition in topic.partitions.values()]

        wait_for(
            lambda: all(each.leader not in (leader, -1) for each in partitions()), "new leaders", PATIENCE
        )
        self.settle()
        self._kafka.start(leader)
        wait_for(lambda: all(len(each.isrs) == 3 for each in partitions()), "replicas to catch up", PATIENCE)

    def deny_writes(self):
        """Workers must exit with the cause, having passed over nothing that they could not write."""
        topic = self._pipeline.topic(self._chance.choice(["readings", "anomalies", "state"]))
        with denied(self._pipeline.admin, AclOperation.WRITE, topic):
            for worker in self.workers:
                cause = worker.last_words(PATIENCE)
                assert "cannot write" in cause
                assert topic in cause
        self.workers = []
        self.settle()

    def _take_one(self):
        return self.workers.pop(self._chance.randrange(len(self.workers)))

    def _kill_at_first_part(self):
        topic, consumer = self._pipeline.topic("state"), self._pipeline.consumer()
        consumer.assign([TopicPartition(topic, number, OFFSET_END) for number in range(PARTITIONS)])

        def parts(seconds):
            while (message := consumer.poll(seconds)) is not None:  # a tombstone is falsy
                if not message.error() and message.value():
                    yield msgspec.msgpack.decode(message.value())

        begun = next(part for part in parts(PATIENCE) if part["number"] == 0)
        for worker in self.workers:
            worker.process.signal(signal.SIGKILL)
        self.workers = []
        ended = any(part["checkpoint"] == begun["checkpoint"] and part["last"] for part in parts(2))
        consumer.close()
        return not ended
