// Just enough of CUDA for a C++ compiler to run our kernels. emulation.cpp runs their threads.
#include <algorithm>
#include <cmath>
#include <utility>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)
using std::max;
using std::min;

struct Index { unsigned x; };
extern Index threadIdx, blockIdx;

namespace emulation {
using Body = void (*)(void** pointers);
// Describes the first race in shared memory, if there was one.
extern "C" const char* launch(Body body, int count, int shared_bytes, int together, void** pointers);

template <class... T, size_t... I> void call(void (*kernel)(T...), void** pointers, std::index_sequence<I...>) {
    kernel((T)pointers[I]...);
}
template <class... T> void call(void (*kernel)(T...), void** pointers) {
    call(kernel, pointers, std::index_sequence_for<T...>());
}
}  // namespace emulation

#define EXPORT(kernel) extern "C" void body_of_##kernel(void** pointers) { emulation::call(kernel, pointers); }

void __syncthreads();
void __syncwarp();
float __shfl_xor_sync(unsigned, float value, int gap);
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline void __threadfence() {}
inline void atomicAdd(double* total, double more) { *total += more; }
inline unsigned atomicInc(unsigned* count, unsigned last) { return std::exchange(*count, *count >= last ? 0 : *count + 1); }
template <class T> T __ldcg(const T* from) { return *from; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

// What kernels/hardware.cuh has on a card.
inline void await_earlier_kernels() {}
inline void expect_changes(void*) {}
inline void issue_loads() {}
inline float quick_exp2(float x) { return exp2f(x); }
inline float quick_reciprocal(float x) { return 1 / x; }
inline float quick_sin(float x) { return sinf(x); }
inline float quick_cos(float x) { return cosf(x); }
inline float quick_tanh(float x) { return tanhf(x); }
inline unsigned to_tf32(float x) { return __float_as_uint(x) + 0x1000 & ~0x1fffu; }
char* shared_memory();
void cluster_barrier();
void queue_copy(void* to, const void* from, bool zeros);
template <bool AGAIN = false> void start_copy(void* to, const void* from, bool zeros) { queue_copy(to, from, zeros); }
void finish_copies();

void load_blocks(bool transposed, unsigned (&r)[4], const void* row);
template <bool TRANSPOSED> void load_blocks(unsigned (&r)[4], const void* row) { load_blocks(TRANSPOSED, r, row); }

void multiply_add(bool bf16, float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1);
template <class T> void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    multiply_add(sizeof(T) == 2, sums, a, b0, b1);
}
