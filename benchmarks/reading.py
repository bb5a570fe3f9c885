"""CPU time to read a million rows in each kind of file, with no scoring: `python -m benchmarks.reading`."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from offkilter.app.files import read
from offkilter.app.settings import load_settings

ROWS = 1_000_000
ISO = "%FT%TZ"


def writers() -> dict[str, Callable[[Path], object]]:
    random, row = np.random.default_rng(0), pl.int_range(ROWS, eager=True)
    times = pl.from_epoch(1_798_761_600 + 2 * row)
    devices = "pump-" + (row % 10_000).cast(pl.String)
    values = random.normal(1000, 50, (8, ROWS)).round(3)
    long = pl.DataFrame({"time": times, "device": devices, "metric": "temp", "value": values[0]})
    wide = pl.DataFrame({"time": times, **{f"m{number}": column for number, column in enumerate(values)}})
    return {
        "CSV, long": lambda path: long.write_csv(path, datetime_format=ISO),
        "CSV, long, every cell in quotes": lambda path: long.write_csv(path, quote_style="always"),
        "CSV, long, decimal commas, day first, newest first": lambda path: long.reverse().write_csv(
            path, datetime_format="%d.%m.%Y %T", separator=";", decimal_comma=True
        ),
        "CSV, 8 metrics a row": lambda path: wide.write_csv(path, datetime_format=ISO),
        "JSON Lines": long.write_ndjson,
        "Parquet": long.write_parquet,
    }


def main() -> None:
    settings = load_settings()
    print("| File | Readings | CPU seconds |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, write in writers().items():
            write(path := Path(folder, "rows"))
            started = time.process_time()
            count = sum(map(len, read(path, settings)))
            print(f"| {name} | {count:,} | {time.process_time() - started:.2f} |")


if __name__ == "__main__":
    main()
