"""What is sent and received must be what aiokafka's own code would send and receive."""

import asyncio
import struct

import pytest
from aiokafka import errors
from aiokafka.conn import create_conn
from aiokafka.protocol.admin import ApiVersionResponse_v0
from aiokafka.protocol.metadata import MetadataRequest, MetadataResponse_v0
from aiokafka.protocol.produce import ProduceRequest_v3
from aiokafka.protocol.struct import Struct
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

import offkilter.agents.kafka.security  # noqa: F401  (it puts our connections in place)
from offkilter.agents.kafka.batch_builder import BatchBuilder
from offkilter.agents.kafka.producer import ProducerRecord

maybe_bytes = st.none() | st.binary(max_size=300)


@given(st.lists(st.tuples(maybe_bytes, maybe_bytes, st.integers(0, 2**45)), min_size=1, max_size=70))
def test_a_batch_has_the_bytes_of_aiokafkas(records):
    ours = BatchBuilder([ProducerRecord("t", key, value, 0, time) for key, value, time in records], 1 << 20)
    theirs = DefaultRecordBatchBuilder(2, 0, 0, 7, 3, 11, 1 << 20)
    for number, (key, value, timestamp) in enumerate(records):
        theirs.append(number, timestamp, key, value, [])
    ours._set_producer_state(7, 3, 11)
    assert ours._build() == theirs.build()


@pytest.mark.parametrize(("size", "count"), [(100, 8), (5000, 1)])
def test_a_batch_keeps_within_its_limit_unless_it_has_one_record(size, count):
    batch = BatchBuilder([ProducerRecord("t", None, bytes(size))] * 20, 1000)
    assert batch.record_count() == count
    assert len(batch._build()) <= 1000 or count == 1


@given(st.lists(st.tuples(st.text(max_size=5), st.lists(st.tuples(st.integers(0, 9), maybe_bytes)))))
def test_a_request_has_the_bytes_of_aiokafkas(topics):
    request = ProduceRequest_v3(None, -1, 1000, topics)
    assert request.encode() == Struct.encode(request)


BROKERS = [(number, f"broker-{number}", 9092) for number in range(20_000)]


def framed(correlation, response):
    body = correlation + response.encode()
    return struct.pack(">i", len(body)) + body


async def ask_twice(answers):
    """A broker reads two requests, and sends the pieces that `answers` makes of both responses."""

    async def serve(reader, writer):
        async def request():
            return (await reader.readexactly(int.from_bytes(await reader.readexactly(4))))[4:8]

        writer.write(framed(await request(), ApiVersionResponse_v0(0, [(MetadataRequest.API_KEY, 0, 0)])))
        first = framed(await request(), MetadataResponse_v0(BROKERS, []))
        for piece in answers(first + framed(await request(), MetadataResponse_v0([], []))):
            writer.write(piece)
            await writer.drain()
            await asyncio.sleep(0)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        connection = await create_conn(*server.sockets[0].getsockname())
        asked = [connection.send(MetadataRequest([])) for _ in range(2)]
        responses = await asyncio.gather(*asked, return_exceptions=True)
        await connection.close()
    return responses


@pytest.mark.parametrize("cut", [0, 2, 4, 100_000, -14])
async def test_responses_arrive_whole_wherever_they_are_cut_and_though_the_broker_hangs_up(cut):
    responses = await ask_twice(lambda data: [data[:cut], data[cut:]])
    assert [each.brokers for each in responses] == [BROKERS, []]


@pytest.mark.parametrize("spoil", [lambda data: data[:1000], lambda _: bytes(4), lambda _: b"\xff" * 4])
async def test_a_response_that_is_cut_short_or_has_no_length_fails_its_requests(spoil):
    responses = await ask_twice(lambda data: [spoil(data)])
    assert [type(each) for each in responses] == 2 * [errors.KafkaConnectionError]
