"""Why a message was rejected, and which format it is likely to be in."""

import re

from offkilter.agents.formats.limits import MAX_MESSAGE_BYTES

FAULTS = (ValueError, OverflowError, RecursionError)
"""What a parser raises for a bad message. msgspec's errors and Unicode's are `ValueError`s."""

TOO_LARGE = f"it is larger than the limit of {MAX_MESSAGE_BYTES} bytes"

_HEAD_BYTES = 2048  # enough to reach the telling keys
_CAUSE_LENGTH = 300  # characters: a parser's error may quote the message

# The first format whose marks are all found.
_MARKS = {
    name: [re.compile(mark, re.DOTALL) for mark in marks]
    for name, marks in {
        "confluent-avro": [rb"\A\x00....."],
        "otlp-json": [rb'"resourceMetrics"'],
        "connect-json": [rb'"schema"\s*:', rb'"(payload|optional)"\s*:'],
        "ttn-uplink": [rb'"end_device_ids"'],
        "home-assistant": [rb'"entity_id"', rb'"state"'],
        "telegraf-json": [rb'"fields"\s*:\s*\{', rb'"name"'],
        "prometheus-kafka-adapter": [rb'"__name__"', rb'"value"'],
        "senml-json": [rb"\A\s*\[\s*\{", rb'"b?n"\s*:'],
        "native": [rb'"device"\s*:', rb'"(metric|values)"\s*:'],
        "nested-json": [rb'\A\s*(\[\s*)?\{\s*"'],
        "influx-line": [rb"\A[\w.-]++(,(\\.|[^ \n\\])++)? [^ =\n]++=\S"],
        "otlp-proto": [rb"\A\n[\x80-\xff]{0,3}[\x00-\x7f][\n\x12]"],
    }.items()
}


def likely_format(body: bytes) -> str | None:
    head = body[:_HEAD_BYTES]
    return next((name for name, marks in _MARKS.items() if all(mark.search(head) for mark in marks)), None)


def explain(name: str, body: bytes, error: Exception) -> str:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:_CAUSE_LENGTH]
    likely = likely_format(body)
    hint = f"; it looks like `format: {likely}`" if likely not in (None, name) else ""
    return f"cannot be read as {name}: {cause}{hint}"
