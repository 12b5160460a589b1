"""A tiny Whisper with random weights, and what Hugging Face Transformers makes of any such folder."""

import numpy as np

from tests.pretrained.published import write

MELS, WIDTH, BLOCKS = 80, 16, 2


def tiny(folder, positions=1500):
    modules = {"conv1": (WIDTH, MELS, 3), "conv2": (WIDTH, WIDTH, 3), "layer_norm": (WIDTH,)}
    for block in (f"layers.{number}" for number in range(BLOCKS)):
        modules |= {f"{block}.self_attn.{each}_proj": (WIDTH, WIDTH) for each in ("q", "k", "v", "out")}
        modules |= {f"{block}.{each}_layer_norm": (WIDTH,) for each in ("self_attn", "final")}
        modules |= {f"{block}.fc1": (24, WIDTH), f"{block}.fc2": (WIDTH, 24)}
    shapes = {f"{name}.weight": shape for name, shape in modules.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in modules.items() if "k_proj" not in name}
    shapes["embed_positions.weight"] = (positions, WIDTH)
    sizes = {"d_model": WIDTH, "encoder_ffn_dim": 24, "encoder_layers": BLOCKS, "encoder_attention_heads": 2}
    config = {"model_type": "whisper", "num_mel_bins": MELS, "max_source_positions": positions, **sizes}
    tensors = {f"model.encoder.{name}": shape for name, shape in shapes.items()}
    return write(folder, config, tensors | {"model.decoder.layer_norm.bias": (WIDTH,)})


def blocks_by_transformers(folder, samples, dtype="float64"):
    """The steps after each block, for a sound as long as the encoder's positions."""
    import torch
    from safetensors.torch import load_file
    from transformers import WhisperConfig, WhisperFeatureExtractor
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    encoder, stored = (
        WhisperEncoder(WhisperConfig.from_pretrained(folder)),
        load_file(folder / "model.safetensors"),
    )
    encoder.load_state_dict({name[14:]: each for name, each in stored.items() if "model.encoder." in name})
    mels = WhisperFeatureExtractor()._np_extract_fbank_features(samples[None], "cpu")
    with torch.no_grad():
        outputs = encoder.to(getattr(torch, dtype)).eval()(
            torch.tensor(mels.astype(dtype)), output_hidden_states=True
        )
    return np.stack([*outputs.hidden_states[1:-1], outputs.last_hidden_state])[:, 0]
