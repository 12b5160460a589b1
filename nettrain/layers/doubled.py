"""A 3 × 3 convolution of repeated pixels, as on a U-Net's way up, in four ninths of the multiplications.

After `upsample: 2`, a window covers only 2 × 2 different pixels. So the convolution equals a transposed one
of the small image, with 4 × 4 sums of the taps. Neither the large image nor a `concat` of it is then written.
"""

import operator
from functools import reduce
from itertools import accumulate

import numpy as np

from nettrain.plan import Plan, Tensor
from nettrain.plan.images import Convolve, InputGradient, Window

SAME, TRANSPOSED = Window((3, 3), 1, (1, 1), (1, 1)), Window((4, 4), 2, (1, 1), (1, 1))
SUMS = np.array([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])  # along one axis: the taps in each of the four
LEAST_PIXELS = 8  # in the batch for each channel, or summing the taps would cost more than it saves


def suits(plan: Plan, x: Tensor, window: Window) -> bool:
    doubled = [part for part in plan.joined.get(x, [x]) if part in plan.doubled]
    return window == SAME and any(part.rows >= LEAST_PIXELS * part.columns for part in doubled)


def convolve(plan: Plan, x: Tensor, weight: Tensor) -> Tensor:
    """The sum of a convolution for each of the images that `x` joins."""
    parts, filters, results = plan.joined.get(x, [x]), weight.columns, []
    taps = plan.reshape(plan.compute(weight, weight.dtype), (SAME.area, x.columns * filters))
    for part, end in zip(parts, accumulate(part.columns for part in parts), strict=True):
        own = plan.compute(taps.part((end - part.columns) * filters, end * filters))
        out = plan.temporary((*x.shape[:-1], filters))
        if part in plan.doubled:
            sums = plan.matmul(plan.compute(plan.constant(np.kron(SUMS, SUMS))), own)
            turned = plan.permute(plan.reshape(sums, (*TRANSPOSED.size, part.columns, filters)), (0, 1, 3, 2))
            results.append(plan.append(InputGradient(out, TRANSPOSED, turned, plan.doubled[part])))
        else:
            results.append(
                plan.append(Convolve(out, SAME, part, plan.reshape(own, (*SAME.size, part.columns, filters))))
            )
    return plan.compute(reduce(operator.add, results))
