"""BERT (Devlin and others, arXiv 1810.04805) and its kin, DistilBERT, RoBERTa and XLM-R."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from annotated_types import Ge

from nettrain.layers import LAYERS, Dropout, Expression, GlobalPool, L2Norm, Positions, TokenEmbedding
from nettrain.layers.base import Fraction, Size
from nettrain.layers.norms import Epsilon
from nettrain.layers.sequences.tokens import FirstPieces
from nettrain.network.entries import Entry
from nettrain.network.pretrained.architecture import (
    Architecture,
    Part,
    Pool,
    Published,
    ReadJson,
    Unsupported,
    Values,
    attention,
    dense,
    layer_norm,
    renamed,
)
from nettrain.plan import Shape
from nettrain.spec import PIECES

MODEL_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta")
# Keys of config.json, with the only value of each that we have.
FIXED = {
    "hidden_act": "gelu",
    "activation": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}
OPTIONS = {  # BERT's name for each, and DistilBERT's
    "vocabulary": ("vocab_size",),
    "width": ("hidden_size", "dim"),
    "inner_width": ("intermediate_size", "hidden_dim"),
    "blocks": ("num_hidden_layers", "n_layers"),
    "heads": ("num_attention_heads", "n_heads"),
    "epsilon": ("layer_norm_eps",),
    "dropout": ("hidden_dropout_prob", "dropout"),
    "padding_token": ("pad_token_id",),
}
# From the names of other models' tensors to BERT's own
RENAMINGS = {
    r"^(bert|distilbert|roberta)\.": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"^transformer\.": "encoder.",
    r"\.q_lin\.": ".self.query.",
    r"\.k_lin\.": ".self.key.",
    r"\.v_lin\.": ".self.value.",
    r"\.out_lin\.": ".output.dense.",
    r"\.sa_layer_norm\.": ".attention.output.LayerNorm.",
    r"\.ffn\.lin1\.": ".intermediate.dense.",
    r"\.ffn\.lin2\.": ".output.dense.",
    r"\.output_layer_norm\.": ".output.LayerNorm.",
}
POOLS = {"cls_token": "first", "cls": "first", "mean_tokens": "mean", "mean": "mean"}
POOLS |= {"max_tokens": "max", "max": "max"}


@dataclass(frozen=True, kw_only=True)
class Bert(Architecture):
    """Blocks of attention and of two dense layers, each added to its input and then normalised.

    As published, training also drops attention's weights. Here it drops only the layers' outputs.
    """

    kind = "bert"
    unused = ("pooler.", "cls.", "lm_head.", "vocab_", "classifier.", "qa_outputs.", "_ids")

    vocabulary: Size
    width: Size
    inner_width: Size
    blocks: Size
    heads: Size
    positions: Size  # the most tokens that it can read
    window: Size  # the most that it was made to read
    first_position: Annotated[int, Ge(0)] = 0  # the row of the published table that a text starts at
    padding_token: Annotated[int, Ge(0)] = 0
    segments: bool = True  # whether it has a vector for each of a pair of texts. One alone takes the first.
    epsilon: Epsilon = 1e-12
    dropout: Fraction = 0.1
    pool: Literal["mean", "first", "max"] = "mean"
    unit_length: bool = False  # of the pooled vector
    lower_case: bool = False  # whether texts are brought to it before the tokenizer sees them
    words: bool = False  # whether the data is sequences of words, each of which its first piece stands for

    @classmethod
    def described_by(cls, config: Mapping[str, Any], read: ReadJson) -> dict[str, Any] | None:
        if (kind := config.get("model_type")) not in MODEL_TYPES:
            return None
        for key, value in FIXED.items():
            if config.get(key, value) != value:
                raise Unsupported(f"{kind} with {key} {config[key]}")
        given = ((ours, config.get(key)) for ours, keys in OPTIONS.items() for key in keys)
        options = {ours: value for ours, value in given if value is not None}
        # RoBERTa counts its positions from just after the number of its padding token.
        first = options.setdefault("padding_token", 1) + 1 if "roberta" in kind else 0
        positions = config["max_position_embeddings"] - first
        options |= {"positions": positions, "first_position": first, "segments": kind != "distilbert"}
        options |= _sentence_options(read)
        return options | {"window": min(options.get("window") or positions, positions)}

    def own_name(self, published: str) -> str:
        for theirs, ours in RENAMINGS.items():
            published = re.sub(theirs, ours, published)
        return published

    def block_ends(self) -> list[str]:
        return [f"block{number + 1}" for number in range(self.blocks)]

    def parts(self, pool: Pool | None = None) -> list[Part]:
        """A `pool` of the config's own replaces all that the repository declares."""
        parts = [
            *self._embeddings(),
            *(part for number in range(self.blocks) for part in self._block(number)),
        ]
        if self.words:
            parts[0] = replace(parts[0], entry=replace(parts[0].entry, source=PIECES))
        if self.words and pool in (None, "none"):
            return [*parts, Part(Entry(FirstPieces()))]
        if pool != "none":
            parts.append(Part(Entry(GlobalPool(pool or self.pool))))
        return parts + ([Part(Entry(L2Norm()))] if self.unit_length and not pool else [])

    def _embeddings(self) -> Iterator[Part]:
        def positions(published: Published, shape: Shape) -> dict[str, Values]:
            table = published("embeddings.position_embeddings.weight")[self.first_position :]
            segment = published("embeddings.token_type_embeddings.weight")[0] if self.segments else 0
            return {"table": table + segment}

        yield renamed(TokenEmbedding(self.width), {"table": "embeddings.word_embeddings.weight"})
        yield Part(Entry(Positions(self.positions)), positions)
        yield layer_norm(self.epsilon, "embeddings.LayerNorm")
        yield Part(Entry(Dropout(self.dropout), name="block0"))

    def _block(self, number: int) -> Iterator[Part]:
        prefix, name = f"encoder.layer.{number}", f"block{number + 1}"
        yield attention(self.heads, f"{prefix}.attention.self", f"{prefix}.attention.output.dense")
        yield from self._residual(f"block{number}", f"{prefix}.attention.output", f"{name}_attended")
        yield dense(self.inner_width, f"{prefix}.intermediate.dense")
        yield Part(Entry(LAYERS["gelu"]()))
        yield dense(self.width, f"{prefix}.output.dense")
        yield from self._residual(f"{name}_attended", f"{prefix}.output", name)

    def _residual(self, skip: str, prefix: str, name: str) -> Iterator[Part]:
        yield Part(Entry(Dropout(self.dropout)))
        yield Part(Entry(Expression(f"x + {skip}")))
        yield layer_norm(self.epsilon, f"{prefix}.LayerNorm", name)


def _sentence_options(read: ReadJson) -> dict[str, Any]:
    """What a sentence-transformers repository declares. Its modules are named here, and never imported."""
    if not (modules := read("modules.json")):
        return {}
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise Unsupported(f"sentence-transformers' modules {', '.join(kinds)}")
    if not re.fullmatch(r"\w+", folder := modules[1]["path"]) or not (pool := read(f"{folder}/config.json")):
        raise ValueError(f"modules.json names {folder}/config.json, which is not there")
    flags = [key.removeprefix("pooling_mode_") for key, value in pool.items() if value is True]
    modes = [str(pool["pooling_mode"])] if "pooling_mode" in pool else flags
    modes = [mode for mode in modes if mode != "include_prompt"]
    if len(modes) != 1 or modes[0] not in POOLS:
        raise Unsupported(f"the pooling {' and '.join(modes)}")
    own = read("sentence_bert_config.json") or {}
    return {
        "pool": POOLS[modes[0]],
        "unit_length": "Normalize" in kinds,
        "window": own.get("max_seq_length") or (read("tokenizer_config.json") or {}).get("model_max_length"),
        "lower_case": bool(own.get("do_lower_case")),
    }
