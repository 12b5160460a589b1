import numpy as np

from tests.commands.running import nettrain, refusal, train


def test_embed_takes_the_numbers_and_names_that_describe_prints(photos):
    train("train.epochs=1")
    table = [line.split() for line in nettrain("describe", "net.yaml").stdout.splitlines()]
    stem = next(row[0] for row in table if "max_pool" in row and "stem," in row)

    def features(layer):
        nettrain("embed", "run", "photos", "--layer", layer, "-o", "features.npy")
        return np.load("features.npy")

    assert features(stem).shape == (16, 5 * 5 * 64)
    assert np.array_equal(features(stem), features("stem")) and np.array_equal(
        features(stem), features("max_pool")
    )
    assert np.array_equal(features("0"), features("1"))  # The network's last layer, and the dropout after it
    assert "no entry below the head" in refusal(
        "embed", "run", "photos", "--layer", "2", "-o", "features.npy"
    )
