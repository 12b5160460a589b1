// Just enough of CUDA for a C++ compiler to run our kernels: each thread of a block is a coroutine.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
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
constexpr int BLOCK = 256, CLUSTER = 8, STACK_BYTES = 1 << 17, GUARD_BYTES = 1024;
enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, AT_CLUSTER_BARRIER, DONE };
struct Thread { ucontext_t context; State state; const void* offered; };
struct Block { Thread threads[BLOCK]; alignas(16) char shared[256 << 10], stacks[BLOCK][STACK_BYTES]; };
static Block *blocks = static_cast<Block*>(malloc(CLUSTER * sizeof(Block))), *running;
static ucontext_t scheduler;
static std::function<void()> body;

static void wait(State state) {
    running->threads[threadIdx.x].state = state;
    swapcontext(&running->threads[threadIdx.x].context, &scheduler);
}

static bool release(State state, int first = 0, int count = BLOCK) {
    bool any = false;
    for (int t = first; t < first + count; t++)
        if (running->threads[t].state == state) running->threads[t].state = READY, any = true;
    return any;
}

static void prepare(Block& block, int shared_bytes) {
    memset(block.shared, 0xff, shared_bytes + GUARD_BYTES);  // NaN, for a read of what nothing wrote
    for (int t = 0; t < BLOCK; t++) {
        Thread& thread = block.threads[t];
        getcontext(&thread.context);
        thread.context.uc_stack = {block.stacks[t], 0, STACK_BYTES};
        thread.state = READY;
        makecontext(&thread.context, [] { body(), wait(DONE); }, 0);
    }
}

// Up to the next cluster barrier, if there is one. Each warp runs as far as it can before the next starts,
// and each block too, so that a missing barrier gives a wrong answer.
static bool advance(Block& block, int number, int shared_bytes) {
    running = &block, blockIdx.x = number;
    do {
        for (int warp = BLOCK - 32; warp >= 0; warp -= 32) do {
            for (int t = warp; t < warp + 32; t++)
                if (block.threads[t].state == READY) threadIdx.x = t, swapcontext(&scheduler, &block.threads[t].context);
        } while (release(AT_WARP_BARRIER, warp, 32));
    } while (release(AT_BLOCK_BARRIER));
    const char* guard = block.shared + shared_bytes;
    if (std::count(guard, guard + GUARD_BYTES, char(0xff)) != GUARD_BYTES) abort();
    return release(AT_CLUSTER_BARRIER);
}

template <class... T, size_t... I> void call(void (*kernel)(T...), void** pointers, std::index_sequence<I...>) {
    kernel((T)pointers[I]...);
}

template <class... T> void launch(void (*kernel)(T...), int count, int shared_bytes, bool cluster, void** pointers) {
    body = [=] { call(kernel, pointers, std::index_sequence_for<T...>()); };
    const int together = cluster ? count : 1;
    for (int first = count - together; first >= 0; first -= together) {
        for (int at = 0; at < together; at++) prepare(blocks[at], shared_bytes);
        for (bool more = true; std::exchange(more, false);)
            for (int at = together - 1; at >= 0; at--) more |= advance(blocks[at], first + at, shared_bytes);
    }
}

// Runs `use` while `offer(lane)` gives what each lane of the warp has offered.
template <class T, class Use> void across_warp(const T& own, Use use) {
    running->threads[threadIdx.x].offered = &own;
    wait(AT_WARP_BARRIER);
    use([](int lane) -> const T& { return *static_cast<const T*>(running->threads[threadIdx.x / 32 * 32 + lane].offered); });
    wait(AT_WARP_BARRIER);
}
}  // namespace emulation

#define EXPORT(kernel) \
    extern "C" void launch_##kernel(int n, int s, int c, void** p) { emulation::launch(kernel, n, s, c, p); }

static void __syncthreads() { emulation::wait(emulation::AT_BLOCK_BARRIER); }
static void __threadfence() {}

static float __shfl_xor_sync(unsigned, float value, int gap) {
    float other;
    emulation::across_warp(value, [&](auto offer) { other = offer(threadIdx.x % 32 ^ gap); });
    return other;
}

static void atomicAdd(double* total, double more) { *total += more; }
static unsigned atomicInc(unsigned* count, unsigned last) { return std::exchange(*count, *count >= last ? 0 : *count + 1); }
template <class T> T __ldcg(const T* from) { return *from; }
static float __uint_as_float(unsigned bits) { float x; memcpy(&x, &bits, 4); return x; }
static unsigned __float_as_uint(float x) { unsigned bits; memcpy(&bits, &x, 4); return bits; }

// What kernels/hardware.cuh has on a card.
static void await_earlier_kernels() {}
static void expect_changes(void*) {}
static char* shared_memory() { return emulation::running->shared; }
static void cluster_barrier() { emulation::wait(emulation::AT_CLUSTER_BARRIER); }
static unsigned to_tf32(float x) { return __float_as_uint(x) + 0x1000 & ~0x1fffu; }

// A copy lands as late as it may.
struct Copy { void* to; const void* from; bool zeros; };
static std::vector<Copy> copies[emulation::BLOCK];
static void start_copy(void* to, const void* from, bool zeros) { copies[threadIdx.x].push_back({to, from, zeros}); }
static void finish_copies() {
    for (Copy copy : std::exchange(copies[threadIdx.x], {}))
        copy.zeros ? memset(copy.to, 0, 16) : memcpy(copy.to, copy.from, 16);
}

template <bool TRANSPOSED> void load_blocks(unsigned (&r)[4], const void* row) {
    const int group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    emulation::across_warp(static_cast<const unsigned short*>(row), [&](auto offer) {
        for (int block = 0; block < 4; block++) {
            auto at = [&](int k) { return TRANSPOSED ? offer(8 * block + k)[group] : offer(8 * block + group)[k]; };
            r[block] = at(pair) | unsigned(at(pair + 1)) << 16;
        }
    });
}

template <class T> void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    struct Operands { unsigned a[4], b[2]; };
    const int group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    emulation::across_warp(Operands{{a[0], a[1], a[2], a[3]}, {b0, b1}}, [&](auto offer) {
        for (int at = 0; at < 4; at++)
            for (int k = 0; k < 8; k++) {
                const unsigned x = offer(4 * group + k % 4).a[at / 2 + k / 4 * 2];
                const unsigned y = offer(4 * (pair + at % 2) + k % 4).b[k / 4];
                const auto f = __uint_as_float;
                sums[at] += sizeof(T) == 2 ? f(x << 16) * f(y << 16) + f(x & ~0xffffu) * f(y & ~0xffffu) : f(x) * f(y);
            }
    });
}
