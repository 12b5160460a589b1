"""The lines of `train` for the recipes that need no more than plain AdamW."""


def adamw_lines(epochs: int, batch_size: int, rate: float, decay: float) -> list[str]:
    return [
        "# AdamW, with a learning rate that falls along a cosine.",
        f"epochs: {epochs}",
        f"batch_size: {batch_size}",
        f"learning_rate: {rate}",
        f"weight_decay: {decay}",
    ]
