import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from offkilter.app.cli.arguments import Broker, Config, Json, ReportFile, duration_of
from offkilter.app.files.arguments import FileArguments, OptionalFiles, reads_files
from offkilter.app.prometheus.query import Expressions, PrometheusQuery, Since, Step, Url, prometheus_query
from offkilter.models.errors import OffkilterError

if TYPE_CHECKING:
    from offkilter.app.replay import TopicHistory
    from offkilter.app.settings import Settings


@reads_files
def replay(
    files: OptionalFiles = None,
    topic: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Read this topic in place of files.")
    ] = None,
    prometheus: Url = None,
    query: Expressions = None,
    step: Step = None,
    since: Since = None,
    config: Config = None,
    broker: Broker = None,
    json: Json = False,
    notifications: Annotated[
        bool, typer.Option("--notifications", help="Print the alerts topic's records, as JSON lines.")
    ] = False,
    summary: Annotated[bool, typer.Option("--summary", help="Rank the noisiest series.")] = False,
    compare: Annotated[
        Path | None,
        typer.Option(
            metavar="OTHER.yaml", help="Show the incidents and messages that this adds and removes."
        ),
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Also write every reading's band and score.")
    ] = None,
    report: ReportFile = None,
    *,
    file_arguments: FileArguments,
) -> None:
    """Find the incidents in files, a topic or Prometheus, and who would have been told. Nothing is sent."""
    from offkilter.agents.engine.output import Output
    from offkilter.agents.schemas.readings import Readings
    from offkilter.app.cli.outputs import check_outputs
    from offkilter.app.cli.printing import print_records
    from offkilter.app.cli.summaries import ReplayTotals, print_incidents
    from offkilter.app.dry_run.changes import changes, print_changes
    from offkilter.app.dry_run.noisiest_series import noisiest, print_noisiest
    from offkilter.app.dry_run.notifications import Replayed, dry_run
    from offkilter.app.files.writing import replacing
    from offkilter.app.replay import play
    from offkilter.app.reports import report_for
    from offkilter.app.reports.scores import ScoreFile

    files, topics = files or [], topic or []
    queries = list(filter(None, [prometheus_query(prometheus, query, since, step)]))
    _check_sources(files, topics, queries, since, compare)
    settings = file_arguments.load_settings(config, broker=broker)
    other = file_arguments.load_settings(compare, broker=broker or settings.broker) if compare else None
    check_outputs([*files, *filter(None, [compare])], config, scores=scores, report=report)
    page = report_for(report, settings)
    runs_alerts = notifications or summary or compare is not None
    replayed, totals = Replayed(), ReplayTotals()

    def on_batch(readings: Readings, output: Output) -> None:
        totals.readings += output.scored
        if json and not runs_alerts:
            print_records(output.anomalies)
        if runs_alerts or not json:
            replayed.add(readings, output)
        if score_file and output.scores is not None:
            score_file.add(readings, output.scores)

    sources: list[Path | PrometheusQuery | TopicHistory] = [
        *files,
        *queries,
        *(_read_topic(settings, name, since) for name in topics),
    ]
    with ExitStack() as stack:
        score_file = ScoreFile(stack.enter_context(replacing(scores))) if scores else None
        for source in sources:
            engine = play(source, settings, on_batch, keep_scores=bool(scores), report=page)
            totals.add(engine.survey())
            replayed.series += engine.series
    if page and report:
        page.write(report)
    if not runs_alerts:
        if not json:
            print_incidents(replayed.anomalies, totals, settings.timezone)
        return

    run = dry_run(settings, replayed)
    if other:
        replayed = Replayed()
        for source in sources:
            replayed.series += play(source, other, replayed.add, warn=lambda _: None).series
        other_run = dry_run(other, replayed)
        if json or notifications:
            print_records(changes(run, other_run))
        else:
            print_changes(run, other_run, str(compare), settings.timezone)
    elif notifications:
        print_records(run.alerts)
    if summary and json and not (other or notifications):
        print_records(noisiest(run))
    elif summary:
        with redirect_stdout(sys.stderr if json or notifications else sys.stdout):
            print_noisiest(run)


def _check_sources(
    files: list[Path],
    topics: list[str],
    queries: list[PrometheusQuery],
    since: str | None,
    compare: Path | None,
) -> None:
    if not files and not topics and not queries:
        raise OffkilterError("give files to replay, --topic NAME, or --prometheus URL")
    if since and not topics and not queries:
        raise OffkilterError("--since goes with --topic or --prometheus")
    if compare and any(str(path) == "-" or path.is_fifo() for path in files):
        raise OffkilterError("--compare reads its input twice, so it needs a file and not a pipe")


def _read_topic(settings: "Settings", name: str, since: str | None) -> "TopicHistory":
    import asyncio

    from offkilter.app.replay import TopicHistory
    from offkilter.app.source_consumer import read_topic

    return TopicHistory(name, asyncio.run(read_topic(settings, name, duration_of("--since", since))))
