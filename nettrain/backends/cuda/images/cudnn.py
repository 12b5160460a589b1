"""Convolutions through cuDNN's graph API. Only a plan that needs it imports this module."""

import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import cupy

from nettrain.backends.cuda.images.errata import faulty_engines
from nettrain.backends.cuda.images.wide import CudnnCall
from nettrain.backends.cuda.runtime import libraries
from nettrain.backends.cuda.runtime.gpu import Gpu
from nettrain.backends.cuda.runtime.tuning import Tuning
from nettrain.backends.cuda.tasks import Launch
from nettrain.errors import RunError
from nettrain.plan import Shape
from nettrain.plan.images import Convolve, InputGradient

CANDIDATES = 8
LARGEST_WORKSPACE = 256 << 20
# Plans that change from run to run, or round more than the precision says.
BARRED = ("NONDETERMINISTIC", "DOWN_CONVERT_INPUTS", "REDUCED_PRECISION_REDUCTION", "FFT", "WINOGRAD")


class Cudnn:
    def __init__(self, gpu: Gpu, tuning: Tuning) -> None:
        self.gpu, self.tuning, self.library = gpu, tuning, libraries.cudnn_front_end(gpu.card)
        self.handle = self.library.create_handle()
        weakref.finalize(self, self.library.destroy_handle, self.handle).atexit = False
        # Not that of `gpu.card`, which may stand in for an older one: cuDNN runs the real card's code.
        capability = divmod(int(cupy.cuda.Device().compute_capability), 10)
        self.faulty = faulty_engines(capability, libraries.cudnn().version, libraries.cublas().version)
        # A stored choice may be a faulty engine, so leaving those out makes another set-up.
        self._setup = f"{gpu.name} with cuDNN {self.library.backend_version()}"
        self._setup += " without its faulty engines" if self.faulty else ""
        self._problems: dict[str, _Problem] = {}

    def launch_of(self, call: CudnnCall, addresses: Sequence[int], tune: bool) -> Launch:
        key = _key(call)
        try:
            if key not in self._problems:
                self._problems[key] = _Problem(self, call)
            problem = self._problems[key]

            def fastest() -> int:
                plans = islice(problem.plans(), CANDIDATES)
                return min(plans, key=lambda plan: self.gpu.seconds(problem.launch(plan), addresses))

            first = next(problem.plans())
            return problem.launch(self.tuning.choose("cudnn", self._setup, key, fastest) if tune else first)
        except (StopIteration, RuntimeError, self.library.cudnnGraphNotSupportedError) as error:
            raise RunError(
                f"cuDNN has no repeatable way to compute this on the {self.gpu.name}: {key}. {error}\n"
                "Try another train.batch_size or train.precision, or pass --device cpu."
            ) from error


def _key(call: CudnnCall) -> str:
    """Checkpoints store their choices under it."""
    (x, weight, _), geometry = call.shapes, call.geometry
    sizes = f"{_sizes(x)} by {_sizes(weight)} stride={geometry.stride[1]} padding={geometry.before}"
    sizes += f" then {geometry.after}" if geometry.after != geometry.before else ""
    sizes += f" dilation={geometry.dilation}" if geometry.dilation > 1 else ""
    return f"{call.kind.__name__} {sizes} {call.precision}"


def _sizes(shape: Shape) -> list[int]:
    """cuDNN lists the channels second, wherever they lie in memory."""
    count, height, width, channels = shape
    return [count, channels, height, width]


def _strides(shape: Shape) -> list[int]:
    _, height, width, channels = shape
    return [height * width * channels, 1, width * channels, channels]


class _Problem:
    """One convolution as a graph, with the plans that the library proposes for it, best first."""

    def __init__(self, cudnn: Cudnn, call: CudnnCall) -> None:
        self.cudnn, library, types = cudnn, cudnn.library, cudnn.library.data_type
        self.graph = library.pygraph(
            io_data_type=types.BFLOAT16 if call.precision == "bf16" else types.FLOAT,
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            handle=cudnn.handle,
        )
        self.sides, self._faulty = self._describe(call), cudnn.faulty.get(call.kind, ())
        self.graph.validate()
        self.graph.build_operation_graph()
        self.graph.create_execution_plans([library.heur_mode.A, library.heur_mode.FALLBACK])
        # Tensor cores would take float32 for tf32.
        barred = (*BARRED, "TENSOR_CORE") if call.precision == "float32" else BARRED
        self.graph.deselect_numeric_notes([getattr(library.numerical_note, name) for name in barred])
        self.graph.deselect_workspace_greater_than(LARGEST_WORKSPACE)

    def plans(self) -> Iterator[int]:
        for plan in range(self.graph.get_execution_plan_count()):
            # Plans have names such as eng5_k2=1. `deselect_engines` would take eng5 for eng58 too.
            if any(re.match(rf"eng{n}(_|$)", self.graph.get_plan_name_at_index(plan)) for n in self._faulty):
                continue
            with suppress(self.cudnn.library.cudnnGraphNotSupportedError):
                self.graph.build_plan_at_index(plan)
                yield plan

    def launch(self, plan: int) -> Launch:
        self.graph.build_plan_at_index(plan)
        # Its own, since convolutions may run at the same time.
        workspace = self.cudnn.gpu.zeros(self.graph.get_workspace_size_plan_at_index(plan))

        def launch(addresses: Sequence[int]) -> None:
            handle, pointers = self.cudnn.handle, dict(zip(self.sides, addresses, strict=True))
            self.cudnn.library.set_stream(handle, cupy.cuda.get_current_stream().ptr)
            self.graph.execute_plan_at_index(pointers, workspace.ptr, plan, handle)

        return launch

    def _describe(self, call: CudnnCall) -> list[Any]:
        """The graph's tensors, in the order of the call's."""
        graph, geometry, shapes = self.graph, call.geometry, dict(zip(call.sides, call.shapes, strict=True))
        x, weight, y = (
            None if side is call.out else graph.tensor(_sizes(shapes[side]), _strides(shapes[side]))
            for side in call.sides
        )
        options = {
            "pre_padding": list(geometry.before),
            "post_padding": list(geometry.after),
            "stride": list(geometry.stride),
            "dilation": [1, geometry.dilation],
        }
        if call.kind is Convolve:
            out = y = graph.conv_fprop(x, weight, **options)
        elif call.kind is InputGradient:
            out = x = graph.conv_dgrad(y, weight, **options)
        else:
            out = weight = graph.conv_wgrad(x, y, **options)
        out.set_output(True).set_dim(_sizes(shapes[call.out])).set_stride(_strides(shapes[call.out]))
        return [x, weight, y]
