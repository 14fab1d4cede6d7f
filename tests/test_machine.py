import pytest

from threadsift.machine import cgroup_limits


@pytest.mark.parametrize(
    ("memberships", "folder", "name", "unlimited"),
    [
        ("0::/jobs/night", "", "memory.max", "max"),
        ("5:cpu:/\n4:memory:/jobs/night", "memory", "memory.limit_in_bytes", "9999"),
    ],
)
def test_a_memory_limit_on_a_group_above_ours_is_found(tmp_path, memberships, folder, name, unlimited):
    (tmp_path / folder / "jobs/night").mkdir(parents=True)
    (tmp_path / folder / "jobs/night" / name).write_text(f"{unlimited}\n")
    (tmp_path / folder / "jobs" / name).write_text("800\n")
    assert min(cgroup_limits(memberships, tmp_path)) == 800
