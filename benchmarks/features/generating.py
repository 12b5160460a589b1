"""Tokens a second in generating, against Hugging Face's transformers and llama.cpp. Weights are random.

    python -m benchmarks.features.generating [--device cuda] [--shapes NAME ...] [--sides NAME ...]

Each side writes 128 greedy tokens after a prompt of 8, in float32 unless its name says otherwise, on as many
threads as OMP_NUM_THREADS says. The best of three counts, and compiling does not. On a GPU, transformers has
a static cache, and so uses torch.compile. The side llama.cpp needs llama-bench and the package gguf.
"""

import argparse
import fcntl
import json
import multiprocessing
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nettrain.backends import open_backend
from nettrain.config import load_config
from nettrain.engine import Engine
from nettrain.engine.inference.decoder import Decoder, Sampling
from nettrain.layers import Softmax
from nettrain.machine import thread_count
from nettrain.network import Entry, Network
from nettrain.network.pretrained import Pretrained
from nettrain.network.pretrained.llama import Llama
from nettrain.spec import INPUT, InputSpec, Signature, TargetSpec

PROMPT, LENGTH, LONG_PROMPT = [1] * 8, 128, [1] * 896
SMOLLM2 = Llama(
    vocabulary=49152, width=576, inner_width=1536, blocks=30, heads=9, key_heads=3, positions=1024, tied=True
)
# GPT-NeoX has the very layers of configs/shakespeare-transformer.yaml.
NEOX = {"vocab_size": 66, "hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
NEOX |= {"num_attention_heads": 6, "rotary_pct": 1.0, "use_parallel_residual": False}


@contextmanager
def turn():
    """On a GPU the sides compile at the same time, but they are timed one by one."""
    with open(__file__) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def report(shape, side, rate):
    print(f"{shape:12}{side:44}{rate:10,.1f} tokens a second", flush=True)


def rate_of(generate, rounds=3):
    """`generate` returns the number of tokens that it has written."""
    rates = []
    with turn():
        for _ in range(rounds):
            started = time.perf_counter()
            rates.append(generate() / (time.perf_counter() - started))
    return max(rates)


def decoder_of(shape, device):
    if shape == "smollm2":
        entries, tokens, window = [Entry(Pretrained("", SMOLLM2)), Entry(Softmax(tied=True))], 49152, 1024
    else:
        config = load_config(Path(__file__).parents[2] / "configs/shakespeare-transformer.yaml")
        entries, tokens, window = config.network, NEOX["vocab_size"], config.data.window
    target = TargetSpec(("",) * tokens, stepwise=True, next_token=True)
    network = Network(entries, Signature({INPUT: InputSpec((window, 1), tokens=tokens)}, target))
    engine = Engine(network, open_backend(device, "float32"))
    engine.load(network.initial_weights(0))
    return Decoder(engine, window)


def nettrain(shape, device):
    decoder = decoder_of(shape, device)
    ways = {"": Sampling(0), ", drawing": Sampling(), ", with top-k and top-p": Sampling(1, 0, 40, 0.9)}
    for name, sampling in ways.items():
        list(decoder.tokens(PROMPT, 32, sampling))
        rate = rate_of(lambda way=sampling: len(list(decoder.tokens(PROMPT, LENGTH, way))), 1 if name else 3)
        report(shape, f"nettrain{name}", rate)
    if shape == "smollm2":
        later = decoder.tokens(LONG_PROMPT, LENGTH, Sampling(0))
        for _ in range(16):  # The prompt is read with the first of these.
            next(later)
        report(shape, f"nettrain, after {len(LONG_PROMPT)} tokens", rate_of(lambda: len(list(later)), 1))


def transformers(shape, device, dtype="float32"):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    options = SMOLLM2.published_config() if shape == "smollm2" else {"model_type": "gpt_neox", **NEOX}
    with torch.device(device):
        config = AutoConfig.for_model(**options | {"eos_token_id": None})
        model = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype)).eval()
    prompt, cache = torch.tensor([PROMPT], device=device), "static" if device == "cuda" else None

    def generate(length=LENGTH):
        options = {"max_new_tokens": length, "do_sample": False, "cache_implementation": cache}
        return len(model.generate(prompt, **options)[0].tolist()) - len(PROMPT)

    generate(LENGTH if cache else 4)
    report(shape, f"transformers in {dtype}", rate_of(generate))


def transformers_bf16(shape, device):
    transformers(shape, device, "bfloat16")


def llama_cpp(shape, device):
    """Its own benchmark, which neither reads a prompt nor chooses tokens."""
    if shape == "smollm2":
        with tempfile.TemporaryDirectory() as folder, turn():
            write_gguf(path := os.path.join(folder, "model.gguf"), SMOLLM2)
            options = f"-p 0 -n {LENGTH} -r 3 -t {thread_count()} -o json".split()
            (found,) = json.loads(subprocess.check_output(["llama-bench", "-m", path, *options]))
        report(shape, "llama.cpp", max(found["samples_ts"]))


def write_gguf(path, model):
    import gguf

    writer, width, inner = gguf.GGUFWriter(path, "llama"), model.width, model.inner_width
    writer.add_context_length(model.positions)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_block_count(model.blocks)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.key_heads)
    writer.add_layer_norm_rms_eps(model.epsilon)
    writer.add_vocab_size(model.vocabulary)
    writer.add_tokenizer_model("none")
    keys, generator = width // model.heads * model.key_heads, np.random.default_rng(0)
    block = {"attn_q": (width, width), "attn_k": (keys, width), "attn_v": (keys, width)}
    block |= {"attn_output": (width, width), "attn_norm": (width,), "ffn_norm": (width,)}
    block |= {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    shapes = {f"blk.{at}.{name}": each for at in range(model.blocks) for name, each in block.items()}
    for name, each in ({"token_embd": (model.vocabulary, width), "output_norm": (width,)} | shapes).items():
        writer.add_tensor(f"{name}.weight", (generator.random(each, np.float32) - 0.5) / 10)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


SIDES = {side.__name__: side for side in (nettrain, transformers, transformers_bf16, llama_cpp)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--shapes", nargs="+", default=["smollm2", "shakespeare"])
    parser.add_argument("--sides", nargs="+", choices=SIDES)
    asked = parser.parse_args()
    usual = ["nettrain", "transformers", "transformers_bf16" if asked.device == "cuda" else "llama_cpp"]
    processes = [
        multiprocessing.get_context("spawn").Process(target=SIDES[side], args=(shape, asked.device))
        for shape in asked.shapes
        for side in asked.sides or usual
    ]
    for process in processes:
        process.start()
        if asked.device == "cpu":
            process.join()
    for process in processes:
        process.join()
    raise SystemExit(any(process.exitcode for process in processes))


if __name__ == "__main__":
    main()
