"""What is scored, and how."""

from offkilter.models.options import Options


class EngineSettings(Options):
    pass
