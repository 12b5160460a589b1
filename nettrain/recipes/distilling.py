"""The keys by which a table's blend is distilled into one network."""

import math

from nettrain.layers import LAYERS, Head
from nettrain.recipes.recipe import Effort, Explained, Keys, Problem

# With more, the mixed rows and the teacher's answers would outgrow the memory.
MOST_INPUTS, MOST_OUTPUTS = 2000, 100
USUAL_ROWS = 16_000
# By effort and whether there is a GPU: the rows of the transfer set, its epochs and its batch size.
LESSONS: dict[tuple[Effort, bool], tuple[int, int, int]] = {
    ("normal", False): (120_000, 20, 256),
    ("best", False): (300_000, 30, 512),
    ("normal", True): (300_000, 30, 512),
    ("best", True): (600_000, 50, 512),
}


def distill_keys(problem: Problem) -> Keys:
    head, features = LAYERS[problem.head or "softmax"], problem.dataset.train.features
    assert issubclass(head, Head)
    is_suited = features <= MOST_INPUTS and problem.outputs <= MOST_OUTPUTS and not problem.settings.inputs
    if problem.effort == "quick" or not is_suited or "train.distill" not in head.accepts:
        return {}
    rows, epochs, batch_size = LESSONS[problem.effort, problem.has_gpu]
    rows = min(round(rows * math.sqrt(problem.rows / USUAL_ROWS)), 100 * problem.rows)
    rows = min(max(rows, 2 * problem.rows), (1 << 27) // max(features, 1))
    reason = "One small network then learns the blend's answers on so many mixed rows, and is the model."
    keys = {"rows": int(float(f"{rows:.2g}")), "epochs": epochs, "batch_size": batch_size}
    return {"distill": Explained(reason, keys)}
