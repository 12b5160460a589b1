from unittest import mock

import pytest

from nettrain.backends.cuda import driver
from nettrain.backends.cuda.runtime import tuning


def test_a_choice_timed_on_a_shared_card_lasts_until_a_run_has_it_alone(tmp_path, monkeypatch):
    def run(shared, fastest, new_process=True):
        monkeypatch.setattr(tuning, "is_shared", lambda: shared)
        if new_process:
            monkeypatch.setattr(tuning, "_provisional", set())
        return tuning.Tuning().choose("cublas", "card", "product", lambda: fastest)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert [run(True, 1), run(True, 2), run(False, 3, new_process=False)] == [1, 1, 1]
    assert [run(False, 4), run(False, 5), run(True, 6)] == [4, 4, 4]


@pytest.mark.parametrize(("processes", "shared"), [(1, False), (2, True), (OSError, False)])
def test_nvml_says_whether_the_card_is_shared(machine, monkeypatch, processes, shared):
    calls, nvml = machine(), mock.Mock(**{"nvmlDeviceGetHandleByPciBusId_v2.return_value": 0})
    calls.cuCtxGetDevice.return_value = calls.cuDeviceGetPCIBusId.return_value = 0
    nvml.nvmlDeviceGetComputeRunningProcesses_v3 = lambda _, count, __: setattr(
        count._obj, "value", processes
    )
    monkeypatch.setattr(
        driver, "_nvml", mock.Mock(side_effect=OSError) if processes is OSError else lambda: nvml
    )
    assert driver.is_shared() == shared
