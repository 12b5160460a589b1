import subprocess
import sys

import pytest

AS_ON_WINDOWS = """
import signal, sys, click
del signal.SIGUSR1
sys.modules.update(fcntl=None, resource=None)
import nettrain, nettrain.cli
nettrain.extras.sys = type(sys)("sys")
nettrain.extras.sys.platform = "win32"
"""


@pytest.mark.parametrize(
    ("code", "status"),
    [("nettrain.cli.main(['--help'])", 2), ("nettrain.cli.main(['train', 'a'])", 2), ("nettrain.train", 1)],
)
def test_windows_is_told_to_use_wsl(code, status):
    done = subprocess.run([sys.executable, "-c", AS_ON_WINDOWS + code], capture_output=True, text=True)
    assert done.returncode == status and "Use WSL" in done.stderr.splitlines()[-1]
