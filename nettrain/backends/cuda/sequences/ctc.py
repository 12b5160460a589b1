"""CTC: the routines of ctc.cuh."""

from nettrain.backends.cuda.ready import Ready, call, template
from nettrain.plan import Tensor
from nettrain.plan.ctc import CtcGradient, CtcLoss


def ctc(operation: CtcLoss) -> Ready:
    x, picks, (batch, steps, columns) = operation.x, operation.picks, operation.x.shape
    name, sweeps, dy = (
        ("gradient", 2, [operation.dy]) if isinstance(operation, CtcGradient) else ("loss", 1, [])
    )
    function = f"{template('Ctc', steps, columns, picks.columns)}::{name}"
    tables = Tensor((batch * sweeps * steps, operation.states))
    return call(function, batch, [operation.out, tables], [x, picks, *dy], ("ctc.cuh",))
