import pytest

from nettrain.machine import cgroup_limits

LAYOUTS = {
    "version 2": {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/memory.max": "4096\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        "sys/fs/cgroup/other/memory.max": "1\n",
    },
    "version 1 in a container": {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "4096\n",
    },
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_limit_of_an_enclosing_control_group_is_found(name, tmp_path):
    assert list(cgroup_limits(tmp_path)) == []
    for path, text in LAYOUTS[name].items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert list(cgroup_limits(tmp_path)) == [4096]
