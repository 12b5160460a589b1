import pytest

from nettrain import train
from tests.serving.clients import SHOP, serving, shop_rows


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NETTRAIN_TOKEN", raising=False)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A model of a table with an id, numbers, dates and a category."""
    folder = tmp_path_factory.mktemp("shop")
    shop_rows(80).to_csv(folder / "rows.csv", index=False)
    config = SHOP | {"data": SHOP["data"] | {"train": str(folder / "rows.csv")}}
    return train(config, out=folder / "run", device="cpu")


@pytest.fixture
def server(shop):
    with serving(shop.path) as client:
        yield client
