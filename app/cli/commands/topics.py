from typing import Annotated

import typer

from offkilter.app.cli.arguments import Config, Roles


def topics(
    config: Config = None,
    roles: Roles = "ingest,score,alert",
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """List what the cluster must provide: topics, consumer groups and rights."""
    from offkilter.agents.kafka.acls import needed_rights
    from offkilter.agents.kafka.topics import needed_topics, parse_roles
    from offkilter.agents.schemas.records import to_json
    from offkilter.app.settings import load_settings

    settings, chosen = load_settings(config), parse_roles(roles)
    wanted = needed_topics(settings, chosen)
    rights = needed_rights(settings, wanted, chosen)
    create = ["Create"] * settings.topics.create

    def granted(resource: str, name: str) -> list[str]:
        return [right.operation for right in rights if (right.resource, right.name) == (resource, name)]

    rows: list[tuple[str, str, list[str], dict[str, object]]] = [
        (
            "topic",
            each.name,
            granted("topic", each.name) + create,
            {"partitions": each.partitions, **each.config},
        )
        for each in wanted
    ]
    if "ingest" in chosen:
        rows += [("pattern", each.pattern, ["Read"], {}) for each in settings.sources if each.pattern]
    rows += [("group", name, granted("group", name), {}) for name in map(settings.group, chosen)]
    width = max(len(name) for _, name, _, _ in rows)
    for resource, name, operations, options in rows:
        if json:
            print(
                to_json(
                    {"resource": resource, "name": name, "rights": operations, "settings": options}
                ).decode()
            )
        else:
            listed = " ".join(f"{key}={value}" for key, value in options.items())
            print(f"{resource:7} {name:{width}}  {','.join(operations):17}  {listed}".rstrip())
