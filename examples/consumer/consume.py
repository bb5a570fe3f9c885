"""Prints each anomaly record once, although a worker that crashed may publish some of them again.

python examples/consumer/consume.py localhost:9092 offkilter.anomalies seen.db
"""

import contextlib
import json
import sqlite3
import sys

from confluent_kafka import Consumer


def handle(record: dict[str, object]) -> None:
    """Your own work goes here. What it writes to the same database is done exactly once."""
    print(record["id"], record["status"], record["summary"], flush=True)


def consume(broker: str, topic: str, database: str) -> None:
    # The ids are on disk, because a repeat may come after this program has been restarted too.
    seen = sqlite3.connect(database)
    seen.execute("CREATE TABLE IF NOT EXISTS seen (id TEXT PRIMARY KEY, at TEXT DEFAULT CURRENT_TIMESTAMP)")
    with seen:
        seen.execute("DELETE FROM seen WHERE at < datetime('now', '-30 days')")
    options = {"group.id": f"{topic}.example", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    with contextlib.closing(Consumer({"bootstrap.servers": broker, **options})) as consumer:
        consumer.subscribe([topic])
        while True:
            if (message := consumer.poll(1.0)) is None:
                continue
            if message.error():
                print(message.error(), file=sys.stderr)
                continue
            record = json.loads(message.value() or b"")
            with seen:  # if handling fails the id is not kept, and the record comes again
                if seen.execute("INSERT OR IGNORE INTO seen (id) VALUES (?)", [record["id"]]).rowcount:
                    handle(record)
            consumer.commit(message=message)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    with contextlib.suppress(KeyboardInterrupt):
        consume(*sys.argv[1:])
