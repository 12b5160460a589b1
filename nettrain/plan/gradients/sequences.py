"""The gradients of the operations on sequences."""

from dataclasses import replace

from nettrain.plan.builder import Plan
from nettrain.plan.ctc import CtcGradient, CtcLoss
from nettrain.plan.expressions import Tensor
from nettrain.plan.gradients.operations import Gradients, gradients_of
from nettrain.plan.sequences import (
    Attend,
    AttendGradient,
    Fold,
    PoolSteps,
    PoolStepsGradient,
    Rotate,
    Scan,
    ScanGradient,
    Span,
    Unfold,
    unfold,
)


@gradients_of.register
def _unfold(operation: Unfold, plan: Plan, dy: Tensor) -> Gradients:
    out = plan.temporary(operation.x.shape)
    yield operation.x, plan.append(Fold(out, operation.span, dy, operation.repeats, operation.lengths))


@gradients_of.register
def _pool_steps(pool: PoolSteps, plan: Plan, dy: Tensor) -> Gradients:
    out = plan.temporary(pool.x.shape)
    yield pool.x, plan.append(PoolStepsGradient(out, pool.span, pool.how, pool.x, pool.lengths, pool.out, dy))


@gradients_of.register
def _scan(scan: Scan, plan: Plan, dy: Tensor) -> Gradients:
    y, size = scan.out, scan.out.columns
    out = plan.temporary((*y.shape[:-1], 4 * size))
    forward = scan.cell, scan.reverse, scan.inputs, scan.weight, scan.bias, scan.lengths
    of_state = plan.append(ScanGradient(out, *forward, y, dy))
    yield scan.inputs, out if scan.cell == "lstm" else out.part(0, 3 * size)
    if scan.cell == "gru":
        of_state = plan.temporary(scan.inputs.shape)
        plan.assign(of_state.part(0, 2 * size), out.part(0, 2 * size))
        plan.assign(of_state.part(2 * size, 3 * size), out.part(3 * size, 4 * size))
    back = -1 if scan.reverse else 1
    previous = unfold(plan, y, Span(1, before=back, after=-back))
    a, b = (plan.reshape(each, (each.rows, each.columns)) for each in (previous, of_state))
    yield scan.weight, plan.matmul(a, b, transpose_a=True)
    if scan.bias:
        yield scan.bias, plan.column_sum(b, scan.bias.dtype)


@gradients_of.register
def _rotate(operation: Rotate, plan: Plan, dy: Tensor) -> Gradients:
    back = replace(operation, out=plan.temporary(dy.shape), qkv=dy, sign=-operation.sign)
    yield operation.qkv, plan.append(back)


@gradients_of.register
def _attend(attend: Attend, plan: Plan, dy: Tensor) -> Gradients:
    forward = attend.heads, attend.causal, attend.qkv, attend.lengths
    yield attend.qkv, plan.append(AttendGradient(plan.temporary(attend.qkv.shape), *forward, attend.out, dy))


@gradients_of.register
def _ctc(loss: CtcLoss, plan: Plan, dy: Tensor) -> Gradients:
    yield loss.x, plan.append(CtcGradient(plan.temporary(loss.x.shape, "float32"), loss.x, loss.picks, dy))
