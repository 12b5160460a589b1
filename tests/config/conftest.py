import pytest

from nettrain.config import load_config
from nettrain.errors import ConfigError

DATA = "data: {train: rows.csv, label: y}\n"
NETWORK = "network: [softmax]\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Loads YAML as c.yaml. Sections that it lacks are added after it, so line numbers are its own."""
    monkeypatch.chdir(tmp_path)

    def read(text, *overrides):
        lacking = [line for line in (DATA, NETWORK) if line.split()[0] not in text]
        (tmp_path / "c.yaml").write_text("\n".join([text, *lacking]), encoding="utf-8")
        return load_config("c.yaml", overrides)

    return read


@pytest.fixture
def refusal(read):
    def refusal(text, *overrides):
        with pytest.raises(ConfigError) as caught:
            read(text, *overrides)
        return str(caught.value)

    return refusal
