"""How files are read, where they do not settle it themselves."""

from offkilter.models.options import Options


class FileSettings(Options):
    pass
