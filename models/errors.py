"""The one exception that is meant for users."""


class OffkilterError(Exception):
    """A failure whose message names the cause. The command line prints it without a traceback."""
