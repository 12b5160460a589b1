import os

import pytest

from nettrain import machine
from nettrain.machine import cgroup_cores, cgroup_limits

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


QUOTAS = {
    "version 2": {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/cpu.max": "250000 100000\n",
        "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
    },
    "version 1": {
        "proc/self/cgroup": "6:cpuset:/\n5:cpu,cpuacct:/a\n",
        "sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us": "300000\n",
        "sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    },
}


@pytest.mark.parametrize("name", QUOTAS)
def test_a_quota_of_cpu_time_counts_as_cores(name, tmp_path):
    for path, text in QUOTAS[name].items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert list(cgroup_cores(tmp_path)) == [3]


@pytest.mark.parametrize(
    ("variables", "threads"),
    [
        ({}, 6),
        ({"OMP_NUM_THREADS": "3,2", "OPENBLAS_NUM_THREADS": "1"}, 3),
        ({"OMP_NUM_THREADS": "", "OPENBLAS_NUM_THREADS": "0", "MKL_NUM_THREADS": "2"}, 2),
        ({"OMP_NUM_THREADS": "64"}, 6),
        ({"PMI_SIZE": "2"}, 1),
        ({"PMI_SIZE": "2", "OMP_NUM_THREADS": "3"}, 3),
    ],
)
def test_threads_follow_the_variables_within_the_containers_limit(variables, threads, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(machine, "cgroup_cores", lambda: [6])
    assert machine.thread_count() == threads
