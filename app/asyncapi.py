"""The AsyncAPI document of a deployment's public topics, made from the types that read and write them."""

from typing import Any, NamedTuple

import msgspec

from offkilter import __version__
from offkilter.agents.formats.native import Native
from offkilter.agents.kafka.settings import EMBEDDED, ClusterSettings, Source, Topics
from offkilter.agents.kafka.topics import needed_topics
from offkilter.app.json_schemas import RECORDS

_DESCRIPTION = (
    "Incidents and forecasts from sensor readings. Records are delivered at least once, and a repeat has the"
    " same `id`. Later releases may add fields, so ignore those that you do not know."
)


class PublicTopic(NamedTuple):
    """One of Offkilter's own topics that other programs may read."""

    record: str
    """Its type's name in `RECORDS`."""
    key: str
    """What its records' Kafka key holds."""


PUBLIC_TOPICS = {
    "anomalies": PublicTopic("anomaly", "`device`, so the records of an incident are in order."),
    "forecasts": PublicTopic("forecast", 'The series, as the JSON `["DEVICE","METRIC"]`.'),
    "situations": PublicTopic("situation", "`situation`."),
    "alerts": PublicTopic("alert", "`channel`, or empty if that is null."),
    "rejected": PublicTopic("rejected", "`id`."),
    "controls": PublicTopic("control", "`id`."),
}


def asyncapi_document(settings: ClusterSettings) -> dict[str, Any]:
    """As AsyncAPI has it, the operations are Offkilter's: a consumer reads what it sends."""
    payloads, schemas = msgspec.json.schema_components(
        RECORDS.values(), ref_template="#/components/schemas/{name}"
    )
    messages: dict[str, Any] = {
        name: {"name": name, "contentType": "application/json", "payload": payload}
        for name, payload in zip(RECORDS, payloads, strict=True)
    }
    channels = {f"source{n}": _source(each) for n, each in enumerate(settings.sources, 1)}
    configs = {topic.name: topic.config for topic in needed_topics(settings)}
    for name, (record, key) in PUBLIC_TOPICS.items():
        address = settings.topic(name)
        messages[record]["bindings"] = {"kafka": {"key": {"type": "string", "description": key}}}
        cleanup = {"cleanup.policy": [configs[address]["cleanup.policy"]]}
        channels[name] = {
            "address": address,
            "description": Topics.model_fields[name].description,
            "messages": _message(record),
            "bindings": {"kafka": {"topicConfiguration": cleanup}},
        }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Offkilter", "version": __version__, "description": _DESCRIPTION},
        "servers": _servers(settings),
        "channels": channels,
        "operations": {
            name: {
                "action": "send" if name in PUBLIC_TOPICS else "receive",
                "channel": {"$ref": f"#/channels/{name}"},
            }
            for name in channels
        },
        "components": {"messages": messages, "schemas": schemas},
    }


def _message(record: str) -> dict[str, Any]:
    return {record: {"$ref": f"#/components/messages/{record}"}}


def _source(source: Source) -> dict[str, Any]:
    """A pattern has no one address, and other formats' messages are described by their own makers."""
    where = f", on each topic that matches `{source.pattern}`" if source.pattern else ""
    channel: dict[str, Any] = {
        "address": source.topic,
        "description": f"Readings in the format `{source.format.name}`{where}.",
    }
    if isinstance(source.format, Native):
        channel["messages"] = _message("reading")
    return channel


def _servers(settings: ClusterSettings) -> dict[str, Any]:
    hosts = [] if settings.broker == EMBEDDED else settings.broker.split(",")
    protocol = "kafka-secure" if settings.security.tls else "kafka"
    return {f"broker{n}": {"host": host, "protocol": protocol} for n, host in enumerate(hosts, 1)}
