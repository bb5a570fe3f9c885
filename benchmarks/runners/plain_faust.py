"""A z-score in a Faust table, one message at a time, as Faust's guide has it."""

import asyncio
import sys

import faust
from progress import report
from zscore import EMPTY, THRESHOLD, score_and_learn

broker, name, checkpoint, warm_up, partitions = sys.argv[1:]

loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
app = faust.App(
    name,
    broker=f"kafka://{broker}",
    broker_commit_interval=float(checkpoint),
    producer_linger=0.05,  # doubles its rate: changelog records then share requests
    topic_partitions=int(partitions),
    topic_disable_leader=True,
    web_enabled=False,
)
source = app.topic(f"{name}.source", key_type=bytes)
anomalies = app.topic(f"{name}.anomalies", key_type=bytes)
statistics = app.Table("statistics", default=lambda: EMPTY)
count = 0


@app.agent(source)
async def detect(readings: faust.Stream) -> None:
    global count
    async for key, reading in readings.items():
        series = f"{reading['device']}/{reading['metric']}"
        score, statistics[series] = score_and_learn(statistics[series], reading["value"], int(warm_up))
        if score > THRESHOLD:
            await anomalies.send(key=key, value={**reading, "score": score})
        count += 1


report(lambda: (count,))
faust.Worker(app, loop=loop, loglevel="warning").execute_from_commandline()
