"""How the worker logs."""

from offkilter.models.options import Options


class LogSettings(Options):
    pass
