"""Writes the manual's reference pages from the configuration's schema and the commands' options.

The descriptions are the docstrings of the settings' fields, and the options' help.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from offkilter.app.cli.main import cli
from offkilter.app.files.settings import FileOptions
from offkilter.app.json_schemas import DURATION_PATTERN, schema_of
from offkilter.models.scorers import scorer_names

FOLDER = Path(__file__).parent
Schema = dict[str, Any]

# Each page of keys: the start of the keys that it holds, its title, and the guide that explains them.
PAGES = {
    "scorers.md": (("rules.scorers",), "Options of scorers", "[Scorers](../models.md)"),
    "formats.md": (("sources.format",), "Options of formats", "[Message formats](../formats.md)"),
    "alerts.md": (("alerts", "bolt"), "Keys of alerts", "[Alerts](../alerts.md)"),
    "configuration.md": (("",), "Configuration keys", "[Configuration](../configuration.md)"),
}
NOTICE = "<!-- Written by `make generated`. Change the descriptions in the source, not here. -->"
MOST_USED = ("sources", "rules", "forecasts")  # their sections come first
TAGS = ("name", "type", "mechanism")  # the keys that choose a format, a channel or a login
WORDS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "boolean"}


@dataclass
class Section:
    """One mapping of the configuration."""

    keys: list[str]
    """The keys that take it, as dotted paths. The first places it."""
    schema: Schema
    variant: str = ""
    """The name of the scorer, format, channel or login, where the key takes one of several."""

    @property
    def page(self) -> str:
        return next(page for page, (starts, *_) in PAGES.items() if self.keys[0].startswith(starts))

    @property
    def title(self) -> str:
        if self.page in ("scorers.md", "formats.md") and self.variant:
            return self.variant
        return f"{self.keys[0]}: {self.variant}" if self.variant else self.keys[0] or "Top level"

    def link(self, source: str) -> str:
        anchor = re.sub(r"[^\w -]", "", self.title.lower()).replace(" ", "-")
        return f"{'' if self.page == source else self.page}#{anchor}"


def _choices(schema: Schema) -> Iterator[Schema]:
    """The forms that a value may take, with nested unions flattened and null left out."""
    if union := schema.get("anyOf") or schema.get("oneOf"):
        for choice in union:
            yield from _choices(choice)
    elif schema.get("type") != "null":
        yield schema


def _inner(schema: Schema) -> Schema:
    """The schema of a list's items or of a mapping's values."""
    inner = schema.get("items") or schema.get("prefixItems", [{}])[0] or schema.get("additionalProperties")
    return inner if isinstance(inner, dict) else {}


def _referred(schema: Schema) -> Iterator[str]:
    for choice in _choices(schema):
        if "$ref" in choice:
            yield choice["$ref"].rpartition("/")[2]
        elif inner := _inner(choice):
            yield from _referred(inner)


def _tag(schema: Schema) -> list[str]:
    tags = [schema["properties"].get(key, {}) for key in TAGS]
    return [value for tag in tags for value in tag.get("enum", [tag["const"]] if "const" in tag else [])]


def sections() -> dict[str, Section]:
    """Every mapping that a user may write, by its name in the schema."""
    definitions = schema_of("config")["$defs"]
    found: dict[str, Section] = {}

    def visit(name: str, key: str, variant: str = "") -> None:
        schema = definitions[name]
        if name == "Scorers":
            for scorer in sorted(scorer_names()):
                visit(next(_referred(schema["properties"][scorer])), key, scorer)
        elif name in found:
            found[name].keys.append(key)
        elif name != "SecretFile" and schema.get("additionalProperties") is False:
            found[name] = Section([key], schema, variant or ", ".join(_tag(schema)))
            for child in sorted(schema["properties"], key=lambda child: child not in MOST_USED):
                for each in _referred(schema["properties"][child]):
                    visit(each, f"{key}.{child}".lstrip("."))

    visit("Settings", "")
    return found


def _takes(schema: Schema, found: dict[str, Section], page: str) -> str:
    """What a key takes, in words."""
    names = list(_referred(schema))
    if "SecretFile" in names:
        return "[secret](../security.md#secrets)"
    if "Scorers" in names:
        return "[scorers](scorers.md)"
    if len(names) > 1 and all(name in found and found[name].page == "formats.md" for name in names[:2]):
        return "[format](formats.md)"
    words = []
    for choice in _choices(schema):
        if "$ref" in choice:
            if section := found.get(next(_referred(choice))):
                words.append(f"[{section.variant or 'keys'}]({section.link(page)})")
        elif "enum" in choice or "const" in choice:
            words += [f"`{_written(each, {}, found)}`" for each in choice.get("enum") or [choice["const"]]]
        elif choice.get("pattern") == DURATION_PATTERN:
            words.append("duration")
        elif choice.get("type") in ("array", "object"):
            inner = _takes(_inner(choice), found, page) or "anything"
            inner = f"({inner})" if " or " in inner else inner
            words.append(f"{'list' if choice['type'] == 'array' else 'map'} of {inner}")
        elif kind := choice.get("type"):
            formats = {"path": "path", "date": "date", "date-time": "time"}
            words.append(formats.get(choice.get("format", ""), WORDS.get(str(kind), "text")))
    return " or ".join(dict.fromkeys(words))


def _duration(seconds: float) -> str:
    units = {"d": 86400, "h": 3600, "m": 60}
    whole = (f"{seconds // size:g}{unit}" for unit, size in units.items() if seconds and not seconds % size)
    return next(whole, f"{seconds:g}s")


def _written(value: Any, schema: Schema, found: dict[str, Section]) -> str:
    """A default as it would be written in YAML."""
    choices = list(_choices(schema))
    if isinstance(value, dict):
        keys = next((found[name].schema["properties"] for name in _referred(schema) if name in found), {})
        inner = _inner(choices[-1]) if choices else {}
        pairs = (f"{key}: {_written(each, keys.get(key, inner), found)}" for key, each in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_written(each, _inner(choices[0]), found) for each in value) + "]"
    if isinstance(value, float):
        is_duration = any(choice.get("pattern") == DURATION_PATTERN for choice in choices)
        return _duration(value) if is_duration else f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value)


def _line(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def _rows(section: Section, found: dict[str, Section]) -> Iterator[str]:
    for key, schema in section.schema["properties"].items():
        if key in TAGS and _tag(section.schema):
            continue
        default = schema.get("default")
        shown = "" if default in (None, "", [], {}) else f"`{_written(default, schema, found)}`"
        if key in section.schema.get("required", ()):
            shown = "required"
        takes = _takes(schema, found, section.page)
        yield f"| `{key}` | {takes} | {shown} | {_line(schema.get('description', ''))} |"


def _table(header: str, rows: list[str]) -> str:
    return "\n".join([header, "|---" * (header.count("|") - 1) + "|", *rows]) if rows else ""


def _keys_page(page: str, found: dict[str, Section]) -> str:
    _, title, guide = PAGES[page]
    blocks = [NOTICE, f"# {title}", f"{guide} has examples. A duration is seconds, or text such as `90s`."]
    for section in (each for each in found.values() if each.page == page):
        summary = _line(section.schema.get("description", "").split("\n\n")[0])
        others = [f"`{key}`" for key in dict.fromkeys(section.keys) if key != section.keys[0]]
        if others and not section.variant:
            summary += f" The same keys go under {' and '.join(others)}."
        table = _table("| Key | Takes | Default | Meaning |", list(_rows(section, found)))
        blocks += [f"## {section.title}", summary, table]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _commands_page() -> str:
    commands: dict[str, Any] = typer.main.get_command(cli).commands  # type: ignore[attr-defined]
    intro = "`offkilter COMMAND --help` prints the same. Bad usage or input ends with a status other than 0."
    blocks = [NOTICE, "# Commands", intro]
    for name, command in sorted(commands.items()):
        blocks += [f"## {name}", *map(_line, command.help.split("\n\n"))]
        names = {parameter.name for parameter in command.params}
        file_options = FileOptions.model_fields.keys() if "time_column" in names else ()
        rows = []
        for parameter in command.params:
            if parameter.name not in file_options:
                written = f"{parameter.opts[0]} " if parameter.opts[0].startswith("-") else ""
                if not getattr(parameter, "is_flag", False):
                    written += parameter.metavar or parameter.name.strip("_").upper()
                default = f"`{parameter.default}`" if parameter.default not in (None, False, "", ()) else ""
                rows.append(f"| `{_line(written)}` | {default} | {_line(parameter.help or '')} |")
        blocks.append(_table("| Option | Default | Meaning |", rows))
        if file_options:
            blocks.append("It also takes each [key of `files`](configuration.md#files), as in `--sheet`.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def render() -> dict[Path, str]:
    found = sections()
    pages = {FOLDER / page: _keys_page(page, found) for page in PAGES}
    return pages | {FOLDER / "commands.md": _commands_page()}


if __name__ == "__main__":
    for path, text in render().items():
        path.write_text(text, "utf-8")
