"""MiniLM on the CPU: fine-tuning against Hugging Face's Trainer, and `embed` against onnxruntime.

    python -m benchmarks.features.encoder_speed TEXTS.csv TEXT LABEL [tune] [embed]

It takes the file's first 1,000 rows, and as many threads as OMP_NUM_THREADS says. Both sides tokenize inside
the timing of `embed`, and start-up counts for neither.
The rivals need transformers, accelerate and onnxruntime.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import nettrain

MODEL, AS_ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
BATCH, EPOCHS = 32, 2


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def report(title, seconds):
    print(f"{title:44}{seconds[0]:9.4f} s{seconds[1]:9.4f} CPU-seconds", flush=True)


def config(rows, **entry):
    data = {"train": rows, "label": "label", "text": "text"}
    train = {"epochs": EPOCHS, "batch_size": BATCH, "learning_rate": 1e-4}
    return {"data": data, "network": [{"pretrained": MODEL, **entry}, "softmax"], "train": train}


def tune(rows, folder):
    """The last epoch of each."""
    import transformers

    ends = []

    class Clock(transformers.TrainerCallback):
        def on_epoch_end(self, *arguments, **options):
            ends.append(clocks())

    tokenizer, codes = transformers.AutoTokenizer.from_pretrained(MODEL), rows.label.factorize()[0].tolist()
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=max(codes) + 1)
    settings = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=BATCH,
        num_train_epochs=EPOCHS,
        train_sampling_strategy="group_by_length",
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )
    examples = [{**tokenizer(text), "label": code} for text, code in zip(rows.text, codes, strict=True)]
    transformers.Trainer(
        model, settings, train_dataset=examples, processing_class=tokenizer, callbacks=[Clock]
    ).train()
    report("an epoch of Hugging Face's Trainer", ends[-1] - ends[-2])
    started = clocks()
    nettrain.train(config(rows), out=Path(folder, "tuned"), device="cpu")
    wall, used = clocks() - started
    last = json.loads(Path(folder, "tuned", "metrics.jsonl").read_text().splitlines()[-1])["seconds"]
    report("an epoch of nettrain", (last, last * used / wall))  # at the whole run's share of a core


def embed(rows, folder):
    import huggingface_hub
    import onnxruntime
    import tokenizers

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    session = onnxruntime.InferenceSession(
        huggingface_hub.hf_hub_download(AS_ONNX, "onnx/model.onnx"), options
    )
    tokenizer = tokenizers.Tokenizer.from_file(huggingface_hub.hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()

    def theirs(texts):
        """In batches of like length, as sentence-transformers makes them."""
        order, vectors = np.argsort(list(map(len, texts))), np.empty((len(texts), 384), np.float32)
        for batch in np.split(order, range(BATCH, len(texts), BATCH)):
            ids = np.array([each.ids for each in tokenizer.encode_batch([texts[at] for at in batch])])
            given = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
            total = (session.run(None, given)[0] * np.sign(ids, dtype=np.float32)[..., None]).sum(axis=1)
            vectors[batch] = total / np.linalg.norm(total, axis=1, keepdims=True)
        return vectors

    nettrain.train(config(rows[:64], frozen=True), out=Path(folder, "frozen"), device="cpu")
    model = nettrain.load(Path(folder, "frozen"), device="cpu")
    sides = {"onnxruntime": theirs, "nettrain": lambda texts: model.embed([{"text": each} for each in texts])}
    texts = list(rows.text)
    for name, side in sides.items():
        for title, calls in (("one text", [[each] for each in texts[:100]]), ("1,000 texts", [texts])):
            for _ in range(2):  # The first round compiles.
                started, found = clocks(), [side(each) for each in calls]
            report(f"{name}, {title}", (clocks() - started) / len(calls))
    print(f"The largest difference is {abs(found[0][:64] - theirs(texts[:64])).max():.1e}.")


def main():
    file, text, label, *parts = sys.argv[1:]
    rows = pd.read_csv(file, nrows=1000)[[text, label]].set_axis(["text", "label"], axis=1)
    with tempfile.TemporaryDirectory() as folder:
        for part in (tune, embed):
            if part.__name__ in parts or not parts:
                part(rows, folder)


if __name__ == "__main__":
    main()
