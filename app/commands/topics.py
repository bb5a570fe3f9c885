from offkilter.app.arguments import Config
from offkilter.app.commands.worker import Roles


def topics(config: Config = None, roles: Roles = "ingest,score,alert") -> None:
    """Print every topic, group and access right that a configuration needs."""
    from offkilter.agents.kafka.topics import needed_topics, parse_roles
    from offkilter.app.settings import load_settings

    settings, chosen = load_settings(config), set(parse_roles(roles))
    for topic in needed_topics(settings, chosen):
        rights = [
            right for right, who in (("Read", topic.readers), ("Write", topic.writers)) if chosen & {*who}
        ]
        options = " ".join(f"{key}={value}" for key, value in topic.config.items())
        print(f"topic  {topic.name}  {','.join(rights)}  partitions={topic.partitions} {options}".rstrip())
    for role in sorted(chosen):
        print(f"group  {settings.group(role)}  Read")
