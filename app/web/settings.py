"""What the worker serves over HTTP."""

from offkilter.models.options import Options


class WebSettings(Options):
    pass
