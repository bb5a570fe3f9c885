"""Workers on a real broker, seen through librdkafka: a client that shares no code with theirs."""

import json
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from deploy.processes import free_port, wait_for

ZSCORE = [{"scorers": ["zscore"]}]


class Worker:
    def __init__(self, process, port):
        self.process = process
        self.address = f"127.0.0.1:{port}"

    def get(self, path):
        with urlopen(f"http://{self.address}{path}", timeout=30) as response:
            return response.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics"))
            for sample in family.samples
            if sample.name == f"offkilter_{name}" and labels.items() <= sample.labels.items()
        )

    def partitions(self):
        """How many it is scoring."""
        return self.metric("partitions")

    def readings(self, device, metric):
        """How many this series' state has seen."""
        names = urlencode({"device": device, "metric": metric})
        return json.loads(self.get(f"/api/series/state?{names}"))["readings"]

    def ready(self):
        try:
            self.get("/readyz")
        except HTTPError:
            return False
        return True

    def last_words(self, timeout=120):
        """Wait for it to give up, and return the line that has the cause."""
        assert self.process.wait(timeout) == 1
        return self.process.output.splitlines()[-1]

    def wait_until_ready(self):
        self.process.wait_for(self.ready, "the worker to be ready", timeout=240)
        return self

    def wait_for_readings(self, count, **labels):
        self.process.wait_for(lambda: self.metric("readings_total", **labels) >= count, f"{count} readings")


class Pipeline:
    def __init__(self, broker, name, offkilter):
        self.broker, self.name, self._offkilter = broker, name, offkilter
        self.source = self.topic("source")
        self.config = {
            "name": name,
            "broker": broker,
            "sources": [{"topic": self.source}],
            "topics": {"partitions": 3},
            "session_timeout": "6s",
        }
        self.admin = AdminClient(
            {"bootstrap.servers": broker, "allow.auto.create.topics": False, "log_level": 0}
        )

    def topic(self, ending):
        return f"{self.name}.{ending}"

    def start(self, roles="ingest,score", popen=None, **changes):
        port = free_port()
        config = {**self.config, "http": {"port": port}, "metrics": {"series": 0}, **changes}
        return Worker(self._offkilter.start("worker", "--roles", roles, config=config, **(popen or {})), port)

    def run(self, *arguments, **options):
        return self._offkilter.run(*arguments, config=self.config, **options)

    def replay(self, file):
        return [json.loads(line) for line in self.run("replay", file, "--json").stdout.splitlines()]

    def create(self, topic, partitions=1, **config):
        def made():
            try:
                self.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
            except KafkaException as error:  # its namesake is still being deleted
                assert error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS
                return False
            return True

        wait_for(made, f"{topic} to be made")
        wait_for(lambda: len(self.partitions(topic)) == partitions, f"{topic} to be listed")

    def grow(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        wait_for(lambda: len(self.partitions(topic)) == partitions, f"{topic} to grow")

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        wait_for(lambda: not self.partitions(topic), f"{topic} to go")

    def partitions(self, topic):
        return sorted(self.admin.list_topics(topic, timeout=60).topics[topic].partitions)

    def producer(self, **options):
        return Producer(
            {"bootstrap.servers": self.broker, "enable.idempotence": True, "log_level": 0, **options}
        )

    def produce(self, topic, messages, **options):
        """Each message is the keywords of `Producer.produce`."""
        producer, failures = self.producer(**options), []
        for message in messages:
            producer.produce(topic, **message, on_delivery=lambda error, _: error and failures.append(error))
        assert producer.flush(120) == 0
        assert not failures

    def consumer(self):
        return Consumer(
            {
                "bootstrap.servers": self.broker,
                "group.id": self.topic("test"),
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 20,
                "log_level": 0,
            }
        )

    def messages(self, ending):
        """All that one of our topics holds now."""
        topic, consumer, messages = self.topic(ending), self.consumer(), []
        unfinished = set(self.partitions(topic))
        consumer.assign([TopicPartition(topic, partition, 0) for partition in unfinished])
        while unfinished:
            message = consumer.poll(120)
            if not message.error():
                messages.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
        consumer.close()
        return messages

    def records(self, ending):
        """With repeats dropped. A repeat must be the same as the first in every field."""
        records = {}
        for message in self.messages(ending):
            record = json.loads(message.value())
            assert records.setdefault(record["id"], record) == record
        return list(records.values())

    def wait_for_records(self, ending, count):
        wait_for(lambda: len(self.records(ending)) >= count, f"{count} records in {ending}")
        return self.records(ending)


def by_id(records):
    return {record["id"]: record for record in records}


def reading(device, second, value=1.0, **message):
    """Keywords for `produce`. `second` counts from the start of 2026."""
    body = {"device": device, "metric": "level", "value": value, "time": 1_767_225_600 + second}
    return {"key": device, "value": json.dumps(body), **message}


def write_csv(file, messages):
    """The readings of native messages, as a file to replay."""
    with file.open("w") as output:
        output.write("device,metric,time,value\n")
        for message in messages:
            body = json.loads(message)
            for metric, value in (body.get("values") or {body["metric"]: body["value"]}).items():
                output.write(f"{body['device']},{metric},{body['time']},{value!r}\n")
    return file
