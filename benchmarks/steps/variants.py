"""The ways in which each library is run, and the workloads on which each is worth trying.

A variant's name begins with its library.
"""

from dataclasses import dataclass, field

from benchmarks.steps.workloads import COMPARED, DENSE, IMAGES, PUBLISHED, SEQUENCES

EVERY = [*PUBLISHED, *IMAGES, *SEQUENCES, *DENSE]  # Those that are slowest to compile come first.
WITH_PEERS = [*PUBLISHED, *IMAGES, *SEQUENCES, *COMPARED]
RECURRENT = [name for name, w in SEQUENCES.items() if w.is_recurrent]
FEEDFORWARD = [name for name in WITH_PEERS if name not in RECURRENT]
LSTMS = [name for name in RECURRENT if SEQUENCES[name].kind == "lstm"]
ENCODERS = [name for name, w in PUBLISHED.items() if w.is_encoder]
LARGE = ["wide", "speech", "glu", "residual", "tcn", "gated", "gpt", *IMAGES, *PUBLISHED]

LOOPS_IN_GRAPH = (
    "--xla_gpu_enable_command_buffer=+WHILE --xla_gpu_command_buffer_unroll_loops=true "
    "--xla_gpu_graph_min_graph_size=1"
)
CONCURRENT_KERNELS = "--xla_gpu_command_buffer_scheduling_mode=CONCURRENT"


@dataclass(frozen=True)
class Variant:
    workloads: list[str]
    options: dict = field(default_factory=dict)  # for its library's `prepare`
    environment: dict = field(default_factory=dict)


COMPILED = {"mode": "default"}
USUAL = {
    "torch-compile": Variant(FEEDFORWARD, COMPILED),
    "torch-graph": Variant(RECURRENT),  # The compiler leaves cuDNN's recurrent layers as they are.
    "jax": Variant(WITH_PEERS),
    "nettrain": Variant(EVERY),
}
FURTHER = {
    "torch-persistent": Variant(RECURRENT, {"persistent": True}),
    "jax-graph": Variant([*RECURRENT, *COMPARED], environment={"XLA_FLAGS": LOOPS_IN_GRAPH}),
    "torch-optimizer": Variant([*LARGE, "speech-compact"], COMPILED | {"compile_optimizer": True}),
    "jax-concurrent": Variant(COMPARED, environment={"XLA_FLAGS": CONCURRENT_KERNELS}),
    "jax-cudnn": Variant(LSTMS, {"cudnn": True}),
    "torch-flash": Variant(["gpt", *PUBLISHED], COMPILED | {"attention": "FLASH_ATTENTION"}),
    "jax-rbg": Variant(["gpt", *ENCODERS], environment={"JAX_DEFAULT_PRNG_IMPL": "rbg"}),
    "jax-window": Variant(["resnet18"], {"reduce_window": True}),
    "jax-unrolled": Variant(RECURRENT, {"unroll": 50}),
    "torch-autotune": Variant(LARGE, {"mode": "max-autotune-no-cudagraphs", "compile_optimizer": True}),
}
VARIANTS = USUAL | FURTHER


def library_of(variant):
    return variant.split("-")[0]
