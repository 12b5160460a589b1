// Runs each thread of a block as a coroutine. Unlike the kernels, this is compiled only once, and optimised.
#undef _FORTIFY_SOURCE  // It takes a jump between stacks for an attack.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdlib>
#include <cstring>
#include <vector>

#include "emulation.h"
#include "races.h"

Index threadIdx, blockIdx;

namespace emulation {
constexpr int BLOCK = 256, CLUSTER = 8, STACK_BYTES = 1 << 17, GUARD_BYTES = 1024, SHARED_BYTES = 256 << 10;
enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, AT_CLUSTER_BARRIER, DONE };
struct Thread { jmp_buf place; bool started; State state; const void* offered; unsigned short warp_phase; };
struct Block {
    Thread threads[BLOCK];
    alignas(16) char shared[SHARED_BYTES], stacks[BLOCK][STACK_BYTES];
    races::Byte history[SHARED_BYTES];
};
static Block *blocks = static_cast<Block*>(calloc(CLUSTER, sizeof(Block))), *running;
static jmp_buf scheduler;
static Body body;
static void** arguments;
static unsigned phase;

// Threads take turns by _longjmp, since swapcontext makes a system call each time.
static void wait(State state) {
    Thread& thread = running->threads[threadIdx.x];
    thread.state = state;
    if (!_setjmp(thread.place)) _longjmp(scheduler, 1);
}

// Returns when the thread next waits. Once started, a thread serves every later launch.
static void resume(int number) {
    Thread& thread = running->threads[threadIdx.x = number];
    if (_setjmp(scheduler)) return;
    if (std::exchange(thread.started, true)) _longjmp(thread.place, 1);
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {running->stacks[number], 0, STACK_BYTES};
    makecontext(&start, [] { while (true) body(arguments), wait(DONE); }, 0);
    setcontext(&start);
}

static bool release(State state, int first = 0, int count = BLOCK) {
    bool any = false;
    for (int t = first; t < first + count; t++)
        if (running->threads[t].state == state) running->threads[t].state = READY, any = true;
    return any;
}

static void prepare(Block& block, int shared_bytes) {
    memset(block.shared, 0xff, shared_bytes + GUARD_BYTES);  // NaN, for a read of what nothing wrote
    for (Thread& thread : block.threads) thread.state = READY, thread.warp_phase = 0;
}

// Up to the next cluster barrier, if there is one. Each warp runs as far as it can before the next starts,
// and each block too, so that a missing barrier gives a wrong answer.
static bool advance(Block& block, int number, int shared_bytes) {
    running = &block, blockIdx.x = number;
    do {
        phase++;
        for (int warp = BLOCK - 32; warp >= 0; warp -= 32) do {
            for (int t = warp; t < warp + 32; t++)
                if (block.threads[t].state == READY) resume(t);
        } while (release(AT_WARP_BARRIER, warp, 32));
    } while (release(AT_BLOCK_BARRIER));
    const char* guard = block.shared + shared_bytes;
    if (std::count(guard, guard + GUARD_BYTES, char(0xff)) != GUARD_BYTES) abort();
    return release(AT_CLUSTER_BARRIER);
}

const char* launch(Body kernel, int count, int shared_bytes, int together, void** pointers) {
    body = kernel, arguments = pointers, *races::found = 0;
    for (int first = count - together; first >= 0; first -= together) {
        for (int at = 0; at < together; at++) prepare(blocks[at], shared_bytes);
        for (bool more = true; std::exchange(more, false);)
            for (int at = together - 1; at >= 0; at--) more |= advance(blocks[at], first + at, shared_bytes);
    }
    return races::found;
}

static void touch(const void* address, size_t size, bool writing) {
    const size_t first = static_cast<const char*>(address) - running->shared;
    if (first >= SHARED_BYTES) return;
    const races::Access now{phase, running->threads[threadIdx.x].warp_phase, short(threadIdx.x)};
    for (size_t at = first; at < first + size; at++) races::check(running->history[at], at, now, writing);
}

// Runs `use` while `offer(lane)` gives what each lane of the warp has offered.
template <class T, class Use> void across_warp(const T& own, Use use) {
    running->threads[threadIdx.x].offered = &own;
    wait(AT_WARP_BARRIER);
    use([](int lane) -> const T& { return *static_cast<const T*>(running->threads[threadIdx.x / 32 * 32 + lane].offered); });
    wait(AT_WARP_BARRIER);
}
}  // namespace emulation

// With -fsanitize=thread, g++ calls these at each of a kernel's loads and stores.
#define WATCH(size) \
    void __tsan_read##size(void* address) { emulation::touch(address, size, false); } \
    void __tsan_write##size(void* address) { emulation::touch(address, size, true); }
extern "C" {
WATCH(1) WATCH(2) WATCH(4) WATCH(8) WATCH(16)
void __tsan_read_range(void* address, size_t size) { emulation::touch(address, size, false); }
void __tsan_write_range(void* address, size_t size) { emulation::touch(address, size, true); }
void __tsan_init() {}
}

void __syncthreads() { emulation::wait(emulation::AT_BLOCK_BARRIER); }
void __syncwarp() {
    emulation::wait(emulation::AT_WARP_BARRIER);
    emulation::running->threads[threadIdx.x].warp_phase++;
}
void cluster_barrier() { emulation::wait(emulation::AT_CLUSTER_BARRIER); }
char* shared_memory() { return emulation::running->shared; }

float __shfl_xor_sync(unsigned, float value, int gap) {
    float other;
    emulation::across_warp(value, [&](auto offer) { other = offer(threadIdx.x % 32 ^ gap); });
    return other;
}

// A copy lands as late as it may.
struct Copy { void* to; const void* from; bool zeros; };
static std::vector<Copy> copies[emulation::BLOCK];
void queue_copy(void* to, const void* from, bool zeros) {
    emulation::touch(to, 16, true);
    copies[threadIdx.x].push_back({to, from, zeros});
}
void finish_copies() {
    for (Copy copy : std::exchange(copies[threadIdx.x], {})) {
        emulation::touch(copy.to, 16, true);
        copy.zeros ? memset(copy.to, 0, 16) : memcpy(copy.to, copy.from, 16);
    }
}

void load_blocks(bool transposed, unsigned (&r)[4], const void* row) {
    const int group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    emulation::touch(row, 16, false);
    emulation::across_warp(static_cast<const unsigned short*>(row), [&](auto offer) {
        for (int block = 0; block < 4; block++) {
            auto at = [&](int k) { return transposed ? offer(8 * block + k)[group] : offer(8 * block + group)[k]; };
            r[block] = at(pair) | unsigned(at(pair + 1)) << 16;
        }
    });
}

void multiply_add(bool bf16, float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    struct Operands { unsigned a[4], b[2]; };
    const int group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    emulation::across_warp(Operands{{a[0], a[1], a[2], a[3]}, {b0, b1}}, [&](auto offer) {
        for (int at = 0; at < 4; at++)
            for (int k = 0; k < 8; k++) {
                const unsigned x = offer(4 * group + k % 4).a[at / 2 + k / 4 * 2];
                const unsigned y = offer(4 * (pair + at % 2) + k % 4).b[k / 4];
                const auto f = __uint_as_float;
                sums[at] += bf16 ? f(x << 16) * f(y << 16) + f(x & ~0xffffu) * f(y & ~0xffffu) : f(x) * f(y);
            }
    });
}
