import random
from contextlib import closing
from pathlib import Path

from nettrain.storage.checkpoint import read_checkpoint
from tests.commands.killing import Workers
from tests.commands.running import metrics, outcome, score

SETTINGS = ("train", "net.yaml", "train.epochs=14", "train.patience=11", "train.weight_decay=0.1")


def test_a_run_killed_at_fifty_random_moments_ends_with_the_bytes_of_an_unbroken_one(project, device):
    chance, checkpoint = random.Random(0), Path("killed/checkpoint.safetensors")
    command = (*SETTINGS, "train.checkpoint_every=1e-9", "--out", "killed", "--resume")
    inside_writes, places = [], set()
    with closing(Workers(device)) as workers:
        workers.finish(*SETTINGS, "--out", "unbroken")
        for _ in range(50):
            workers.kill(*command, moment=chance.randint(1, 100), delay=chance.uniform(0, 0.001))
            inside_writes += [path.name.split(".")[1] for path in Path("killed").glob(".*.partial")]
            if checkpoint.exists():
                saved = read_checkpoint(checkpoint)
                places.add((saved.metrics.count("\n"), saved.position.step))
                assert score("killed")["rows"] == 61
        workers.finish(*command)
    assert outcome("killed") == outcome("unbroken")
    assert [line["epoch"] for line in metrics("killed")] == list(range(1, len(metrics("killed")) + 1))
    assert not list(Path("killed").glob(".*.partial"))
    # The kills must have hit what they were meant to.
    assert inside_writes.count("checkpoint") >= 10
    assert len({epoch for epoch, step in places if step}) >= 5
