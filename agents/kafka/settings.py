"""The cluster, its topics and the sources to read."""

from offkilter.models.options import Options


class ClusterSettings(Options):
    pass
