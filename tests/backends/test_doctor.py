import pytest

from nettrain.backends.cuda.runtime.libraries import Library
from nettrain.tasks import doctor
from tests.commands.running import nettrain


@pytest.fixture
def loaded(monkeypatch):
    def absent():
        raise OSError

    monkeypatch.setattr(doctor, "LIBRARIES", {"cuDNN": absent})
    doctor.LIBRARIES["cuBLASLt"] = lambda: Library("cuBLASLt", (12, 6, 4), "/lib/libcublasLt.so.12", 12)


def lines(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_without_a_gpu_it_trains_on_the_cpu(machine, tmp_path, monkeypatch):
    machine(library=False, installed=["numpy"])
    monkeypatch.chdir(tmp_path)
    found = lines(nettrain("doctor"))
    assert "numpy 1.2.3 /site-packages" in found and found[-1].startswith("Trained 30 steps on the CPU")
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
def test_with_a_gpu_it_shows_each_library_and_trains():
    result = nettrain("doctor")
    print(result.stdout)
    for name, file in {"NVRTC": "libnvrtc", "cuBLASLt": "libcublasLt", "cuDNN": "libcudnn"}.items():
        assert any(line.startswith(name) and file in line for line in lines(result))
    assert "steps on the GPU" in result.stdout


def test_on_colab_it_shows_what_is_there_and_the_command_that_mends_it(machine, loaded):
    machine(capability=(7, 5), absent=["nvmath"], installed=["cupy-cuda12x"])
    result = nettrain("doctor", status=1)
    assert lines(result)[1:] == [
        "C compiler absent On the CPU, steps run in NumPy, since the C compiler false does not work.",
        "NVIDIA driver CUDA 13.0",
        "GPU 0 sm_75 Card 1: 40 multiprocessors, 99 KB of shared memory",
        "cupy-cuda12x 1.2.3 /site-packages",
        "cuDNN absent",
        "cuBLASLt 12.6.4 /lib/libcublasLt.so.12",
    ]
    assert "needs nvmath-python" in result.stderr and "[cuda12]" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"status": 999}, "CUDA error 999"),
        ({"capability": (5, 0)}, "too old"),
        ({"installed": ["cupy-cuda12x", "cupy-cuda13x"]}, "uninstall -y cupy-cuda12x cupy-cuda13x"),
        ({"installed": ["cupy-cuda13x"], "version": 12040}, "CuPy is for CUDA 13"),
    ],
)
def test_a_fault_comes_after_the_table(machine, loaded, state, words):
    machine(**state)
    result = nettrain("doctor", status=1)
    assert result.stdout.startswith("Python") and words in result.stderr


def test_a_machine_that_does_not_learn_is_a_fault(machine, monkeypatch):
    machine(library=False)
    train = doctor.train
    monkeypatch.setattr(
        doctor, "train", lambda config, out: train(config, ["train.learning_rate=0"], out=out)
    )
    assert "should make none" in nettrain("doctor", status=1).stderr
