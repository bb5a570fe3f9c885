"""Runs the light monitor against a fake Bolt module and a fake Twilio, twenty times faster than life."""

import asyncio
import json
import os
import random
import signal
import sys
from contextlib import suppress
from pathlib import Path

from aiohttp import web

READINGS_A_SCENE = 20
BRIGHT, DARK = 700, 90


class Room:
    """The lamp is switched every few seconds. Now and then a read fails, as real ones do."""

    def __init__(self) -> None:
        self._reads = 0
        self._noise = random.Random(0)

    async def read(self, request: web.Request) -> web.Response:
        scene, step = divmod(self._reads, READINGS_A_SCENE)
        self._reads += 1
        if step == 0:
            print(f"Room: {'dark' if scene % 2 else 'bright'}", flush=True)
        if self._reads % (3 * READINGS_A_SCENE) == 5:
            return web.json_response({"success": "0", "value": "Command timed out"})
        light = self._noise.gauss(DARK if scene % 2 else BRIGHT, 8)
        return web.json_response({"success": "1", "value": str(round(light))})


async def write(request: web.Request) -> web.Response:
    print(f"LED: {'on' if request.query['state'] == 'HIGH' else 'off'}", flush=True)
    return web.json_response({"success": "1", "value": "1"})


async def text(request: web.Request) -> web.Response:
    if request.method == "POST":
        print(f"SMS: {(await request.post())['Body']!s}", flush=True)
    return web.json_response({"sid": "SM1", "status": "delivered"})


async def main() -> int:
    cloud = web.Application()
    cloud.router.add_get("/remote/{key}/analogRead", Room().read)
    cloud.router.add_get("/remote/{key}/digitalWrite", write)
    cloud.router.add_route("*", "/2010-04-01/{path:.*}", text)
    runner = web.AppRunner(cloud)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    poll = {"device": "BOLT1234567", "metric": "light", "every": "500ms"}
    fakes = {
        "OFFKILTER_BOLT__URL": url,
        "OFFKILTER_BOLT__API_KEY": "fake",
        "OFFKILTER_BOLT__PLAN": "pro",
        "OFFKILTER_BOLT__POLL": json.dumps([poll]),
        "OFFKILTER_ALERTS__CHANNELS__PHONE__URL": url,
        "OFFKILTER_ALERTS__CHANNELS__PHONE__AUTH_TOKEN": "fake",
    }
    command = [Path(sys.executable).with_name("offkilter"), "worker", "--config"]
    config = Path(__file__).with_name("config.yaml")
    worker = await asyncio.create_subprocess_exec(*command, config, env=os.environ | fakes)

    def stop() -> None:
        with suppress(ProcessLookupError):
            worker.terminate()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    status = await worker.wait()
    await runner.cleanup()
    return status


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
