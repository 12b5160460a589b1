"""Tiny text encoders with random weights, in their publishers' formats, and a reference that runs them."""

import json
import math

import numpy as np
import tokenizers
from safetensors.numpy import load_file, save_file
from tokenizers import models, pre_tokenizers, processors

KINDS = ("bert", "distilbert", "roberta", "xlm-roberta")
TEXTS = ["Où est le café, Zoë?", "東京は晴れ 🙂", "", "a good day and a bad night, " * 3, "good"]
LETTERS = sorted(set("".join(TEXTS).lower() + "abcdefghijklmnopqrstuvwxyz") - {" ", "🙂"})
WIDTH, INNER, HEADS, BLOCKS, POSITIONS = 16, 24, 2, 2, 40
BERT = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "out": "attention.output.dense",
    "first norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "second norm": "output.LayerNorm",
}
DISTILBERT = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "out": "attention.out_lin",
    "first norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "second norm": "output_layer_norm",
}


def tokenizer_for(kind):
    """WordPiece, byte-level BPE or Unigram, as each family has it."""
    if "roberta" not in kind:
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", *LETTERS]
        pieces += [f"##{each}" for each in LETTERS]
        return tokenizers.BertWordPieceTokenizer({piece: at for at, piece in enumerate(pieces)})
    marks = ["<s>", "<pad>", "</s>", "<unk>"]
    if kind == "roberta":
        pieces = [*marks, *sorted(pre_tokenizers.ByteLevel.alphabet()), "oo", "Ġa"]
        merges = [("o", "o"), ("Ġ", "a")]
        own = tokenizers.Tokenizer(models.BPE({piece: at for at, piece in enumerate(pieces)}, merges))
        own.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        pieces = [*marks, "▁", "▁good", "▁bad", *LETTERS]
        own = tokenizers.Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 3))
        own.pre_tokenizer = pre_tokenizers.Metaspace()
    own.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return own


def names_of(kind, block):
    stack, names = ("transformer", DISTILBERT) if kind == "distilbert" else ("encoder", BERT)
    return {role: f"{stack}.layer.{block}.{name}" for role, name in names.items()}


def encoder(folder, kind="bert", pooling=None, seed=0):
    """With a `pooling` it is a sentence-transformers repository, which also normalises."""
    folder.mkdir()
    tokenizer, generator = tokenizer_for(kind), np.random.default_rng(seed)
    tokenizer.enable_truncation(7)  # As published, these two have nothing to do with the model's window.
    tokenizer.enable_padding(length=7)
    tokenizer.save(str(folder / "tokenizer.json"))
    size, offset = tokenizer.get_vocab_size() + 3, 2 * ("roberta" in kind)
    config = {"model_type": kind, "vocab_size": size, "max_position_embeddings": POSITIONS + offset}
    config |= {"pad_token_id": offset // 2}
    shapes = {"embeddings.word_embeddings.weight": (size, WIDTH)}
    shapes |= {"embeddings.position_embeddings.weight": (POSITIONS + offset, WIDTH)}
    if kind == "distilbert":
        config |= {"dim": WIDTH, "hidden_dim": INNER, "n_heads": HEADS, "n_layers": BLOCKS}
    else:
        config |= {"hidden_size": WIDTH, "intermediate_size": INNER, "num_attention_heads": HEADS}
        config |= {"num_hidden_layers": BLOCKS, "type_vocab_size": 2, "layer_norm_eps": 0.01}
        shapes |= {"embeddings.token_type_embeddings.weight": (2, WIDTH)}
    layers = {"embeddings.LayerNorm": (WIDTH,)}
    for block in range(BLOCKS):
        for role, name in names_of(kind, block).items():
            sizes = {"up": (INNER, WIDTH), "down": (WIDTH, INNER)}
            layers[name] = (WIDTH,) if "norm" in role else sizes.get(role, (WIDTH, WIDTH))
    shapes |= {f"{name}.weight": each for name, each in layers.items()}
    shapes |= {f"{name}.bias": each[:1] for name, each in layers.items()}
    prefix = "" if pooling else f"{kind.removeprefix('xlm-')}."
    tensors = {
        prefix + name: np.float32(generator.normal(name.endswith(("Norm.weight", "norm.weight")), 0.3, shape))
        for name, shape in shapes.items()
    }
    save_file(tensors, folder / "model.safetensors")
    files = {"config.json": config}
    if pooling:
        (folder / "1_Pooling").mkdir()
        paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
        modules = [{"type": f"sentence_transformers.models.{each}", "path": paths[each]} for each in paths]
        files |= {"modules.json": modules, "sentence_bert_config.json": {"max_seq_length": 24}}
        files |= {"1_Pooling/config.json": {f"pooling_mode_{pooling}": True, "include_prompt": True}}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def token_ids(folder, text, window=POSITIONS):
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    *ids, end = tokenizer.encode(text).ids
    return [*ids[: window - 1], end]


def steps_by_numpy(folder, ids):
    """One text's last hidden states, in float64, straight from the paper's formulas."""
    config, stored = json.loads((folder / "config.json").read_text()), load_file(folder / "model.safetensors")
    kind = config["model_type"]
    tensors = {name.split("rta.")[-1].split("bert.")[-1]: np.float64(each) for name, each in stored.items()}

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(x, name):
        deviation = np.sqrt(x.var(-1, keepdims=True) + config.get("layer_norm_eps", 1e-12))
        return (x - x.mean(-1, keepdims=True)) / deviation * tensors[f"{name}.weight"] + tensors[
            f"{name}.bias"
        ]

    x = tensors["embeddings.word_embeddings.weight"][ids]
    x = x + tensors["embeddings.position_embeddings.weight"][np.arange(len(ids)) + 2 * ("roberta" in kind)]
    x = norm(x + tensors.get("embeddings.token_type_embeddings.weight", [0])[0], "embeddings.LayerNorm")
    for block in range(BLOCKS):
        names = names_of(kind, block)
        q, k, v = (linear(x, names[each]).reshape(len(ids), HEADS, -1) for each in ("query", "key", "value"))
        scores = np.exp(np.einsum("qhd,khd->hqk", q, k) / math.sqrt(WIDTH / HEADS))
        mixed = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), v).reshape(x.shape)
        x = norm(x + linear(mixed, names["out"]), names["first norm"])
        up = linear(x, names["up"])
        up = up * (1 + np.vectorize(math.erf)(up / math.sqrt(2))) / 2
        x = norm(x + linear(up, names["down"]), names["second norm"])
    return x


def steps_by_transformers(model, texts):
    """From each text's token numbers."""
    import torch
    import transformers

    network = transformers.AutoModel.from_pretrained(str(model), dtype=torch.float64).eval()
    with torch.no_grad():
        return [network(torch.tensor([ids])).last_hidden_state[0].numpy() for ids in texts]
