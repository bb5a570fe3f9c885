"""The kernels that match messages against templates. Nothing here knows any format."""

import numpy as np
from numpy.typing import NDArray

from offkilter.agents.ingest.fastpath.holes import NO_MATCH, Use, read_hole
from offkilter.agents.ingest.fastpath.names import find_entry
from offkilter.agents.ingest.fastpath.templates import END, MAX_MESSAGE_BYTES, MAX_TOKENS
from offkilter.agents.ingest.fastpath.words import WORD, is_same, word_at
from offkilter.models.kernel import Ints, Records, checked_kernel, record

READING = record(message="i4", entry="i4", value="i4", time="i4", unit="f8")
"""`entry` is its place in the name table. `value` and `time` are places in `numbers`; see `Layout`."""
CHOICE = record(node="i4", at="i4", names="i4", numbers="i4")
"""A node that is still to be tried, with the scanner's position and counts at that point."""
NAME_WORDS = 2 * (MAX_MESSAGE_BYTES // WORD + MAX_TOKENS + 2)  # room for a message's names and its key

_MAX_STEPS = 4096  # nodes tried for one message
_COMMA = ord(",")


@checked_kernel
def scan(
    data: Records,
    records: Records,
    trie: tuple[Records, Records, Records],
    table: tuple[Ints, Ints, Records],
    scratch: tuple[Ints, Records],
    numbers: Records,
    readings: Records,
) -> tuple[int, int, int]:
    """List the numbers and the readings of each message that matches a template.

    Returns the counts of numbers, of readings, and of the messages that gave any.
    """
    (nodes, text, layouts), (slots, words, usage), (names, choices) = trie, table, scratch
    first = count = matched = 0
    for position in range(len(records)):
        message = records[position]
        if first + MAX_TOKENS + 1 >= len(numbers):
            break
        is_within = 0 <= message.value <= message.headers < len(data) and 0 <= message.key <= message.value
        if not is_within or message.headers - message.key > MAX_MESSAGE_BYTES:
            continue
        node, used, last = _match(
            data, message.value, message.headers, nodes, text, choices, names, numbers, first
        )
        template = nodes[node]
        if not node or count + template.size > len(readings):
            continue
        names[0] = node
        if template.use == Use.NAME.value:
            used = _add_name(
                names, used, data, message.key, min(message.key + message.key_size, message.value)
            )
        entry = find_entry(names, used, template.size, slots, words, usage[0])
        if not entry:
            continue
        timestamp = numbers[last]
        timestamp.value, timestamp.is_long, timestamp.is_local = message.time, False, False
        for number in range(template.size):
            layout, reading = layouts[template.child + number], readings[count + number]
            reading.message, reading.entry, reading.unit = position, entry + 2 * number, layout.unit
            reading.value = first + layout.value if layout.value >= 0 else -1
            reading.time = first + layout.time if layout.time >= 0 else last
        first, count, matched = last + 1, count + template.size, matched + (template.size > 0)
    return first, count, matched


@checked_kernel
def _match(
    data: Records,
    at: int,
    end: int,
    nodes: Records,
    text: Records,
    choices: Records,
    names: Ints,
    numbers: Records,
    count: int,
) -> tuple[int, int, int]:
    """Search the trie depth first, appending to `names` after its first word and to `numbers` after `count`.

    Returns the last node of the template that matches, or 0, and the new counts of both.
    """
    current, used, depth = nodes[0].child, 1, 0
    for _ in range(_MAX_STEPS):
        if not current:
            if not depth:
                break
            depth -= 1
            choice = choices[depth]
            current, at, used, count = choice.node, choice.at, choice.names, choice.numbers
        node = nodes[np.uint64(current)]
        start, stop = at + node.length, NO_MATCH
        if start <= end and is_same(data, at, text, node.start, node.length):
            if node.syntax != END:
                stop = read_hole(data, start, end, node, numbers[np.uint64(count)])
            elif start == end:
                return current, used, count
        if stop == NO_MATCH:
            current = node.sibling
            continue
        if node.sibling:
            choice = choices[depth]
            choice.node, choice.at, choice.names, choice.numbers = node.sibling, at, used, count
            depth += 1
        if node.use == Use.NAME.value:
            used = _add_name(names, used, data, start, stop)
        current, at, count = node.child, stop, count + (node.use == Use.NUMBER.value)
    return 0, 0, 0


@checked_kernel
def _add_name(names: Ints, used: int, data: Records, start: int, end: int) -> int:
    names[np.uint64(used)] = end - start
    while start < end:
        used += 1
        names[np.uint64(used)] = word_at(data, start, end - start)
        start += WORD
    return used + 1


@checked_kernel
def list_long_numbers(data: Records, numbers: Records, which: Ints, listed: NDArray[np.uint8]) -> int:
    """Copy these numbers' text, each after a comma. Returns the length of it all."""
    size = 0
    for position in which:
        number = numbers[position]
        listed[size] = _COMMA
        for at in range(number.start, number.end):
            size += 1
            listed[np.uint64(size)] = data[np.uint64(at)].byte
        size += 1
    return size
