"""How files are read, where they do not settle it themselves."""

from typing import Literal

from pydantic import field_validator

from offkilter.models.options import OneOrMany, Options


class FileOptions(Options):
    """Each of these is worked out from the file unless it is given."""

    time_column: OneOrMany[str] = ()
    """The column with the time, or those with its parts: date and time, or year and month or week."""
    device_column: OneOrMany[str] = ()
    """The columns that together name the device. With none, it has the file's name."""
    metric_column: OneOrMany[str] = ()
    """In a long file, the columns that together name the metric."""
    value_column: OneOrMany[str] = ()
    """The columns with values. All others are left out."""
    tag_column: OneOrMany[str] = ()
    """The columns that become the device's labels."""
    label_column: str | None = None
    """The column that marks anomalous rows, for `evaluate` and `train`. It is never a metric."""
    ignore_column: OneOrMany[str] = ()
    """Columns to leave out."""
    time_format: str | None = None
    """A pattern such as `%d.%m.%Y %H:%M`; or, for a number, `s`, `ms`, `us`, `ns` or `excel`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year in a date such as 01/02/2027."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other one then groups thousands."""
    missing: OneOrMany[str] = ()
    """Further markers of a missing value, such as -200."""
    separator: str | None = None
    """The character between cells, or `tab`."""
    sheet: OneOrMany[str] = ()
    """The sheets of a workbook to read, as if they were one. Needed only if several hold readings."""
    encoding: str = "utf-8-sig"
    """Of text files, such as `cp1252`. The default is UTF-8, with or without a byte-order mark."""

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError("must be `tab` or one character other than a quote")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"there is no text encoding {encoding!r}") from None
        return encoding


class FileSettings(Options):
    """The `files` key of the configuration."""

    files: FileOptions = FileOptions()
    """How the commands and the Python API read files and frames."""
