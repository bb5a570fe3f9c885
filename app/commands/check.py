from offkilter.app.arguments import Broker, Config


def check(config: Config = None, broker: Broker = None) -> None:
    """Validate the configuration, the connection and the topics. It changes nothing."""
    import asyncio
    import logging

    from offkilter.agents.kafka.topics import administer, check_counts, count_partitions, needed_topics
    from offkilter.app.settings import load_settings
    from offkilter.models.errors import OffkilterError

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    settings = load_settings(config, broker=broker)
    print("The configuration is valid.")
    names = [topic.name for topic in needed_topics(settings)]

    async def count() -> dict[str, int]:
        async with administer(settings) as admin:
            return await count_partitions(admin, names)

    counts = asyncio.run(count())
    print(f"Kafka answers at {settings.broker}.")
    check_counts(settings, counts)
    if missing := ", ".join(name for name in names if name not in counts):
        if not settings.topics.create:
            raise OffkilterError(f"these topics do not exist or may not be described: {missing}")
        print(f"A worker will make these topics: {missing}.")
