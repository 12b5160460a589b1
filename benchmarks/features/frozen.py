"""Five heads on a frozen ResNet-18: the bytes that they store, and the time and memory of each command.

python -m benchmarks.features.frozen FOLDER    # with a subfolder of photos for each class
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.jobs.job import empty_caches, nettrain

CONFIG = """\
data: {train: photos}
network: [{pretrained: timm/resnet18.a1_in1k, frozen: true}, softmax]
train: {epochs: 10, folds: 5}
"""


def measure(*arguments, folder):
    *_, used = nettrain(*arguments, folder=folder, environment=empty_caches(folder))
    seconds, megabytes = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6
    print(f"{arguments[0]:8}{seconds:7.1f} CPU-seconds{megabytes:7,.0f} MB at the peak")


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "photos").symlink_to(Path(sys.argv[1]).resolve())
        Path(folder, "net.yaml").write_text(CONFIG)
        measure("train", "net.yaml", "--out", "run", "--device", "cpu", folder=folder)
        measure("predict", "run", "photos", "--device", "cpu", folder=folder)
        measure("export", "run", "-o", "model.onnx", folder=folder)
        for name in ("run/checkpoint.safetensors", "run/weights.bin", "model.onnx"):
            print(f"{name:28}{Path(folder, name).stat().st_size / 1e6:7,.0f} MB")


if __name__ == "__main__":
    main()
