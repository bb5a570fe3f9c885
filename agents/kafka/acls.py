"""The access rights that a configuration needs, and which of them are held.

A broker checks rights before anything else. So each is tried with a request that could not succeed anyway,
and nothing is read, written or joined.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.admin import CreateTopicsRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.kafka.topics import Topic

_NO_SUCH_PARTITION = 2**31 - 1
_TIMEOUT_MS = 5000
_DENIED = (errors.TopicAuthorizationFailedError.errno, errors.GroupAuthorizationFailedError.errno)


class Right(NamedTuple):
    """An operation that an ACL must allow on a resource. Read and Write each imply Describe."""

    operation: Literal["Read", "Write", "Create"]
    resource: Literal["topic", "group"]
    name: str

    def __str__(self) -> str:
        return f"{self.operation} on the {self.resource} {self.name}"


def needed_rights(settings: ClusterSettings, topics: list[Topic], roles: Collection[str]) -> list[Right]:
    """All but Create, which is needed only for a topic that is missing."""
    rights = []
    for topic in topics:
        if {*topic.readers} & {*roles}:
            rights.append(Right("Read", "topic", topic.name))
        if {*topic.writers} & {*roles}:
            rights.append(Right("Write", "topic", topic.name))
    return rights + [Right("Read", "group", settings.group(role)) for role in roles]


async def holds(broker: AIOKafkaConnection, right: Right) -> bool:
    """Whether the user of this connection has the right."""
    if right.resource == "group":
        code = (await broker.send(HeartbeatRequest(right.name, 0, "nobody"))).error_code
    elif right.operation == "Read":
        reply = await broker.send(FetchRequest(0, 0, 1, 0, [(right.name, [(_NO_SUCH_PARTITION, 0, 1)])]))
        code = reply.topics[0][1][0][1]
    elif right.operation == "Write":
        batch = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1000)
        batch.append(0, None, None, b"", [])
        records = [(right.name, [(_NO_SUCH_PARTITION, bytes(batch.build()))])]
        code = (await broker.send(ProduceRequest(None, 1, _TIMEOUT_MS, records))).topics[0][1][0][1]
    else:
        request = CreateTopicsRequest([(right.name, 1, 1, [], [])], _TIMEOUT_MS, validate_only=True)
        code = (await broker.send(request)).topic_errors[0][1]
    return code not in _DENIED
