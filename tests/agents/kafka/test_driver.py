from unittest.mock import AsyncMock, Mock

import pytest
from aiokafka import TopicPartition
from aiokafka.protocol.commit import OffsetFetchResponse_v3

from offkilter.agents.kafka.driver import GroupCoordinator

LOADING, UNAVAILABLE, MOVED = 14, 15, 16  # Kafka's codes


@pytest.mark.parametrize(("code", "looks_again"), [(LOADING, False), (UNAVAILABLE, True), (MOVED, True)])
async def test_a_coordinator_that_is_not_ready_is_not_taken_to_have_no_commits(code, looks_again):
    answers = [
        OffsetFetchResponse_v3(0, [], code),
        OffsetFetchResponse_v3(0, [("sensors", [(0, 7, "", 0)])], 0),
    ]
    group = GroupCoordinator.__new__(GroupCoordinator)
    group.group_id, group.coordinator_id, group._retry_backoff_ms = "group", 1, 0
    group._client = Mock(send=AsyncMock(side_effect=answers))
    group.ensure_coordinator_known, group.coordinator_dead = AsyncMock(), Mock()
    commits = await group.fetch_committed_offsets([TopicPartition("sensors", 0)])
    assert [commit.offset for commit in commits.values()] == [7]
    assert group.coordinator_dead.called == looks_again
