"""Matrix products through cuBLASLt.

It counts column by column, so it sees each of our matrices transposed, and computes outᵀ = bᵀ aᵀ.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np
from nvmath.bindings import cublasLt as lt

from nettrain.backends.cuda.layout import pitch
from nettrain.backends.cuda.runtime.gpu import Gpu, Memory
from nettrain.backends.cuda.runtime.tuning import Tuning
from nettrain.backends.cuda.tasks import Launch, Product
from nettrain.errors import RunError
from nettrain.plan import Plan, Precision, Tensor
from nettrain.plan.operations import MatMul

CANDIDATES = 16
LARGEST_WORKSPACE = 32 << 20
CUDA_R_32F, CUDA_R_16BF = 0, 14
COMPUTE_32F, COMPUTE_32F_FAST_TF32 = 68, 77
ONE, ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


class Cublas:
    def __init__(self, gpu: Gpu, tuning: Tuning) -> None:
        self.gpu, self.tuning, self.handle = gpu, tuning, lt.create()
        weakref.finalize(self, lt.destroy, self.handle).atexit = False
        self._setup = f"{gpu.name} with cuBLASLt {lt.get_version()}"

    def warm_up(self, precision: Precision) -> None:
        """The first question about a precision loads its kernels. Scores are always in float32."""
        for each in (precision, "float32"):
            plan = Plan(each)
            square = plan.temporary((256, 256))
            self.supports(Product(MatMul(square, square, square), square, each))

    def supports(self, product: Product) -> bool:
        return _Problem(self, product).count > 0

    def launch_of(self, product: Product, addresses: Sequence[int], tune: bool) -> Launch:
        problem = _Problem(self, product)
        if not problem.count:
            raise RunError(
                f"cuBLASLt has no way to compute this product on the {self.gpu.name}: {problem.key}."
            )

        def fastest() -> int:
            times = [self.gpu.seconds(problem.launch(choice), addresses) for choice in range(problem.count)]
            return int(np.argmin(times))

        tuned = tune and problem.count > 1
        return problem.launch(self.tuning.choose("cublas", self._setup, problem.key, fastest) if tuned else 0)


class _Problem:
    """A product's descriptors, and the algorithms that the library proposes for it."""

    def __init__(self, cublas: Cublas, product: Product) -> None:
        self.cublas, matmul, (rows, columns, depth) = cublas, product.matmul, product.sizes
        epilogue = "_".join((["RELU"] if product.relu else []) + (["BIAS"] if matmul.bias else []))
        transposes = int(matmul.transpose_a), int(matmul.transpose_b)
        self.key = f"{rows}x{columns}x{depth} {product.precision} transposes={transposes} epilogue={epilogue}"
        self.key += f" count={product.count}" if product.count > 1 else ""

        compute = COMPUTE_32F_FAST_TF32 if product.precision == "tf32" else COMPUTE_32F
        self.description = self._owned(lt.matmul_desc_create(compute, CUDA_R_32F), lt.matmul_desc_destroy)
        self._set("TRANSA", transposes[1])
        self._set("TRANSB", transposes[0])
        self._set("EPILOGUE", lt.Epilogue[epilogue or "DEFAULT"])
        if matmul.bias:
            # Proposals depend on its alignment. Each launch sets the real one.
            self._set("BIAS_POINTER", 256)
            if product.count > 1:
                self._set("BIAS_BATCH_STRIDE", product.stride(matmul.bias))

        self.a = self._layout(product, matmul.a, *((depth, rows) if matmul.transpose_a else (rows, depth)))
        self.b = self._layout(
            product, matmul.b, *((columns, depth) if matmul.transpose_b else (depth, columns))
        )
        self.out = self._layout(product, product.out, rows, columns)
        self.proposals = lt.MatmulHeuristicResult(CANDIDATES)
        self.count = self._propose()

    def launch(self, choice: int) -> Launch:
        proposal = self.proposals[choice]
        size = int(proposal.workspace_size)
        workspace = self.cublas.gpu.zeros(size)  # Its own, since products may run at the same time.
        return lambda addresses: self._multiply(proposal.ptr, workspace, size, *addresses)

    def _multiply(
        self, algorithm: int, workspace: Memory, size: int, a: int, b: int, out: int, vector: int = 0
    ) -> None:
        if vector:
            self._set("BIAS_POINTER", vector)
        operands = (ONE.ctypes.data, b, self.b, a, self.a, ZERO.ctypes.data, out, self.out, out, self.out)
        stream = cupy.cuda.get_current_stream().ptr
        lt.matmul(self.cublas.handle, self.description, *operands, algorithm, workspace.ptr, size, stream)

    def _propose(self) -> int:
        preference = self._owned(lt.matmul_preference_create(), lt.matmul_preference_destroy)
        # Partial sums are kept in float32, never in the output's bf16.
        wishes = {
            "MAX_WORKSPACE_BYTES": LARGEST_WORKSPACE,
            "REDUCTION_SCHEME_MASK": lt.ReductionScheme.COMPUTE_TYPE,
        }
        for name, wish in wishes.items():
            attribute = lt.MatmulPreferenceAttribute[name]
            value = np.array([wish], lt.get_matmul_preference_attribute_dtype(attribute))
            lt.matmul_preference_set_attribute(preference, attribute, value.ctypes.data, value.nbytes)
        found = np.zeros(1, np.int32)
        problem = (self.cublas.handle, self.description, self.b, self.a, self.out, self.out)
        try:
            lt.matmul_algo_get_heuristic(
                *problem, preference, CANDIDATES, self.proposals.ptr, found.ctypes.data
            )
        except lt.cuBLASLtError as error:
            if "NOT_SUPPORTED" not in str(error):
                raise
        return int(found[0])

    def _layout(self, product: Product, tensor: Tensor, rows: int, columns: int) -> int:
        kind = CUDA_R_16BF if product.out.dtype == "bf16" else CUDA_R_32F
        layout = self._owned(
            lt.matrix_layout_create(kind, columns, rows, pitch(tensor)), lt.matrix_layout_destroy
        )
        batch = {"BATCH_COUNT": product.count, "STRIDED_BATCH_OFFSET": product.stride(tensor)}
        for name, setting in batch.items() if product.count > 1 else ():
            attribute = lt.MatrixLayoutAttribute[name]
            value = np.array([setting], lt.get_matrix_layout_attribute_dtype(attribute))
            lt.matrix_layout_set_attribute(layout, attribute, value.ctypes.data, value.nbytes)
        return layout

    def _set(self, name: str, setting: int) -> None:
        attribute = lt.MatmulDescAttribute[name]
        value = np.array([setting], lt.get_matmul_desc_attribute_dtype(attribute))
        lt.matmul_desc_set_attribute(self.description, attribute, value.ctypes.data, value.nbytes)

    def _owned(self, handle: int, destroy: Any) -> int:
        weakref.finalize(self, destroy, handle).atexit = False
        return handle
