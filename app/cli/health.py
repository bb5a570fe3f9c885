"""What `offkilter check` says about a running deployment: lag, checkpoints, rejections and learning."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
from aiokafka import TopicPartition, errors

from offkilter.agents.kafka.commit_metadata import decode_metadata
from offkilter.agents.kafka.deployment import Deployment, open_deployment
from offkilter.agents.kafka.producer import Producer
from offkilter.agents.schemas.rejected import Rejected
from offkilter.agents.score.agent import COMMIT_SECONDS
from offkilter.agents.score.recovery import CheckpointPointer
from offkilter.app.settings import Settings
from offkilter.app.web.queries import Query
from offkilter.app.web.worker_group import WorkerGroup
from offkilter.models.human_readable import span
from offkilter.models.options import SECOND

_BEHIND_SECONDS = 300  # an unread record older than this means that its role is behind
_RECENT_SECONDS = 24 * 3600  # of rejections
_MOST_REJECTIONS = 10_000
_EXAMPLE_CHARACTERS = 200


async def check_health(settings: Settings, roles: list[str], must_run: bool) -> list[str]:
    """Prints what it finds, and returns the faults: a stuck role, or partitions that nobody scores."""
    async with open_deployment(settings) as deployment:
        workers = {role: len(await deployment.members(role)) for role in roles}
        absent = [f"no worker has the {role} role" for role, count in workers.items() if not count]
        if must_run and absent:
            return absent
        if not any(workers.values()):
            print(f"No worker of {settings.name} is running.")
            return []
        print("Workers: " + ", ".join(f"{count} {role}" for role, count in workers.items()) + ".")
        health = _Health(settings, deployment)
        health.doubts += absent
        for role in roles:
            await health.attempt(f"Lag of {role}", lambda role=role: health.lag(role))  # type: ignore[misc]
        if workers.get("score"):
            await health.attempt("Checkpoints", health.checkpoints)
            await health.attempt("Series", health.series)
        await health.attempt("Rejected", health.rejections)
    if health.doubts:
        print(f"Worth a look: {'; '.join(health.doubts)}.")
    elif not health.faults:
        print("The deployment is well.")
    return health.faults


class _Health:
    def __init__(self, settings: Settings, deployment: Deployment) -> None:
        self._settings, self._deployment = settings, deployment
        self.faults: list[str] = []
        self.doubts: list[str] = []

    async def attempt(self, title: str, look: Callable[[], Awaitable[str]]) -> None:
        """A worker needs no right to read the rejected topic, for one, so the check may lack it too."""
        try:
            print(f"{title}: {await look()}")
        except errors.TopicAuthorizationFailedError as error:
            print(f"{title}: not known without Read on {error.args[0]}.")

    async def lag(self, role: str) -> str:
        if not (positions := await self._positions(role)):
            return "it has read nothing yet."
        offsets = await self._deployment.offsets(positions)
        unread = {at: count for at in positions if (count := offsets[at].stop - positions[at]) > 0}
        if not unread:
            return "none."
        worst = max(unread, key=unread.__getitem__)
        age = await self._age(worst, max(positions[worst], offsets[worst].start)) or 0
        if age > _BEHIND_SECONDS:
            await asyncio.sleep(2 * COMMIT_SECONDS)
            if (later := await self._positions(role)) == positions:
                self.faults.append(f"the {role} role is {_words(age)} behind, and is not moving")
            elif later.get(worst, 0) < offsets[worst].stop:
                self.doubts.append(f"the {role} role is reading a backlog")
        return f"{sum(unread.values()):,} records, {_words(age)} behind on {worst.topic}."

    async def checkpoints(self) -> str:
        commits, readings = await self._deployment.commits("score"), self._deployment.partitions("readings")
        ages = []
        for at, state in zip(readings, self._deployment.partitions("state"), strict=False):
            pointer = decode_metadata(commits[at].metadata, CheckpointPointer) if at in commits else None
            if (age := await self._age(state, pointer.checkpoint if pointer else 0)) is not None:
                ages.append(age)
        interval = self._settings.checkpoints.interval.total_seconds()
        if not ages:
            return f"none yet; the first are due within {_words(interval)} of the start."
        if max(ages) > 2 * interval + _BEHIND_SECONDS:
            self.doubts.append("a checkpoint is overdue, unless the workers have only just started")
        return (
            f"{len(ages)} of {len(readings)} partitions have one, and the oldest is {_words(max(ages))} old."
        )

    async def series(self) -> str:
        async with Producer(self._settings) as producer:
            workers = WorkerGroup(self._settings, producer)
            following = asyncio.create_task(workers.follow())
            try:
                counts, missing = await workers.ask(Query(about="counts"))
            finally:
                following.cancel()
                await asyncio.gather(following, return_exceptions=True)
        if missing:
            self.faults.append(f"no worker answers for {len(missing)} partitions; they may be recovering")
        states = Counter(counts.states)
        learning, anomalous = states["learning"], states["anomalous"]
        return f"{states.total():,}, with {learning:,} still learning and {anomalous:,} anomalous."

    async def rejections(self) -> str:
        counts: Counter[str] = Counter()
        examples: dict[str, Rejected] = {}
        since, capped = (time.time() - _RECENT_SECONDS) * 1000, False
        for at, held in (await self._deployment.offsets(self._deployment.partitions("rejected"))).items():
            async for fetched in self._deployment.read(at, held.stop - _MOST_REJECTIONS, held.stop):
                for record in (each for each in fetched if each.timestamp > since):
                    capped |= record.offset == held.stop - _MOST_REJECTIONS
                    with suppress(msgspec.DecodeError):
                        rejected = msgspec.json.decode(record.value or b"", type=Rejected)
                        counts[rejected.reason] += 1
                        examples[rejected.reason] = rejected
        if not counts:
            return "nothing in the last day."
        lines = [
            f"  {reason}: {count:,}, such as {_example(examples[reason])}"
            for reason, count in counts.most_common()
        ]
        total = f"over {_MOST_REJECTIONS:,}" if capped else f"{counts.total():,}"
        return "\n".join([f"{total} in the last day{'; of the latest' if capped else ''}:", *lines])

    async def _positions(self, role: str) -> dict[TopicPartition, int]:
        """Ingest's group still has commits for a topic that is no longer a source."""
        commits, sources = await self._deployment.commits(role), self._settings.source_expression
        return {at: c.offset for at, c in commits.items() if role != "ingest" or re.match(sources, at.topic)}

    async def _age(self, at: TopicPartition, offset: int) -> float | None:
        """Of one record, in seconds."""
        record = await self._deployment.record_at(at, offset)
        return max(time.time() - record.timestamp / 1000, 0) if record else None


def _words(seconds: float) -> str:
    return span(max(round(seconds), 1) * SECOND, 1)


def _example(rejected: Rejected) -> str:
    """Names and details come from messages, so `repr` keeps their control characters off the terminal."""
    names = [repr(name) for name in (rejected.device, rejected.metric) if name is not None]
    place = (
        [f"{rejected.topic} partition {rejected.partition} offset {rejected.offset}"]
        if rejected.topic
        else []
    )
    detail = repr(rejected.detail[:_EXAMPLE_CHARACTERS])[1:-1]
    return f"{' at '.join(filter(None, [' '.join(names), *place]))}: {detail}"
