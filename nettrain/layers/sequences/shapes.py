from nettrain.layers.base import ShapeError
from nettrain.plan import Shape


def require_sequence(shape: Shape) -> None:
    if len(shape) != 2:
        raise ShapeError(
            "a sequence",
            "Put it before any global_pool or flatten entry. "
            "To read an array or a table as sequences, set data.sequence.",
        )
