"""The emulator finds races in shared memory, so every test that uses it is also a check for them."""

import pytest

from tests.cuda.emulation import emulated_backend

WRITE, READ = "slots[threadIdx.x] = 1;", "int seen = slots[threadIdx.x ^ {}];"
KERNELS = {
    "read after write": (f"{WRITE} {READ.format(32)}", True),
    "write after read": (f"{READ.format(32)} __syncwarp(); {WRITE}", True),
    "two writes": ("slots[threadIdx.x / 2] = 1;", True),
    "a shuffle is no barrier": (f"{WRITE} __shfl_xor_sync(~0u, 0, 1); {READ.format(1)}", True),
    "the last of several readers writes": (
        "if (threadIdx.x < 32) { int seen = *slots; } if (threadIdx.x == 31) *slots = 1;",
        True,
    ),
    "within a warp": (f"{WRITE} __syncwarp(); {READ.format(1)}", False),
    "across warps": (f"{WRITE} __syncthreads(); {READ.format(32)} __syncthreads(); {WRITE}", False),
}
SOURCE = "\n".join(
    f"__global__ void kernel{number}() {{ int* slots = (int*)shared_memory(); {body} }}"
    for number, (body, _) in enumerate(KERNELS.values())
)


@pytest.mark.parametrize(("number", "name"), list(enumerate(KERNELS)))
def test_a_race_is_found_just_where_a_barrier_is_missing(number, name):
    launch = emulated_backend().gpu.compile(SOURCE, exact=True)(f"kernel{number}", 2, 1024)
    if KERNELS[name][1]:
        with pytest.raises(AssertionError, match="A race in"):
            launch([])
    else:
        launch([])
