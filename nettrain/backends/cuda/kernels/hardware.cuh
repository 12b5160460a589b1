// The single instructions that CUDA C++ has no words for. tests/cuda/emulation.h has their stand-ins.
#ifdef __CUDA_ARCH__

// A kernel may be started before those it depends on have finished, which hides its launch. It must call
// this before it touches memory.
INLINE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Hides from the compiler where a pointer came from. It would otherwise take memory that this kernel only
// reads for constant, and could read it before the kernel that writes it has finished.
template <class T> INLINE void expect_changes(T*& pointer) {
    asm volatile("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
    __builtin_assume(pointer != nullptr);
}

// The assembler moves no load past this. To save registers, it would put each off until it is needed.
INLINE void issue_loads() { __syncwarp(__activemask()); }

INLINE float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

INLINE float quick_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Good to 21 bits from −π to π.
INLINE float quick_sin(float x) { return __sinf(x); }
INLINE float quick_cos(float x) { return __cosf(x); }

// Good to 11 bits, which is enough for bf16 alone.
INLINE float quick_tanh(float x) {
#if __CUDA_ARCH__ >= 750
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return tanhf(x);
#endif
}

INLINE char* shared_memory() {
    extern __shared__ __align__(16) char bytes[];
    return bytes;
}

#if __CUDA_ARCH__ >= 800
INLINE unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts to copy 16 bytes into shared memory, or to write zeros there, in which case `from` is not read.
// What the block will read AGAIN goes through its own cache.
template <bool AGAIN = false> INLINE void start_copy(void* to, const void* from, bool zeros) {
#define OPERANDS "[%0], [%1], 16, %2;" :: "r"(shared_address(to)), "l"(from), "r"(zeros ? 0 : 16) : "memory"
    if (AGAIN) asm volatile("cp.async.ca.shared.global " OPERANDS);
    else asm volatile("cp.async.cg.shared.global " OPERANDS);
#undef OPERANDS
}

INLINE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Four 8 × 8 blocks of 16-bit numbers. Lane l points at row l % 8 of block l / 8.
template <bool TRANSPOSED> INLINE void load_blocks(unsigned (&r)[4], const void* row) {
    if (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(shared_address(row)) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(shared_address(row)) : "memory");
}

INLINE unsigned to_tf32(float x) {
    unsigned bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return bits;
}

// A 16 × 8 block of sums += a b, on the tensor cores. The depth is 16 in bf16, and 8 in tf32.
template <class T> INLINE void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define OPERANDS "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
    : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1)
    if (sizeof(T) == 2) asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 " OPERANDS);
    else asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 " OPERANDS);
#undef OPERANDS
}
#else
template <bool AGAIN = false> INLINE void start_copy(void* to, const void* from, bool zeros) {
    using Piece = Vector<unsigned, 4>;
    *static_cast<Piece*>(to) = zeros ? Piece{} : *static_cast<const Piece*>(from);
}

INLINE void finish_copies() {}

// Older cards call none of these, but templates name them.
template <bool TRANSPOSED> __device__ void load_blocks(unsigned (&r)[4], const void* row);
template <class T> __device__ void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1);
__device__ unsigned to_tf32(float x);
#endif

#if __CUDA_ARCH__ >= 900
// Waits for every block of the cluster, and makes what they wrote to memory visible.
INLINE void cluster_barrier() {
    asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}
#else
__device__ void cluster_barrier();
#endif

#endif
