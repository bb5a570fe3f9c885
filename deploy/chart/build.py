"""The chart's files that follow from the settings' types. `python -m deploy.chart.build` writes them."""

import json
from pathlib import Path
from typing import Any

import yaml

from offkilter.agents.alerts.settings import BUILT_IN_CHANNELS
from offkilter.agents.formats.choice import FORMATS
from offkilter.agents.kafka.credentials import OAuth, Password
from offkilter.app.json_schemas import IMPORT_PATH, schema_of
from offkilter.app.worker.reload import RELOADED_KEYS

CHART = Path(__file__).parents[2] / "helm"
OWN_VALUES = Path(__file__).with_name("values.schema.json")
"""The schema of the values apart from `config`, which is written by hand."""
NOTICE = "Written by `make generated`. Do not edit."

# Helm would hold a `format` to RFC 3339 and refuse local times. The rest check nothing.
_DROPPED = {"format", "title", "description", "default"}
_BY_NAME = {"properties", "patternProperties", "$defs"}
_LITERAL = {"const", "enum"}


def _for_helm(schema: Any) -> Any:
    """In draft 7, which every Helm reads."""
    if isinstance(schema, list):
        return [_for_helm(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("pattern") == IMPORT_PATH:  # the user's image may have a plugin of any name
        return {"type": "string", "not": {"enum": list(FORMATS)}}
    if "discriminator" in schema:
        return _for_helm(_by_tag(schema["discriminator"]["propertyName"], schema["discriminator"]["mapping"]))
    converted = {}
    for keyword, value in schema.items():
        if keyword == "$ref":
            converted[keyword] = value.replace("#/$defs/", "#/definitions/")
        elif keyword in _BY_NAME:
            converted[keyword] = {name: _for_helm(each) for name, each in value.items()}
        elif keyword not in _DROPPED:
            converted[keyword] = value if keyword in _LITERAL else _for_helm(value)
    return converted


def _by_tag(tag: str, references: dict[str, str]) -> dict[str, Any]:
    """A union whose errors are about the member that `tag` names, and not about every member."""
    cases = [
        {"if": {"properties": {tag: {"const": name}}, "required": [tag]}, "then": {"$ref": reference}}
        for name, reference in references.items()
    ]
    known = {tag: {"enum": list(references)}}
    return {"type": "object", "properties": known, "required": [tag], "allOf": cases}


def values_schema() -> dict[str, Any]:
    schema: dict[str, Any] = json.loads(OWN_VALUES.read_text())
    values, definitions = schema["properties"], schema["definitions"]
    # Draft 7 cannot extend an object that refuses unknown keys, so each workload gets a copy of the pod's.
    pod = definitions.pop("pod")["properties"]
    for workload in definitions["workers"], values["training"], values["backup"]:
        workload["properties"] |= pod
    definitions |= _for_helm(schema_of("config"))["$defs"]
    definitions["Scorers"]["additionalProperties"] = definitions["Scorers"].pop("patternProperties")[
        IMPORT_PATH
    ]
    # A pod's variables may hold any option of a channel or of the login to Kafka, such as the user's name.
    for section in *BUILT_IN_CHANNELS.values(), Password, OAuth:
        definitions[section.__name__].pop("required", None)
    return {"$comment": NOTICE, **schema}


def render() -> dict[Path, str]:
    reloaded = f"# The keys that a worker reloads. {NOTICE}\n{yaml.safe_dump(list(RELOADED_KEYS))}"
    return {
        CHART / "values.schema.json": json.dumps(values_schema(), indent=1) + "\n",
        CHART / "files/reloaded-keys.yaml": reloaded,
    }


if __name__ == "__main__":
    for path, text in render().items():
        path.write_text(text)
