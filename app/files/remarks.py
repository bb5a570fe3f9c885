"""What there is to tell of a file besides its readings."""

from collections import Counter

from offkilter.models.errors import OffkilterError


class Remarks:
    def __init__(self) -> None:
        self.open_question: OffkilterError | None = None
        """Something was read on a guess. A later row may settle it, and the file is then read again."""
        self.names_device: dict[str, bool] = {}
        """For text columns that were constant at first, whether they turned out to tell devices apart."""
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def doubt(self, question: OffkilterError) -> None:
        self.open_question = self.open_question or question

    def note(self, what: str, example: str = "", count: int = 1) -> None:
        self._counts[what] += count
        self._first.setdefault(what, example)

    def notes(self) -> list[str]:
        return [
            what
            + (
                f": {example}" + (f" and {more} more" if (more := self._counts[what] - 1) else "")
                if example
                else ""
            )
            for what, example in self._first.items()
        ]

    def clear(self) -> None:
        self.open_question = None
        self._counts.clear()
        self._first.clear()
