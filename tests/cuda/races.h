// Finds races in shared memory, as compute-sanitizer's racecheck does: two threads touch a byte, one of them
// writes, and no barrier lies between. Shuffles and the tensor cores' instructions do not count as barriers.
#include <cstdio>

namespace races {
struct Access {
    unsigned phase;             // The block's barriers so far, counted over all launches
    unsigned short warp_phase;  // and the thread's calls of __syncwarp.
    short thread;               // Or SEVERAL of one warp.
};
constexpr short SEVERAL = 1 << 12;

// Warps take turns, so if an earlier warp has read the byte in this phase, the first read shows it.
struct Byte { Access write, first_read, last_read; };

static char found[200];  // the first race of a launch

static bool conflict(Access earlier, Access now) {
    if (earlier.phase != now.phase || earlier.thread == now.thread) return false;
    return (earlier.thread & ~SEVERAL) / 32 != now.thread / 32 || earlier.warp_phase == now.warp_phase;
}

static void check(Byte& byte, long offset, Access now, bool writing) {
    for (const Access* earlier : {&byte.write, &byte.first_read, &byte.last_read}) {
        if (conflict(*earlier, now) && !*found)
            snprintf(found, sizeof found, "thread %d %s byte %ld of shared memory, which thread %d has %s", now.thread,
                     writing ? "writes" : "reads", offset, earlier->thread & ~SEVERAL,
                     earlier == &byte.write ? "written" : "read");
        if (!writing) break;
    }
    if (writing) {
        byte.write = now;
        return;
    }
    if (byte.first_read.phase != now.phase) byte.first_read = now;
    if (conflict(byte.last_read, now) && (byte.last_read.thread & ~SEVERAL) / 32 == now.thread / 32) now.thread |= SEVERAL;
    byte.last_read = now;
}
}  // namespace races
