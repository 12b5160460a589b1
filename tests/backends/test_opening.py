"""Which device and precision `open_backend` takes, and what it says, with the driver and libraries mocked."""

import os
import sys
from unittest import mock

import pytest

import nettrain
from nettrain.backends import open_backend
from nettrain.backends.cuda import driver
from nettrain.backends.cuda.card import CARDS
from nettrain.errors import InputError, RunError
from nettrain.tasks.models.opening import open_model
from nettrain.tasks.prepare import backend_for_file

pytest.importorskip("ml_dtypes")

IN_NUMPY = "Steps run in NumPy, which is slower, since the C compiler false does not work."


@pytest.mark.parametrize("precision", ["bf16", "tf32", "float32"])
@pytest.mark.parametrize("capability", [(8, 0), (12, 0)])
def test_cards_from_ampere_on_take_the_precision_asked_for(machine, caplog, precision, capability):
    machine(capability=capability)
    backend = open_backend("auto", precision)
    assert (backend.name, backend.precision) == ("cuda", precision)
    assert caplog.messages == [f"Running on the Card 1 in {precision}."]


@pytest.mark.parametrize("precision", ["bf16", "tf32", "float32"])
def test_older_cards_fall_back_to_float32_and_say_why(machine, caplog, precision):
    machine(capability=(7, 5))
    assert open_backend("cuda", precision).precision == "float32"
    why = "" if precision == "float32" else f", since cards older than Ampere have no {precision}"
    assert caplog.messages == [f"Running on the Card 1 in float32{why}."]


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"library": False}, "there is no NVIDIA GPU"),
        ({"status": driver.NO_DEVICE}, "there is no NVIDIA GPU"),
        ({"status": driver.STUB_LIBRARY}, "there is no NVIDIA GPU"),
        ({"absent": ["cupy"]}, r"CuPy is not installed .*\[cuda13\]"),
        ({"absent": ["cupy"], "version": 12080}, r"CuPy is not installed .*\[cuda12\]"),
        (
            {"absent": ["nvmath"], "installed": ["cupy-cuda12x"]},
            r"nvmath-python is not installed .*\[cuda12\]",
        ),
        ({"capability": (5, 2)}, "Card 1 is too old .* is 5.2, and nettrain needs 6.0"),
        ({"version": 11080}, "driver is too old .*CUDA 11.8"),
    ],
)
def test_without_a_usable_gpu_auto_takes_the_cpu_and_cuda_is_refused(machine, caplog, state, reason):
    machine(**state)
    with pytest.raises(InputError, match=reason) as refusal:
        open_backend("cuda", "bf16")
    backend = open_backend("auto", "bf16")
    assert (backend.name, backend.precision) == ("cpu", "float32")
    assert caplog.messages == [
        f"Running on the CPU in float32, since {str(refusal.value).partition(' but ')[2]} {IN_NUMPY}"
    ]


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_driver_that_fails_is_an_error_and_no_fallback(machine, caplog, device):
    machine(status=999)
    with pytest.raises(RunError, match=r"CUDA error 999.*--device cpu"):
        open_backend(device, "bf16")
    assert not caplog.messages


def test_libraries_that_do_not_load_are_an_error_that_says_what_to_install(machine, monkeypatch):
    machine()
    monkeypatch.setitem(sys.modules, "nettrain.backends.cuda.runtime.cublas", None)
    with pytest.raises(RunError, match=r"(?s)libraries do not load.*--device cpu.*\[cuda13\]"):
        open_backend("auto", "bf16").free_memory()


@pytest.mark.parametrize("cupy", [True, False])
def test_the_card_is_started_early_only_where_it_will_be_used(machine, cupy):
    calls = machine(absent=[] if cupy else ["cupy"])
    open_backend("auto", "bf16", card=3).sibling("bf16")
    assert calls.cuDevicePrimaryCtxRetain.called == cupy
    assert {call.args[1] for call in calls.cuDeviceGet.call_args_list} <= {0}  # It is the only card.


def test_the_cpu_can_be_had_whatever_the_driver_does(machine, caplog):
    calls = machine(status=999)
    assert open_backend("cpu", "bf16").name == "cpu" and not calls.cuInit.called
    assert caplog.messages == [f"Running on the CPU in float32. {IN_NUMPY}"]


@pytest.mark.parametrize(("networks", "own", "expected"), [(8, None, None), (9, None, "32"), (9, "4", "4")])
def test_more_queues_are_asked_for_only_where_they_are_needed(networks, own, expected):
    name = "CUDA_DEVICE_MAX_CONNECTIONS"
    with mock.patch.dict(os.environ, {name: own} if own else {}, clear=True):
        driver.allow_queues(networks)
        assert os.environ.get(name) == expected


@pytest.mark.parametrize("state", [{"capability": (7, 0)}, {"version": 12080}])
def test_a_cupy_that_cannot_work_is_refused_at_once(machine, state):
    machine(installed=["cupy-cuda13x"], **state)
    with pytest.raises(RunError, match=r"(?s)CuPy is for CUDA 13.*uninstall -y cupy-cuda13x && .*\[cuda12\]"):
        open_backend("auto", "bf16")


@pytest.mark.parametrize(
    ("capability", "version", "early"),
    [((9, 0), 12020, False), ((9, 0), 12030, True), ((8, 9), 13000, False)],
)
def test_kernels_start_early_only_where_a_graph_can_say_so(machine, capability, version, early):
    machine(capability=capability, version=version)
    assert driver.describe(0)[1].launches_early == early


def test_a_card_can_be_held_to_an_older_ones_limits(machine, monkeypatch, caplog):
    machine()
    monkeypatch.setenv(driver.HOLD, "sm_75")
    assert open_backend("cuda", "bf16").precision == "float32"
    assert "Card 1 held to sm_75" in caplog.text
    assert vars(driver.describe(0)[1]) == vars(CARDS["sm_75"]) | {"held": True}


@pytest.mark.parametrize("name", ["sm_90", "sm_80", "T4"])  # The second has more shared memory.
def test_a_card_cannot_be_held_to_what_it_lacks(machine, monkeypatch, name):
    machine(capability=(8, 9))
    monkeypatch.setenv(driver.HOLD, name)
    with pytest.raises(InputError, match=r"can be held to: sm_60, sm_70, sm_75, sm_89\."):
        open_backend("cuda", "bf16")


@pytest.mark.parametrize(
    ("rows", "cores", "device", "expected"),
    [
        (1, 1, "auto", "cpu"),
        (300_000, 1, "auto", "cuda"),
        (300_000, 16, "auto", "cpu"),
        (1, 1, "cuda", "cuda"),
    ],
)
def test_a_small_file_is_predicted_without_starting_the_gpu(
    machine, monkeypatch, tmp_path, rows, cores, device, expected
):
    monkeypatch.setattr("nettrain.tasks.prepare.thread_count", lambda: cores)
    (path := tmp_path / "rows.csv").write_text("x,y\n" + "1,2\n3,5\n" * 10)
    config = {"data": {"train": str(path), "label": "y"}, "network": [{"dense": 256}, {"dense": 256}, "mse"]}
    run = nettrain.train(config, "train.epochs=1", out=tmp_path / "run", device="cpu").path
    path.write_text("x\n" + "1.234\n" * rows)
    machine()
    assert backend_for_file(open_model(run, None), path, device).name == expected


@pytest.mark.parametrize(("shape", "expected"), [([64], "cpu"), ([8, 8, 1], "cuda")])
def test_a_file_of_pictures_counts_for_more_work_than_a_table(
    machine, monkeypatch, tmp_path, shape, expected
):
    monkeypatch.setattr("nettrain.tasks.prepare.thread_count", lambda: 1)
    header, row = ",".join(f"p{at}" for at in range(64)), "3," * 63 + "7"
    (path := tmp_path / "rows.csv").write_text(f"{header},y\n" + f"{row},1\n{row[::-1]},2\n" * 10)
    data = {"train": str(path), "label": "y"} | ({"shape": shape} if shape[1:] else {})
    config = {"data": data, "network": ["flatten", {"dense": 512}, "mse"]}
    run = nettrain.train(config, "train.epochs=1", out=tmp_path / "run", device="cpu").path
    path.write_text(f"{header}\n" + f"{row}\n" * 10_000)
    machine()
    assert backend_for_file(open_model(run, None), path, "auto").name == expected
    assert backend_for_file(open_model(run, None), path, "cpu").urgent  # It may be one large picture.
