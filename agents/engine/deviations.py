"""Incident records for the turns of episodes: spikes, dips, shifts and frozen values."""

from typing import Any

from offkilter.agents.engine.episodes import LASTING, NEW_NORMAL, RECOVERED, SHIFTED, STUCK
from offkilter.agents.engine.incidents import Incidents
from offkilter.agents.engine.panel import Judgement, Panel
from offkilter.agents.engine.phrases import finite, number
from offkilter.agents.engine.roster import Roster
from offkilter.models.kernel import Records

TRACK = "value"


def report_turns(
    roster: Roster,
    incidents: Incidents,
    panel: Panel,
    steps: Records,
    traces: Records,
    judgement: Judgement,
    turns: Records,
) -> None:
    names = list(panel.scorers)
    for what, at, since, direction, critical, anchor, old_reach in turns.tolist():
        step, trace = steps[at], traces[at]
        series = roster.as_of(int(trace["series"]), int(trace["position"]))
        time, value = int(step["time"]), float(step["value"])
        expected, reach, score, lead, _ = judgement.verdicts[at].item()
        scores = dict(zip(names, judgement.scores[:, at].tolist(), strict=True))
        last = incidents.current(series, TRACK)
        if what == STUCK or (what == LASTING and trace["stuck"]):
            kind = "stuck"
        elif what == SHIFTED and not (last and last.kind == "drift"):
            kind = "shift"
        elif what in (SHIFTED, LASTING) and last:
            kind = last.kind
        else:
            kind = panel.scorers[names[lead]].kinds[direction < 0] if lead >= 0 else "pattern"
        if (
            what in (SHIFTED, LASTING) and not score > 1
        ):  # the models have moved on; people compare with before
            expected, reach = anchor, old_reach

        fields: dict[str, Any] = {
            "value": value,
            "expected": finite(expected) if finite(reach) else None,
            "lower": finite(expected - reach),
            "upper": finite(expected + reach),
            "score": finite(score),
            "scorers": {name: each for name, each in scores.items() if finite(each) is not None},
            "transform": "rate" if trace["counter"] else None,
        }
        name, unit = f"{series[0]} {series[1]}", "/s" if trace["counter"] else ""
        shown = number(value, reach) + unit
        if what == RECOVERED:
            incidents.close(
                series, TRACK, time, "recovered", summary=f"{name} is back to normal at {shown}", **fields
            )
            continue
        if what == NEW_NORMAL:
            summary = f"{name} has settled at a new normal of {shown}, from {number(anchor, reach)}"
            incidents.close(series, TRACK, time, "new_normal", summary=summary, **fields)
            continue
        summary = f"{name} is {shown}"
        if kind == "stuck":
            summary = f"{name} is stuck at {number(value, float(step['floor']))}"
            fields |= {"expected": None, "lower": None, "upper": None, "score": None, "scorers": {}}
        elif abs(value - expected) > reach:
            summary += f", expected {number(expected - reach, reach)} to {number(expected + reach, reach)}"
        elif kind in ("drift", "shift"):
            summary += f", and has been {'higher' if direction > 0 else 'lower'} than usual for a while"
        else:
            summary += ", and is not moving as it usually does"
        incidents.report(
            series,
            TRACK,
            time,
            since,
            kind=kind,
            direction=None if kind == "stuck" else "up" if direction > 0 else "down",
            severity="critical" if critical else "warning",
            summary=summary,
            **fields,
        )
