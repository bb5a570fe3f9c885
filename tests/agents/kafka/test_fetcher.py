import asyncio
import struct
from contextlib import suppress

from aiokafka.protocol.admin import ApiVersionResponse_v0
from aiokafka.protocol.metadata import MetadataResponse_v0

from offkilter.agents.kafka.fetcher import new_client
from offkilter.agents.kafka.settings import ClusterSettings

API_VERSIONS, METADATA = 18, 3  # Kafka's request keys


class FirstBrokerBack:
    """Stands in for the first broker to come back from a restart. It lists only the brokers in `listed`."""

    async def start(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self._writers = []
        self.port = self._server.sockets[0].getsockname()[1]
        self.listed = [(1000, "127.0.0.1", self.port)]

    def stop(self):
        self._server.close()
        for writer in self._writers:
            writer.close()

    async def _serve(self, reader, writer):
        self._writers.append(writer)
        with suppress(asyncio.IncompleteReadError):
            while True:
                request = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
                key, _, correlation = struct.unpack_from(">hhi", request)
                answer = {
                    API_VERSIONS: ApiVersionResponse_v0(0, [(METADATA, 0, 0)]),
                    METADATA: MetadataResponse_v0(self.listed, []),
                }[key].encode()
                writer.write(struct.pack(">ii", 4 + len(answer), correlation) + answer)


async def test_an_idle_client_outlives_the_only_broker_that_it_first_heard_of(kafka):
    first = FirstBrokerBack()
    await first.start()
    client = new_client(ClusterSettings(broker=f"127.0.0.1:{first.port}"))
    try:
        await client.bootstrap()
        host, port = kafka.split(",")[0].split(":")
        first.listed.append((1001, host, int(port)))
        refreshed = asyncio.Event()
        client.cluster.add_listener(lambda _: refreshed.set())
        await asyncio.wait_for(refreshed.wait(), 60)  # by default, aiokafka asks again after five minutes
        first.stop()
        assert await client.force_metadata_update()
        assert first.port not in {broker.port for broker in client.cluster.brokers()}
    finally:
        first.stop()
        await client.close()
