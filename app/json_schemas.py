"""The JSON Schemas of the configuration and the records, for `offkilter schema` and the reference pages.

They are made from the types that read and write them, which for records are in `agents/schemas/`.
"""

from contextlib import suppress
from datetime import timedelta
from typing import Any

import msgspec
from pydantic import create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from offkilter.agents.alerts.notification_log import Alert
from offkilter.agents.formats.native import Body
from offkilter.agents.schemas.controls import Control
from offkilter.agents.schemas.records import Anomaly, Forecast
from offkilter.agents.schemas.rejected import Rejected
from offkilter.agents.schemas.situations import Situation
from offkilter.app.settings import Settings
from offkilter.models.options import Options
from offkilter.models.plugins import installed_plugins
from offkilter.models.scorers import scorer_names, scorer_type

DURATION_PATTERN = r"^(\d+(\.\d+)?|(\d+(\.\d+)? *(ms|s|m|h|d|w) *)+)$"
IMPORT_PATH = r"^[\w.]+:[\w.]+$"

RECORDS: dict[str, Any] = {
    "reading": Body,
    "anomaly": Anomaly,
    "forecast": Forecast,
    "rejected": Rejected,
    "alert": Alert,
    "situation": Situation,
    "control": Control,
}


class _AsWritten(GenerateJsonSchema):
    """Describes what a person may write in YAML, not how Pydantic would write it back."""

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "number"], "pattern": DURATION_PATTERN, "minimum": 0}

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().str_schema(schema)
        return described if "pattern" in described else {**described, "type": ["string", "number"]}

    def encode_default(self, default: Any) -> Any:
        if isinstance(default, timedelta):
            return default.total_seconds()
        if isinstance(default, dict):
            return {key: self.encode_default(value) for key, value in default.items()}
        if isinstance(default, list | tuple):
            return [self.encode_default(each) for each in default]
        if isinstance(default, Options):
            return self.encode_default(default.model_dump(exclude_unset=True))
        return super().encode_default(default)


def schema_of(name: str) -> dict[str, Any]:
    """`config`, or one of `RECORDS`."""
    schema = _configuration() if name == "config" else msgspec.json.schema(RECORDS[name])
    return {"$schema": _AsWritten.schema_dialect, **schema}


def _configuration() -> dict[str, Any]:
    """Scorers are found at run time, so the settings' own schema knows neither their names nor options."""
    fields: dict[str, Any] = {}
    for scorer in sorted({*scorer_names(), *installed_plugins("scorer")}):
        with suppress(ValueError):  # a broken plugin is reported when a configuration names it
            fields[scorer] = scorer_type(scorer) | None, None
    scorers = create_model("Scorers", __base__=Options, **fields)
    models: Any = [(Settings, "validation"), (scorers, "validation")]
    references, schema = models_json_schema(models, schema_generator=_AsWritten)
    name = {"anyOf": [{"enum": list(fields)}, {"type": "string", "pattern": IMPORT_PATH}]}
    schema["$defs"]["Scorers"]["patternProperties"] = {IMPORT_PATH: {"type": ["object", "null"]}}
    forms = [name, {"type": "array", "items": name}, references[models[1]], {"type": "null"}]
    schema["$defs"]["Rule"]["properties"]["scorers"]["anyOf"] = forms
    for section in schema["$defs"].values():
        for key in list(section.get("required", ())):
            if "SecretFile" in str(section["properties"][key]):  # a secret usually comes from a variable
                section["required"].remove(key)
    return {**references[models[0]], **schema}
