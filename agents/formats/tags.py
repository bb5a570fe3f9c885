"""How tags name a series. Two series whose tags differ never get the same name."""

from collections.abc import Iterable, Mapping

from offkilter.agents.formats.base import Names
from offkilter.agents.formats.limits import MAX_LABELS, MAX_NAME_LENGTH
from offkilter.agents.formats.parser import Parser
from offkilter.agents.readings import Series

_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\,="})
_PATH_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\/"})


class Tagged(Parser):
    device_tags: Names = ()
    """The tags whose values name the device. The others then go into the metric's name, in braces."""
    drop_tags: Names = ()
    """Tags to leave out, such as one that changes at every restart."""

    def series(self, tags: Mapping[str, str], name: str, fields: Iterable[str] | None = None) -> list[Series]:
        """That of the metric `name`, or one for each of its fields."""
        if self.drop_tags or "" in tags.values():
            tags = {tag: value for tag, value in tags.items() if value and tag not in self.drop_tags}
        labels = tuple(sorted(tags.items()))
        rest = ""
        if self.device_tags and all(tag in tags for tag in self.device_tags):
            device = joined([tags[tag] for tag in self.device_tags])
            if others := tuple(label for label in labels if label[0] not in self.device_tags):
                rest = f"{{{_written(others)}}}"
        else:
            device = _written(labels) or name
        if (
            len(labels) > MAX_LABELS
            or len(device) > MAX_NAME_LENGTH
            or len(name) + len(rest) > MAX_NAME_LENGTH
        ):
            raise ValueError(
                f"its names are past the limit of {MAX_LABELS} tags or {MAX_NAME_LENGTH} characters;"
                " `drop_tags` leaves tags out"
            )
        if fields is None:
            return [(device, name + rest, labels)]
        return [(device, f"{name}.{field}{rest}" if name else field + rest, labels) for field in fields]


def joined(parts: list[str]) -> str:
    """`north/pump-7`"""
    return parts[0] if len(parts) == 1 else "/".join([part.translate(_PATH_ESCAPES) for part in parts])


def _written(labels: tuple[tuple[str, str], ...]) -> str:
    """`host=gw-1,room=lab`"""
    text = ",".join(map("=".join, labels))
    if text.count("=") == len(labels) == text.count(",") + 1 and "\\" not in text:
        return text
    return ",".join([f"{tag.translate(_ESCAPES)}={value.translate(_ESCAPES)}" for tag, value in labels])
