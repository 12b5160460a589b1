"""Times the refusal of input past each stated limit, from the start of `nettrain train` to its exit.

    python -m benchmarks.features.limits

The process may use 2 GB. It fails if a refusal is slow, or does not state its limit.
"""

import bz2
import gzip
import os
import resource
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

MOST_SECONDS, CAP = 3, 2_000_000_000
DATA = "data: {train: rows, label: 1}\n"
CONFIG = DATA + "network: [softmax]\n"
ROWS = b"y,x\n0,1\n1,2\n"


def long_line(start, pack=gzip.compress):
    """Of 2 GB."""
    return pack(start) + pack(b"1" * 10_000_000) * 200


def png(side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(100)))


def config_with(key, items):
    return CONFIG + f"{key}: [{', '.join(items)}]\n"


# The limit as its message gives it, the config and the data.
CASES = {
    "config bytes": lambda: ("1,000,000", "# a comment\n" * 100_000, ROWS),
    "config values": lambda: ("100,000", config_with("x", ["1"] * 100_002), ROWS),
    "config values, in mappings": lambda: ("100,000", config_with("x", ["{a: 1}"] * 50_001), ROWS),
    "config values, by alias": lambda: ("100,000", CONFIG + f"a: &a [{'1, ' * 99_000}]\nb: *a", ROWS),
    "config depth": lambda: ("32", config_with("x", ["1"] * 90_000 + ["[" * 5000 + "]" * 5000]), ROWS),
    "layers": lambda: ("10,000", DATA + f"network: [{'dense: 2, ' * 49_000}softmax]", ROWS),
    "layers, by repeat": lambda: (
        "10,000",
        DATA + "network: [repeat: {times: 1e9, layers: [relu]}, softmax]",
        ROWS,
    ),
    "formula": lambda: ("2,000", DATA + f"network: [expr: x{' + x' * 200_000}, softmax]", ROWS),
    "CSV columns": lambda: ("10,000,000", CONFIG, (b"1," * 10_000_000 + b"1\n") * 3),
    "CSV columns, named": lambda: ("10,000,000", CONFIG, b",".join(b"c%d" % at for at in range(10_000_001))),
    "aligned columns": lambda: ("10,000,000", CONFIG, (b"1 " * 10_000_000 + b"1\n") * 3),
    "CSV line": lambda: ("100,000,000", CONFIG, long_line(ROWS + b"0,")),
    "CSV line, far down": lambda: ("100,000,000", CONFIG, long_line(ROWS + b"0,1\n" * 5000 + b"0,")),
    "CSV line, in bzip2": lambda: ("100,000,000", CONFIG, long_line(ROWS + b"0,", bz2.compress)),
    "JSON line": lambda: ("100,000,000", CONFIG, long_line(b'{"y": 1}\n{"y": ')),
    "LIBSVM index": lambda: ("10,000,000", CONFIG, b"0 1:1\n1 10000001:1\n"),
    "IDX row": lambda: (
        "10,000,000",
        CONFIG,
        b"\0\0\x08\x02" + struct.pack(">2I", 1, 10_000_001) + bytes(10_000_001),
    ),
    "NPY header": lambda: ("1,000,000", CONFIG, b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"),
    "image": lambda: ("250,000,000", CONFIG, png(16_000)),
}


def refusal(folder):
    """The message, and the seconds of wall-clock and of CPU time."""
    began, used = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(
        [sys.executable, "-m", "nettrain", "train", "net.yaml", "--device", "cpu"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        capture_output=True,
        text=True,
    )
    return done.stderr * (done.returncode == 2), time.perf_counter() - began, sum(os.times()[2:4]) - used


if __name__ == "__main__":
    print(f"{'':28}{'seconds':>8}{'of CPU':>8}")
    failed = []
    for name in sys.argv[1:] or CASES:
        limit, config, rows = CASES[name]()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "net.yaml").write_text(config)
            Path(folder, "rows").write_bytes(rows)
            message, seconds, cpu_seconds = refusal(folder)
        print(f"{name:28}{seconds:8.2f}{cpu_seconds:8.2f}", flush=True)
        failed += [f"{name}: {message[:200]}"] * (seconds > MOST_SECONDS or limit not in message)
    sys.exit("\n".join(failed) or 0)
