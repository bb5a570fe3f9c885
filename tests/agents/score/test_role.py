from unittest.mock import AsyncMock, Mock

import pytest
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.score.role import ScoreRole


@pytest.mark.parametrize("foreign", [None, "", "reset by hand", "7", '{"checkpoint":"soon"}', '{"by":"ui"}'])
async def test_recovery_reads_all_the_state_where_a_commit_is_missing_or_not_ours(foreign):
    settings = ClusterSettings()
    reset, ours, new = (TopicPartition(settings.topic("readings"), number) for number in range(3))
    commits = {reset: OffsetAndMetadata(9, foreign), ours: OffsetAndMetadata(9, '{"log":5,"checkpoint":4}')}
    role = ScoreRole(settings, Mock(committed=AsyncMock(return_value=commits)), make_engine=Mock())
    role.store.slots = {}
    await role.prepare({reset, ours, new})
    assert {number: slot.start for number, slot in role.store.slots.items()} == {0: 0, 1: 4, 2: 0}
