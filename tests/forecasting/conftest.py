import pytest

import nettrain
from tests.forecasting.series import config_of, sales, saved

BLEND = {
    "epochs": 12,
    "learning_rate": 0.02,
    "ensemble": 2,
    "refit": True,
    "blend": {"settings": [{}, {"network": ["seasonal_naive", "forecast"]}]},
}


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A folder with the sales up to April 15th, the two weeks after, and a blend's run."""
    folder, table = tmp_path_factory.mktemp("shop"), sales()
    saved(later := table[table.date >= "2024-04-16"], folder, "later.csv")
    saved(later[["store", "date", "promotion"]], folder, "plans.csv")
    past = saved(table.drop(later.index), folder, "sales.csv")
    nettrain.train(config_of(past, train=BLEND), out=folder / "run", device="cpu")
    return folder
