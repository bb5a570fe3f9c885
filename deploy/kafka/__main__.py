"""Runs a local Apache Kafka until Ctrl-C. Its data goes with it."""

import argparse
import contextlib
import signal
import tempfile
from pathlib import Path

from deploy.kafka.cluster import LONG_LIVED, Cluster

parser = argparse.ArgumentParser(prog="python -m deploy.kafka", description=__doc__)
parser.add_argument("--port", type=int, default=9092)
parser.add_argument("--nodes", type=int, default=1)
arguments = parser.parse_args()

signal.signal(signal.SIGTERM, signal.default_int_handler)
with (
    contextlib.suppress(KeyboardInterrupt),
    tempfile.TemporaryDirectory(prefix="kafka-") as folder,
    Cluster(Path(folder), arguments.nodes, port=arguments.port, java_options=LONG_LIVED) as cluster,
):
    print(f"Apache Kafka is at {cluster.address}, with its logs in {folder}. Ctrl-C stops it.", flush=True)
    for process in cluster.processes.values():
        process.popen.wait()
