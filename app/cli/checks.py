"""What `offkilter check` looks at. Each function prints what passed, and returns the problems."""

import re

from aiokafka import errors

from offkilter.agents.alerts.channel_check import send_tests
from offkilter.agents.kafka.acls import Right, holds, needed_rights
from offkilter.agents.kafka.security import any_broker
from offkilter.agents.kafka.settings import EMBEDDED
from offkilter.agents.kafka.topics import (
    administer,
    check_counts,
    count_partitions,
    needed_topics,
    source_topic,
)
from offkilter.app.cli.health import check_health
from offkilter.app.settings import Settings
from offkilter.models.errors import OffkilterError


async def check_cluster(settings: Settings, roles: list[str], must_run: bool) -> list[str]:
    if settings.broker == EMBEDDED:
        print("The broker is embedded, so there is no cluster to check.")
        return []
    problems: list[str] = []
    try:
        await _check_cluster(settings, roles, problems)
        if not problems:
            problems += await check_health(settings, roles, must_run)
    except (OffkilterError, errors.KafkaError) as error:
        problems.append(str(error))
    return problems


async def _check_cluster(settings: Settings, roles: list[str], problems: list[str]) -> None:
    async with administer(settings) as admin:
        visible = await admin.list_topics()
        counts = await count_partitions(admin, visible)
    print(f"Kafka answers at {settings.broker}.")
    topics = needed_topics(settings, roles)
    if "ingest" in roles:
        sources = {name for name in visible if re.match(settings.source_expression, name)}
        topics += map(source_topic, sorted(sources - {topic.name for topic in topics}))
        for source in settings.sources:
            if source.pattern and not any(re.fullmatch(source.expression, name) for name in sources):
                print(f"No topic that may be read matches {source.pattern} yet.")
    async with any_broker(settings) as broker:
        rights = needed_rights(settings, topics, roles)
        lacking = [right for right in rights if not await holds(broker, right)]
        # A topic on which no right is held is hidden, so whether it exists cannot be told.
        seen = {right.name for right in rights if right.resource == "topic" and right not in lacking}
        missing = [topic.name for topic in topics if topic.name in seen and topic.name not in counts]
        if settings.topics.create:
            to_create = [Right("Create", "topic", name) for name in missing]
            lacking += [right for right in to_create if not await holds(broker, right)]
    problems += [f"missing right: {right}" for right in lacking]
    if not settings.topics.create:
        problems += [f"missing topic: {name}" for name in missing]
    if not problems:
        print("Every right that is needed is held.")
        if missing:
            print(f"A worker will make these topics: {', '.join(missing)}.")
    check_counts(settings, counts)


async def check_channels(settings: Settings) -> list[str]:
    results = await send_tests(settings)
    for recipient, problem in results.items():
        if problem is None:
            print(f"A test went to {recipient}.")
    return [f"cannot send to {recipient}: {problem}" for recipient, problem in results.items() if problem]
