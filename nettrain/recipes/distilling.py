"""The keys by which a table's blend is distilled into one network."""

import math

from nettrain.layers import LAYERS, Head
from nettrain.recipes.recipe import Effort, Explained, Keys, Problem

# With more, the mixed rows and the teacher's answers would outgrow the memory.
MOST_INPUTS, MOST_OUTPUTS = 2000, 100
USUAL_ROWS = 16_000
# By effort and whether there is a GPU: the rows of the transfer set, its epochs and its batch size.
LESSONS: dict[tuple[Effort, bool], tuple[int, int, int]] = {
    ("normal", False): (200_000, 14, 256),
    ("best", False): (500_000, 20, 512),
    ("normal", True): (500_000, 20, 512),
    ("best", True): (1_000_000, 30, 512),
}


# By the same: how many teachers vote by neighbours, and the most rows at which they earn their time.
VOTERS: dict[tuple[Effort, bool], tuple[int, int]] = {
    ("normal", False): (1, 16_000),
    ("best", False): (2, 30_000),
    ("normal", True): (2, 60_000),
    ("best", True): (4, 100_000),
}
LEAST_VOTERS_ROWS, LEAST_VOTERS_SECONDS = 200, 60  # the latter of a time limit
VOTING_BATCH = 1024  # A row's neighbours are those of its batch, so a larger one teaches nearer ones.
PAIR_MULTIPLICATIONS = 45  # take as long as one row's vote for another, and training on it twice as long


def voting_multiplications(problem: Problem, folds: int, epochs: float) -> float:
    """The work of the teachers' votes, in training and in validation."""
    pairs = problem.rows * (problem.rows + 2 * (folds - 1) * min(VOTING_BATCH, problem.rows))
    return len(_teachers(problem)) * epochs * pairs * PAIR_MULTIPLICATIONS


def _is_distilled(problem: Problem) -> bool:
    head = LAYERS[problem.head or "softmax"]
    is_small = problem.dataset.train.features <= MOST_INPUTS and problem.outputs <= MOST_OUTPUTS
    is_taught = issubclass(head, Head) and "train.distill" in head.accepts
    return problem.effort != "quick" and is_small and is_taught and not problem.settings.inputs


def _teachers(problem: Problem) -> list[Keys]:
    """Later rows have no near neighbours in time, so a table with a time or a date gets none."""
    if not _is_distilled(problem) or problem.head not in ("softmax", "mse", "multilabel"):
        return []
    count, most_rows = VOTERS[problem.effort, problem.has_gpu]
    is_hurried = (problem.time_limit or math.inf) < LEAST_VOTERS_SECONDS
    is_plain = not problem.settings.targets and problem.settings.time is None and not problem.features.dates
    if is_hurried or not is_plain or not LEAST_VOTERS_ROWS <= problem.rows <= most_rows:
        return []
    width = min(8, 256 // max(problem.input.continuous, 1))
    codes = {"encoding": ["bins", "waves"], "size": 16, "width": width} if width else {"encoding": []}
    rates = {"train.batch_size": VOTING_BATCH, "train.weight_decay": 0.02, "train.average": None}
    return [
        {"network": [{"columns": codes | {"l1": l1}}, *hidden, {"neighbors": {"size": 16}}]}
        | {"train.learning_rate": 0.03 if hidden else 0.05, **rates}
        for hidden in ([], [{"dense": 128}, "silu"])
        for l1 in (1e-4, 3e-3)
    ][:count]


def distill_keys(problem: Problem) -> Keys:
    if not _is_distilled(problem):
        return {}
    features = problem.dataset.train.features
    rows, epochs, batch_size = LESSONS[problem.effort, problem.has_gpu]
    rows = min(round(rows * math.sqrt(problem.rows / USUAL_ROWS)), 200 * problem.rows)
    rows = min(max(rows, 2 * problem.rows), (1 << 27) // max(features, 1))
    reason = "One small network then learns the blend's answers on so many mixed rows, and is the model."
    keys: Keys = {"rows": int(float(f"{rows:.2g}")), "epochs": epochs, "batch_size": batch_size}
    if teachers := _teachers(problem):
        reason += " The `teachers` join the blend only to teach it, since they hold training rows."
        keys["teachers"] = teachers
    return {"distill": Explained(reason, keys)}
