"""The base class of formats whose series are identified by tags. Different tags never give the same name."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from offkilter.agents.formats.limits import MAX_LABELS, MAX_NAME_BYTES
from offkilter.agents.formats.parser import Parser
from offkilter.agents.schemas.labels import TYPE_LABEL
from offkilter.agents.schemas.metric_types import MetricType
from offkilter.agents.schemas.readings import Series
from offkilter.models.options import OneOrMany

_CACHE_BYTES = 1 << 26  # for each source; a usual entry takes about 1 KB
_OBJECT_BYTES = 60  # what Python needs for a string or a tuple, besides its contents

_is_quantile = re.compile(r"[01](\.[0-9]+)?").fullmatch

_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\,="})
_PATH_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\/"})


class _SeriesCache(dict[tuple[str | None, ...], tuple[Series, ...]]):
    """The series for each combination of measurement, fields and tags. It is emptied when it is full."""

    size = 0

    def remember(self, key: tuple[str | None, ...], series: tuple[Series, ...]) -> None:
        texts = [*filter(None, key), *(metric for _, metric, _ in series), series[0][0] if series else ""]
        size = sum(map(len, texts)) + _OBJECT_BYTES * (len(texts) + len(key) + len(series))
        if self.size + size > _CACHE_BYTES:
            self.clear()
            self.size = 0
        self[key] = series
        self.size += size


class Tagged(Parser):
    """A format with tags. A subclass's `parse` calls `series` to turn them into device, metric and labels."""

    device_tags: OneOrMany[str] = ()
    """The tags whose values name the device. The others then go into the metric's name, in braces."""
    drop_tags: OneOrMany[str] = ()
    """Tags to leave out, such as one that changes at every restart."""

    @cached_property
    def _cache(self) -> _SeriesCache:
        return _SeriesCache()

    def series(
        self,
        tags: Mapping[str, str],
        name: str,
        fields: Iterable[str] = ("",),
        metric_type: MetricType | None = None,
    ) -> tuple[Series, ...]:
        """A series for each field of the measurement `name`. With no fields, the one series of that name.

        Raises `ValueError` if the names would be past the limits.
        """
        cache, key = self._cache, (metric_type, name, *fields, None, *tags, *tags.values())
        if (series := cache.get(key)) is None:
            series = self._name_series(tags, name, fields, metric_type)
            cache.remember(key, series)
        return series

    def _name_series(
        self, tags: Mapping[str, str], name: str, fields: Iterable[str], metric_type: MetricType | None
    ) -> tuple[Series, ...]:
        if _is_quantile(tags.get("quantile", "")):  # how Prometheus marks the quantiles of a summary
            metric_type = MetricType.QUANTILE
        if self.drop_tags or "" in tags.values():
            tags = {tag: value for tag, value in tags.items() if value and tag not in self.drop_tags}
        labels = tuple(sorted(tags.items()))
        suffix = ""
        if self.device_tags and all(tag in tags for tag in self.device_tags):
            device = join_names([tags[tag] for tag in self.device_tags])
            if others := tuple(label for label in labels if label[0] not in self.device_tags):
                suffix = f"{{{join_tags(others)}}}"
        else:
            device = join_tags(labels) or name
        if metric_type:
            labels = tuple(sorted({**tags, TYPE_LABEL: metric_type.value}.items()))
        if len(labels) > MAX_LABELS or max(len(device), len(name) + len(suffix)) > MAX_NAME_BYTES:
            longest = max(tags, key=lambda tag: len(tags[tag]), default="")
            raise ValueError(
                f"its names are past the limit of {MAX_LABELS} tags or {MAX_NAME_BYTES} bytes;"
                f" `drop_tags` leaves tags out, and the longest is {longest[:40]!r}"
            )
        metrics = [f"{name}.{field}" if name and field else name or field for field in fields]
        return tuple([(device, metric + suffix, labels) for metric in metrics])


def join_names(parts: list[str]) -> str:
    """`north/pump-7`. A slash in one of several parts is escaped."""
    return parts[0] if len(parts) == 1 else "/".join([part.translate(_PATH_ESCAPES) for part in parts])


def join_tags(labels: tuple[tuple[str, str], ...]) -> str:
    """`host=gw-1,room=lab`. A comma or an equals sign in a tag is escaped."""
    text = ",".join(map("=".join, labels))
    if text.count("=") == len(labels) == text.count(",") + 1 and "\\" not in text:
        return text
    return ",".join([f"{tag.translate(_ESCAPES)}={value.translate(_ESCAPES)}" for tag, value in labels])
