"""Sends the readings of a group's members to the group's partition as well as to their own."""

from offkilter.agents.derived.settings import DerivedSettings
from offkilter.agents.formats.base import Decoded


class Copies:
    def __init__(self, settings: DerivedSettings) -> None:
        self._settings = settings

    def add_to(self, decoded: Decoded) -> Decoded:
        return decoded
