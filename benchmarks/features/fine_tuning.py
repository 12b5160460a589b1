"""Fine-tuning distilgpt2 on the CPU, against PyTorch: each step's loss from the same batches, and its time.

    python -m benchmarks.features.fine_tuning TEXT [STEPS [DROPOUT]]

Both use AdamW, on as many threads as OMP_NUM_THREADS says. PyTorch has the fused optimiser, as under Hugging
Face's Trainer. The two take their steps in turn, and the first step's time does not count. The published
dropout is 0.1, but the default here is 0, since the two draw different masks.
Neither drops attention's weights.
"""

import sys
import time
from dataclasses import replace

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from nettrain.backends import open_backend
from nettrain.config import load_config
from nettrain.engine import Engine, Trainer
from nettrain.tasks.models.pretrained import with_architectures
from nettrain.tasks.prepare import hparams_of
from nettrain.tasks.training.job import new_job

MODEL, BATCH, WINDOW, RATE = "distilbert/distilgpt2", 4, 128, 1e-4


def job_of(text, dropout):
    data = {"train": text, "format": "text", "window": WINDOW}
    train = {"batch_size": BATCH, "shuffle": False}
    config = load_config({"data": data, "network": [{"pretrained": MODEL}, "softmax"], "train": train})
    body, head = (config := with_architectures(config)).network
    layer = replace(body.layer, architecture=replace(body.layer.architecture, dropout=dropout))
    return new_job(replace(config, network=(replace(body, layer=layer), head)))


def ours(job):
    engine, examples = (
        Engine(job.blueprint.network, open_backend("cpu", "float32")),
        job.dataset.train.examples,
    )
    engine.load(job.given_weights)
    trainer = Trainer(engine, examples, hparams_of(job.blueprint.config))

    def step(number):
        trainer.run(0, number, [RATE])
        return trainer.finish_epoch()["nll"] * len(examples) / BATCH  # It is scored as a whole epoch.

    return step


def theirs(job, dropout):
    rates = {"attn_pdrop": 0.0, "embd_pdrop": dropout, "resid_pdrop": dropout}
    model = AutoModelForCausalLM.from_pretrained(MODEL, **rates).train()
    optimizer = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0, fused=True)

    def step(number):
        batch = job.dataset.train.examples.take(np.arange(BATCH) + BATCH * number)
        tokens, labels = (torch.tensor(batch[name][:]).long() for name in ("tokens", "labels"))
        optimizer.zero_grad()
        logits = model(tokens, use_cache=False).logits
        (loss := torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())).backward()
        optimizer.step()
        return loss.item()

    return step


def timed(step, number):
    started = time.perf_counter()
    return step(number), time.perf_counter() - started


def main():
    dropout = float(sys.argv[3]) if sys.argv[3:] else 0.0
    job, rows = job_of(sys.argv[1], dropout), []
    sides = ours(job), theirs(job, dropout)
    print("step  nettrain's loss, seconds  PyTorch's loss, seconds")
    for number in range(int(sys.argv[2]) if sys.argv[2:] else 12):
        rows.append([each for side in sides for each in timed(side, number)])
        print(f"{number + 1:4}" + "{:17.5f}{:9.2f}{:16.5f}{:9.2f}".format(*rows[-1]), flush=True)
    loss, seconds, their_loss, their_seconds = np.array(rows).T
    error = abs(loss / their_loss - 1).max()
    ratio = np.median(their_seconds[1:]) / np.median(seconds[1:])
    print(f"The losses differ by at most {error:.1e}, and it is {ratio:.2f} times as fast.")


if __name__ == "__main__":
    main()
