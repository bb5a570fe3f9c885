from typing import Annotated, Literal

import typer

Subject = Literal["config", "reading", "anomaly", "forecast", "rejected", "alert", "situation", "control"]


def schema(
    subject: Annotated[Subject, typer.Argument(help="`config`, or a record such as `anomaly`.")],
) -> None:
    """Print the JSON Schema of the configuration or of a record."""
    import json

    from offkilter.app.json_schemas import schema_of

    print(json.dumps(schema_of(subject), indent=2))
