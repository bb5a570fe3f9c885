"""Who is told of incidents, and how."""

from offkilter.models.options import Options


class AlertSettings(Options):
    pass
