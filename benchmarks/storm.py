"""The CPU that the alert role takes for 20,000 incidents at once. `python -m benchmarks.storm BROKER`"""

import re
import sys
import tempfile
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

import yaml
from confluent_kafka import Producer

from benchmarks.incidents import opened
from deploy.processes import Process, free_port
from offkilter.agents.schemas.census import Census
from offkilter.agents.schemas.records import to_json

INCIDENTS = 20_000
CASES = {
    "one message": ({}, 0),
    "a post for each device": ({"by": "device"}, 0),
    "1,000 situations": ({}, 20),
}
"""The route's grouping, and the devices of each site. With 0 they have no labels."""


def measure(broker: str) -> dict[str, str]:
    return {
        f"{INCIDENTS:,} incidents to a webhook, as {name}": f"{_cpu_seconds(broker, *case):.1f} CPU-seconds"
        for name, case in CASES.items()
    }


def _cpu_seconds(broker: str, group: dict[str, str], site_size: int) -> float:
    told: set[bytes] = set()

    class Receiver(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            told.update(
                re.findall(rb'"device":"(pump-\d+)"', self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response_only(204)
            self.end_headers()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    name, port = f"storm-{uuid.uuid4().hex[:8]}", free_port()
    hook = {"type": "webhook", "url": f"http://127.0.0.1:{server.server_port}", "secret": "A" * 32}
    config = {"name": name, "broker": broker, "http": {"port": port}, "topics": {"partitions": 1}}
    config["alerts"] = {"channels": {"hook": hook}, "routes": [{"to": "hook", "group": group}]}

    def cpu() -> float:
        with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            return float(re.findall(r"(?m)^process_cpu_seconds_total (.+)", reply.read().decode())[0])

    with server, tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "config.yaml")).write_text(yaml.safe_dump(config))
        command = [
            Path(sys.executable).with_name("offkilter"),
            "worker",
            "--roles",
            "alert",
            "--config",
            file,
        ]
        worker = Process(command, Path(folder, "worker.log"))
        try:
            worker.wait_for(lambda: "The alert role is active" in worker.output, "the worker")
            before = cpu()
            _publish(broker, name, site_size)
            worker.wait_for(lambda: len(told) == INCIDENTS, "every incident", 600)
            return cpu() - before
        finally:
            worker.stop()
            server.shutdown()


def _publish(broker: str, name: str, site_size: int) -> None:
    producer, now = Producer({"bootstrap.servers": broker}), datetime.now(UTC)
    fleet = {f"pump-{n}": {"site": f"s{n // site_size}"} if site_size else {} for n in range(INCIDENTS)}
    census = Census.of(0, [(device, "temp", tuple(labels.items())) for device, labels in fleet.items()])
    producer.produce(f"{name}.census", to_json(census), census.key)
    producer.flush()
    for device, labels in fleet.items():
        record = opened(device, now, labels)
        producer.produce(f"{name}.anomalies", to_json(record), record.key)
    producer.flush()


if __name__ == "__main__":
    for what, figure in measure(sys.argv[1]).items():
        print(f"| {what} | {figure} |")
