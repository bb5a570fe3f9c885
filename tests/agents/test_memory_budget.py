import subprocess
import sys

import pytest

from offkilter.agents.memory_budget import MIB, memory_limit

LIMIT = 300 * MIB


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": LIMIT}),
        ("0::/pods/a", {"pods/a/memory.max": "max", "pods/memory.max": LIMIT}),
        ("5:cpu:/other\n4:memory:/docker/a\n0::/", {"memory/memory.limit_in_bytes": LIMIT}),
    ],
    ids=["v2 in a container", "v2 with a parent's limit", "v1 in a container"],
)
def test_the_limit_is_that_of_the_control_group(tmp_path, groups, files):
    files = {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{name}": text for name, text in files.items()}}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_limit(tmp_path) == LIMIT


def test_a_limit_on_address_space_counts_by_half():
    code = (
        f"import resource; resource.setrlimit(resource.RLIMIT_AS, ({2 * LIMIT}, {2 * LIMIT}));"
        "from offkilter.agents.memory_budget import memory_limit; print(memory_limit())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) == LIMIT
