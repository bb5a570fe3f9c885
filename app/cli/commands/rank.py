from offkilter.app.cli.arguments import Config, Json
from offkilter.app.files.arguments import FileArguments, Files, reads_files


@reads_files
def rank(files: Files, config: Config = None, json: Json = False, *, file_arguments: FileArguments) -> None:
    """Rank the members of each group by risk, at the end of files."""
    from offkilter.agents.schemas.records import to_datetime
    from offkilter.app.cli.printing import local_time, print_records, print_table
    from offkilter.app.replay import play
    from offkilter.models.errors import OffkilterError
    from offkilter.models.human_readable import number

    settings = file_arguments.load_settings(config)
    if not settings.groups:
        raise OffkilterError("there is nothing to rank: the configuration has no `groups`")
    for path in files:
        engine = play(path, settings)
        if not (rankings := list(engine.rankings())):
            raise OffkilterError(f"{path}: no series fits the `match` of a group")
        for group, metric, time, members in rankings:
            if json:
                print_records(
                    [{"group": group, "metric": metric, "time": to_datetime(time), "ranking": members}]
                )
                continue
            rows = [
                (str(place), member.device, *map(number, (member.value, member.change, member.risk)))
                for place, member in enumerate(members, 1)
            ]
            moment = local_time(to_datetime(time), settings.timezone)
            print_table(("Rank", f"{group} {metric}, {moment}", "Value", "Change", "Risk"), rows)
