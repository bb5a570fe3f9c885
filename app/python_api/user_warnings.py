"""What a command would print on standard error, as Python warnings and exceptions."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from offkilter.app.files.arguments import FILE_OPTIONS
from offkilter.models.errors import OffkilterError

_FLAG = re.compile(f" --({'|'.join(FILE_OPTIONS).replace('_', '-')})\\b")
_CALLER = 4  # the frames are: this generator, contextlib, the function of the API, and its caller


class OffkilterWarning(UserWarning):
    """Something in the data was left out, or a model had to start again."""


@contextmanager
def python_messages() -> Iterator[Callable[[str], None]]:
    """Gives a function that takes warnings. An error names `time_column` where it had `--time-column`."""
    messages: list[str] = []
    try:
        yield messages.append
    except OffkilterError as error:
        error.args = (_FLAG.sub(lambda flag: f" `{flag[1].replace('-', '_')}`", str(error)),)
        raise
    for message in messages:
        warnings.warn(message, OffkilterWarning, stacklevel=_CALLER)
