"""What `evaluate` reports about each candidate, as records and as tables."""

import shlex
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from offkilter.app.cli.printing import Table, counted
from offkilter.app.evaluation.accuracy import Accuracy, ByEvent, ByRow, LabelledRows
from offkilter.app.evaluation.candidates import WHOLE, Candidate
from offkilter.app.evaluation.comparison import Detections
from offkilter.models.human_readable import number, span
from offkilter.models.options import SECOND

SCORES = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5, 2.0, 3.0)
SIGMAS = (1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 5.0, 6.0)


class SweepPoint(msgspec.Struct):
    """The alarms and the accuracy at one threshold of the sweep."""

    score: float
    n_sigma: float | None
    """The `n_sigma` that would alarm at this score. None unless the rules give the scorer one."""
    rows_above: int
    alarms: int
    by_event: ByEvent | None
    by_row: ByRow | None


class CandidateResult(msgspec.Struct, kw_only=True):
    """One line of `evaluate --json`. The figures that need labels are None without them."""

    version: int = 1
    scorer: str
    rows: int
    scored_rows: int
    incidents: int
    by_event: ByEvent | None
    """Of the incidents that opened."""
    by_row: ByRow | None
    """Of the rows that score above 1."""
    by_row_in_incident: ByRow | None
    """Of the rows at which an incident is open."""
    mae: float | None
    mae_by_metric: dict[str, float]
    microseconds_per_reading: float
    sweep: list[SweepPoint]


def result(
    candidate: Candidate, detections: Detections, timeline: LabelledRows, labelled: bool, tolerance: int
) -> CandidateResult:
    scores = np.concatenate(detections.scores)
    opened, alarmed = np.concatenate(detections.opened), np.concatenate(detections.alarmed)
    given, sweep = candidate.n_sigma, []
    for score, n_sigma in (
        [(each / given, each) for each in SIGMAS] if given else [(each, None) for each in SCORES]
    ):
        alarms = timeline.alarms(scores, score)
        by_event = timeline.by_event(alarms, tolerance) if labelled else None
        by_row = timeline.by_row(scores > score) if labelled else None
        counts = int(timeline.counted[scores > score].sum()), int(timeline.counted[alarms].sum())
        sweep.append(SweepPoint(score, n_sigma, *counts, by_event, by_row))
    total, count = sum(candidate.errors.values(), np.zeros(2)).tolist()
    return CandidateResult(
        scorer=candidate.name,
        rows=int(timeline.counted.sum()),
        scored_rows=int((timeline.counted & ~np.isnan(scores)).sum()),
        incidents=int((timeline.counted & opened).sum()),
        by_event=timeline.by_event(np.flatnonzero(opened), tolerance) if labelled else None,
        by_row=timeline.by_row(scores > 1) if labelled else None,
        by_row_in_incident=timeline.by_row(alarmed) if labelled else None,
        mae=total / count if count else None,
        mae_by_metric={metric: float(sums[0] / sums[1]) for metric, sums in sorted(candidate.errors.items())},
        microseconds_per_reading=round(candidate.seconds * SECOND / candidate.readings, 3),
        sweep=sweep,
    )


def ranked(results: Sequence[CandidateResult]) -> list[CandidateResult]:
    """Best first: by F1 of events and then of rows, or without labels by prediction error."""

    def badness(each: CandidateResult) -> tuple[float, ...]:
        f1s = (-(figures.f1 or 0) if figures else 0 for figures in (each.by_event, each.by_row))
        return *f1s, np.inf if each.mae is None else each.mae

    return sorted(results, key=badness)


def remarks(
    results: Sequence[CandidateResult], scorers: Sequence[str], device: str, skip: int, tolerance: int
) -> list[str]:
    """What a report says of the ranking, of whose incidents it shows, and of the command's options."""
    first, lines = results[0], []
    if len(results) > 1:
        places = (
            f"{place}. {each.scorer} ({_share(each.by_event.f1) if each.by_event else _error(each)})"
            for place, each in enumerate(ranked(results), 1)
        )
        measure = "F1 of events" if first.by_event else "prediction error, as there are no labels"
        lines.append(f"Ranked by {measure}: {', '.join(places)}.")
    whose = f"{WHOLE}, the whole configuration" if first.scorer == WHOLE else f"{first.scorer} alone"
    found = f"{counted(first.incidents, 'incident')} in {counted(first.rows, 'row')}"
    lines.append(f"The incidents and charts are those of {whose}: {found}.")
    options = [f"--scorer {name}" for name in scorers]
    options += [f"--device {shlex.quote(device)}"] * (device != "*") + [f"--skip {skip}"] * (skip > 0)
    narrowed = f"Narrowed by {' '.join(options)}." if options else "Every scorer, device and row is counted."
    near = f" An alarm may be {counted(tolerance, 'row')} from its event (--tolerance {tolerance})."
    return [*lines, narrowed + near * bool(first.by_event)]


def summaries(results: Sequence[CandidateResult]) -> Iterator[Table]:
    """Each table has the best scorer first."""
    results = ranked(results)
    if events := [(each.scorer, each.by_event) for each in results if each.by_event]:
        yield Table(
            "By event: incidents against runs of labelled rows",
            ("Scorer", *_ACCURACY, "Found", "Missed", "False", "Repeats", "Delay"),
            [
                (name, *_accuracy(e), *_counts(e.found, e.missed, e.false, e.repeats), _delay(e))
                for name, e in events
            ],
        )
        yield Table(
            "By row: scores above 1 against labels, with no point adjustment",
            ("Scorer", *_ACCURACY, "TP", "FP", "FN", "TN", "F1 of open incidents"),
            [
                (
                    each.scorer,
                    *_accuracy(row),
                    *_counts(
                        row.true_positives, row.false_positives, row.false_negatives, row.true_negatives
                    ),
                    _share(held.f1),
                )
                for each in results
                if (row := each.by_row) and (held := each.by_row_in_incident)
            ],
        )
    yield Table(
        "One-step prediction error, and the engine's CPU time",
        ("Scorer", "Rows scored", "Incidents", "MAE", "µs a reading"),
        [
            (
                each.scorer,
                *_counts(each.scored_rows, each.incidents),
                _error(each),
                f"{each.microseconds_per_reading:.2f}",
            )
            for each in results
        ],
    )


def sweep(of: CandidateResult) -> Table:
    columns = ("n_sigma" if of.sweep[0].n_sigma else "Score", "Rows above", "Alarms")
    labelled = ("Event precision", "Event recall", "Event F1", "Row F1") if of.by_event else ()
    rows = [
        (
            f"{each.n_sigma or each.score:g}",
            *_counts(each.rows_above, each.alarms),
            *((*_accuracy(each.by_event), _share(each.by_row.f1)) if each.by_event and each.by_row else ()),
        )
        for each in of.sweep
    ]
    return Table(f"Alarms against threshold: {of.scorer}", (*columns, *labelled), rows)


_ACCURACY = ("Precision", "Recall", "F1")


def _accuracy(figures: Accuracy) -> list[str]:
    return [_share(each) for each in (figures.precision, figures.recall, figures.f1)]


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _error(result: CandidateResult) -> str:
    return "-" if result.mae is None else number(result.mae)


def _counts(*counts: int) -> list[str]:
    return [f"{count:,}" for count in counts]


def _delay(events: ByEvent) -> str:
    return "-" if events.delay_seconds is None else span(events.delay_seconds * SECOND)
