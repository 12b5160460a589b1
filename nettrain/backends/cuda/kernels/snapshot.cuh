// Copies several tensors straight into the host's pinned memory, one after another, and clears some of them.

struct Part { unsigned* source; long long words, clear; };

extern "C" __global__ void kernel0(const Part* parts, unsigned* out) {
    for (; parts->source; out += parts->words, parts++) {
        const Part part = *parts;
        for (int at = blockIdx.x * THREADS + threadIdx.x; at < part.words; at += BLOCKS * THREADS) {
            out[at] = part.source[at];
            if (part.clear) part.source[at] = 0;
        }
    }
}
