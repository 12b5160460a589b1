// Just enough of CUDA for a C++ compiler to run our kernels: each thread of a block is a coroutine.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
using std::max;
using std::min;

static struct { unsigned x; } threadIdx, blockIdx;

namespace emulation {
constexpr int STACK_BYTES = 1 << 17;
enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };
struct Thread { ucontext_t context; State state; float offered; };
static std::vector<Thread> threads;
static ucontext_t scheduler;
static std::function<void()> body;

static void wait(State state) {
    threads[threadIdx.x].state = state;
    swapcontext(&threads[threadIdx.x].context, &scheduler);
}

static bool release(State state, int first, int count) {
    bool any = false;
    for (int t = first; t < first + count; t++)
        if (threads[t].state == state) threads[t].state = READY, any = true;
    return any;
}

// Each warp runs as far as it can before the next starts, so a missing barrier gives a wrong answer.
static void run_block(int count) {
    static char* stacks = new char[1024 * STACK_BYTES];
    threads.resize(count);
    for (int t = 0; t < count; t++) {
        getcontext(&threads[t].context);
        threads[t].context.uc_stack = {stacks + t * STACK_BYTES, 0, STACK_BYTES};
        threads[t].state = READY;
        makecontext(&threads[t].context, [] { body(), wait(DONE); }, 0);
    }
    do {
        for (int warp = count - 32; warp >= 0; warp -= 32) do {
            for (int t = warp; t < warp + 32; t++)
                if (threads[t].state == READY) threadIdx.x = t, swapcontext(&scheduler, &threads[t].context);
        } while (release(AT_WARP_BARRIER, warp, 32));
    } while (release(AT_BLOCK_BARRIER, 0, count));
}

template <class... T, size_t... I> void call(void (*kernel)(T...), void** pointers, std::index_sequence<I...>) {
    kernel(static_cast<T>(pointers[I])...);
}

template <class... T> void launch(void (*kernel)(T...), int blocks, int count, void** pointers) {
    body = [=] { call(kernel, pointers, std::index_sequence_for<T...>()); };
    for (int block = blocks - 1; block >= 0; block--) blockIdx.x = block, run_block(count);
}
}  // namespace emulation

static void __syncthreads() { emulation::wait(emulation::AT_BLOCK_BARRIER); }
static void __threadfence() {}

static float __shfl_xor_sync(unsigned, float value, int gap) {
    emulation::threads[threadIdx.x].offered = value;
    emulation::wait(emulation::AT_WARP_BARRIER);
    value = emulation::threads[threadIdx.x ^ gap].offered;
    emulation::wait(emulation::AT_WARP_BARRIER);
    return value;
}

static unsigned atomicInc(unsigned* count, unsigned last) { return std::exchange(*count, *count >= last ? 0 : *count + 1); }
template <class T> T __ldcg(const T* from) { return *from; }
static float __uint_as_float(unsigned bits) { float x; memcpy(&x, &bits, 4); return x; }
static unsigned __float_as_uint(float x) { unsigned bits; memcpy(&bits, &x, 4); return bits; }
