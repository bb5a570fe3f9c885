"""What a worker's role is to the adapter."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from aiokafka import TopicPartition

from offkilter.agents.kafka.batch import Batch


class Role(ABC):
    """The body of a Faust agent. No two of these calls overlap, and an error in one ends the worker."""

    pace = 0.0
    """The least seconds from one fetch to the next, unless there is a backlog. It makes batches larger."""

    @property
    def busy(self) -> bool:
        """Whether `process` has left work to do. It is then called again at once, with whatever has come."""
        return False

    async def prepare(self, owned: set[TopicPartition]) -> None:  # noqa: B027
        """Partitions have been assigned, and Faust is about to recover tables."""

    @abstractmethod
    async def assign(self, owned: set[TopicPartition]) -> set[TopicPartition]:
        """The group has settled and tables are recovered. Returns the partitions to read.

        `owned` is this worker's share of the subscribed topics and of the tables' changelogs.
        """

    @abstractmethod
    async def locate(self, partitions: set[TopicPartition]) -> Mapping[TopicPartition, int]:
        """The offsets to read these from.

        Asked after each `assign`, and again for a partition whose log no longer holds the next offset.
        """

    @abstractmethod
    async def process(self, batches: list[Batch]) -> None:
        """Takes whatever was fetched, one batch a partition. Called about once a second if nothing was."""

    @abstractmethod
    async def pause(self, stopping: bool) -> None:
        """A rebalance is starting, or the worker is stopping. This is the last chance to commit."""
