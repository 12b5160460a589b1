"""Finds the work next to a matrix product that cuBLASLt can do on the way."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nettrain.backends.cuda.card import Card
from nettrain.backends.cuda.fusion.own_products import is_own
from nettrain.backends.cuda.tasks import Product
from nettrain.plan import Array, Precision, Tensor
from nettrain.plan.expressions import plain
from nettrain.plan.operations import Assign, ColumnSum, MatMul, Operation


def with_products(
    operations: list[Operation],
    members: int,
    precision: Precision,
    card: Card,
    supported: Callable[[Product], bool],
) -> list[Operation | Product]:
    """Each MatMul becomes a Product, and the operations that it absorbs are left out."""
    readers: dict[Tensor, list[Operation]] = defaultdict(list)
    for operation in operations:
        for tensor in {view.tensor for view in operation.reads}:
            readers[tensor].append(operation)
    passed: set[Operation] = set()
    work: list[Operation | Product] = []
    for operation in operations:
        if operation in passed:
            continue
        passed.add(operation)
        if not isinstance(operation, MatMul):
            work.append(operation)
            continue
        product = Product(
            operation, operation.written.tensor, precision, is_own(operation, members, precision, card)
        )
        for other, fused in _fusions(product, readers):
            possible = other not in passed and other.written.tensor.dtype == product.out.dtype
            if possible and (product.own or supported(fused)):
                passed.add(other)
                product = fused
                break
        work.append(product)
    return work


def _fusions(product: Product, readers: dict[Tensor, list[Operation]]) -> list[tuple[Operation, Product]]:
    matmul = product.matmul
    if matmul.transpose_a and product.own:  # cuBLASLt can do this too, but only with its slower kernels.
        sums = (op for op in readers[matmul.b] if isinstance(op, ColumnSum) and op.value is matmul.b)
        return [(op, replace(product, b_sums=op.written.tensor)) for op in sums]
    out: Array = product.out
    match readers[out]:
        case [Assign(Tensor(life="temporary") as y, value) as only] if plain(value) is np.maximum(out, 0):
            return [(only, replace(product, out=y, relu=True))]
    return []
