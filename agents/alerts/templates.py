"""The message templates: notifications in words, in full or short enough for one SMS."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from offkilter.agents.alerts.notification import Notice, Notification
from offkilter.agents.alerts.sms_alphabet import fits_one_segment, simplify
from offkilter.agents.schemas.records import Anomaly
from offkilter.models.human_readable import number

_LONGEST_NAME = 60
_LONGEST_SUMMARY = 200
_MOST_NAMED = 4
"""Incidents in a message about several: more would never fit a segment."""


def one_line(text: str, longest: int) -> str:
    """One line of bounded length. Names come from outside, and must not forge a second message."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else " " for each in text)
    line = " ".join(text.split())
    half = (longest - 2) // 2
    return line if len(line) <= longest else f"{line[:half]}..{line[-half:]}"


def _numbers(*values: float) -> list[str]:
    """With enough digits to tell them apart."""
    gap = min((high - low for low, high in pairwise(sorted(set(values)))), default=math.inf)
    return [number(value, gap) for value in values]


def _clock(moment: datetime, now: datetime) -> str:
    local = moment.astimezone(now.tzinfo)
    return f"{local:%H:%M}" if local.date() == now.date() else f"{local.day} {local:%b %H:%M}"


def _series_name(anomaly: Anomaly) -> str:
    names = (anomaly.device, anomaly.metric, anomaly.transform)
    return " ".join(one_line(name, _LONGEST_NAME) for name in names if name)


def _what_happened(anomaly: Anomaly, now: datetime) -> str:
    value, lower, upper = anomaly.value, anomaly.lower, anomaly.upper
    if anomaly.late:  # its summary says so, and is in the past tense
        return one_line(anomaly.summary, _LONGEST_SUMMARY)
    if value is not None and anomaly.limit is not None and anomaly.eta:
        shown, limit = _numbers(value, anomaly.limit)
        return f"{_series_name(anomaly)} is {shown}, may cross {limit} at {_clock(anomaly.eta, now)}"
    if value is not None and lower is not None and upper is not None:
        if not lower <= value <= upper:
            return "{} is {}, expected {} to {}".format(_series_name(anomaly), *_numbers(value, lower, upper))
    elif value is not None and upper is not None and value > upper:
        return "{} is {}, above {}".format(_series_name(anomaly), *_numbers(value, upper))
    elif value is not None and lower is not None and value < lower:
        return "{} is {}, below {}".format(_series_name(anomaly), *_numbers(value, lower))
    return one_line(anomaly.summary, _LONGEST_SUMMARY)


def _incident_wordings(notice: Notice, now: datetime) -> Iterator[str]:
    """Wordings of one incident, the fullest first."""
    anomaly, closed = notice.anomaly, notice.closed
    kind = anomaly.kind.replace("_", " ")
    tag = f"#{one_line(anomaly.incident[:6], 6)}"
    since, zone = _clock(anomaly.since, now), anomaly.since.astimezone(now.tzinfo).tzname()
    span = f"{since} to {_clock(closed.time, now)} {zone}" if closed else f"since {since} {zone}"
    if notice.situation and notice.event == "resolved":
        merged = ", now part of a wider situation" if notice.situation.reason == "merged" else ""
        yield f"RESOLVED: {_what_happened(anomaly, now)}{merged}, {span} {tag}"
        return
    if closed and notice.event == "resolved":
        value = "" if closed.value is None else f" is {number(closed.value)}"
        reason = one_line(closed.reason or "closed", _LONGEST_NAME).replace("_", " ")
        start = f"RESOLVED {kind}: {_series_name(anomaly)}{value}, {reason}"
        if closed.peak is not None and closed.peak != closed.value:
            yield f"{start}, peak {number(closed.peak)}, {span} {tag}"
        yield f"{start}, {span} {tag}"
        return
    title = notice.title or anomaly.severity.upper() + ("" if notice.situation else f" {kind}")
    lead = "STILL " if notice.event == "reminder" else ""
    start = f"{lead}{title}: {_what_happened(anomaly, now)}, {span}"
    if closed and not notice.title:
        start += ", now over"
    elif point := notice.forecast:
        yield f"{start}, heading to {number(point.value)} by {_clock(point.time, now)} {tag}"
    yield f"{start} {tag}"


def _counts(notices: list[Notice], now: datetime) -> str:
    states = Counter(
        "resolved" if each.event == "resolved" else "already over" if each.closed else each.anomaly.severity
        for each in notices
    )
    devices = len({each.anomaly.device for each in notices})
    shared = set.intersection(*(set(each.anomaly.labels.items()) for each in notices))
    where = f" ({one_line('='.join(min(shared)), _LONGEST_NAME)})" if shared else ""
    since = min(each.anomaly.since for each in notices)
    return (
        f"{', '.join(f'{count} {state}' for state, count in states.items())}"
        f" on {devices} device{'s' * (devices != 1)}{where}"
        f" since {_clock(since, now)} {since.astimezone(now.tzinfo).tzname()}"
    )


def _situation_wordings(situations: list[Notice], notification: Notification) -> Iterator[str]:
    """The worst of all comes first, and then the situations, since each stands for many incidents."""
    now, worst = notification.time, notification.notices[0]
    others = [each for each in notification.notices[1:] if not each.situation]
    named = list({id(each): each for each in (worst, *situations, *others)}.values())
    lines = [list(_incident_wordings(each, now))[-1] for each in named[:_MOST_NAMED]]
    for count in range(len(lines), 0 if worst.situation else 1, -1):
        left = len(named) + len(notification.relayed_texts) - count
        yield "; ".join(lines[:count]) + (f"; +{left} more" if left else "")


def _group_wordings(notification: Notification) -> Iterator[str]:
    """Wordings of several incidents or relayed texts, each naming fewer than the one before."""
    notices, texts, now = notification.notices, notification.relayed_texts, notification.time
    head = "DIGEST " if notification.digest else ""
    if situations := [each for each in notices if each.situation]:
        yield from (head + each for each in _situation_wordings(situations, notification))
        return
    if notices:
        head += f"{'STILL ' * all(each.event == 'reminder' for each in notices)}{_counts(notices, now)}: "
    lines = [
        f"{_series_name(each.anomaly) if each.event == 'resolved' else _what_happened(each.anomaly, now)}"
        f" #{one_line(each.anomaly.incident[:6], 6)}"
        for each in notices[:_MOST_NAMED]
    ] + texts[:_MOST_NAMED]
    for named in range(min(len(lines), _MOST_NAMED), 0, -1):
        left = len(notices) + len(texts) - named
        yield f"{head}{'; '.join(lines[:named])}{f'; +{left} more' if left else ''}"


def describe(notice: Notice, now: datetime) -> str:
    """One incident in full, where length does not matter."""
    return next(_incident_wordings(notice, now))


def describe_all(notification: Notification, most: int) -> list[tuple[str, Notice | None]]:
    """A line for each of the worst `most` incidents and texts, with its incident, under a line of counts."""
    notices, texts, now = notification.notices, notification.relayed_texts, notification.time
    lines: list[tuple[str, Notice | None]] = [(describe(each, now), each) for each in notices[:most]]
    lines += [(text, None) for text in texts[: most - len(lines)]]
    if left := len(notices) + len(texts) - len(lines):
        lines.append((f"+{left} more", None))
    if len(notices) > 1 and not any(each.situation for each in notices):
        lines.insert(0, ("DIGEST " * notification.digest + _counts(notices, now), None))
    return lines


def facts(notice: Notice) -> dict[str, str | float]:
    """An incident's figures by name, for services that show them beside its words."""
    names = ("kind", "direction", "value", "peak", "expected", "lower", "upper", "score")
    known = {name: value for name in names if (value := getattr(notice.anomaly, name)) is not None}
    if situation := notice.situation:
        known |= {"devices": situation.devices, "population": situation.population}
    return known


def render(notification: Notification) -> str:
    """The fullest wording that fits one segment, or else the shortest."""
    notices = notification.notices
    alone = len(notices) == 1 and not notification.relayed_texts
    link = notices[0].link if notices else None
    for wording in (
        _incident_wordings(notices[0], notification.time) if alone else _group_wordings(notification)
    ):
        text = simplify(f"{wording} {link}" if link else wording)
        if fits_one_segment(text):
            break
    return text
