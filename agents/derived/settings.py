"""Series that are computed from others."""

from offkilter.models.options import Options


class DerivedSettings(Options):
    pass
