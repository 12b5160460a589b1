// Runs a step's calls one after another, and shares each call's units of work among a pool of threads.
// No result depends on which thread does a unit, so one that the system has put aside is not waited for.

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define MOST_THREADS 256
#define SPINS_BETWEEN_YIELDS 256
#define SECONDS_AWAKE 0.001  // with nothing to do. Waking a thread takes longer than many a call.
#define ALONE_ON_ITS_LINE __attribute__((aligned(128)))

struct call {
    void (*kernel)(const void *arguments, long unit, float *scratch);  // null where Python must do it
    const void *arguments;
    long units;
};

struct share {
    atomic_ulong units;  // with the next in the low half and the end in the high half
    struct pool *pool;
} ALONE_ON_ITS_LINE;

// Its first thread is whichever calls `run`. Members that run side by side each take a pool.
struct pool {
    struct share shares[MOST_THREADS];
    atomic_long unfinished ALONE_ON_ITS_LINE;
    const struct call *call ALONE_ON_ITS_LINE;
    long flushes;
    atomic_long sharing;  // how many threads the call is shared among
    atomic_long sleeping ALONE_ON_ITS_LINE;
    long asked, threads;  // The system may refuse some.
    atomic_int taken;
    pthread_mutex_t bed;
    pthread_cond_t alarm;
    struct pool *older;
};

static struct pool *_Atomic newest_pool;

static void forget_pools(void) { newest_pool = 0; }

// A child has none of its parent's threads.
__attribute__((constructor)) static void prepare_for_forks(void) { pthread_atfork(0, 0, forget_pools); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

// Says whether it has offered the core to others, which the awaited thread may be among.
static int spin(long spins) {
#if defined(__x86_64__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
    return spins % SPINS_BETWEEN_YIELDS == 0 && !sched_yield();
}

// Sets whether this thread rounds subnormal results to zero, and says whether it did. A confident network makes
// many, in its probabilities and their gradients, and Intel's processors take a hundred times longer over each.
static long set_flushing(long flushes) {
#if defined(__x86_64__)
    unsigned control = __builtin_ia32_stmxcsr(), flag = 1 << 15;
    if (!(control & flag) != !flushes) __builtin_ia32_ldmxcsr(control ^ flag);
    return control & flag;
#else
    return flushes;
#endif
}

static int has_next(unsigned long units) { return (unsigned)units < units >> 32; }

// Does the thread's own units from the first, and then what is left of the others' from the last.
static void work(struct pool *pool, long thread, float *scratch) {
    long done = 0, sharing = pool->sharing;
    for (long turn = 0; turn < sharing; turn++) {
        atomic_ulong *share = &pool->shares[(thread + turn) % sharing].units;
        for (unsigned long units = *share; has_next(units);) {
            if (!atomic_compare_exchange_weak(share, &units, turn ? units - (1ul << 32) : units + 1))
                continue;
            // Only now is the call known: it cannot end while this thread holds one of its units.
            if (thread && !done) set_flushing(pool->flushes);
            pool->call->kernel(pool->call->arguments, turn ? (units >> 32) - 1 : (unsigned)units, scratch);
            done++;
            units = *share;
        }
    }
    if (done) pool->unfinished -= done;
}

static void await_work(struct pool *pool, atomic_ulong *share) {
    double since = 0;
    for (long spins = 1; !has_next(*share); spins++) {
        if (!spin(spins)) continue;
        if (!since) since = now();
        if (now() - since < SECONDS_AWAKE) continue;
        pthread_mutex_lock(&pool->bed);
        pool->sleeping++;
        if (!has_next(*share)) pthread_cond_wait(&pool->alarm, &pool->bed);
        pthread_mutex_unlock(&pool->bed);
        since = 0;
    }
}

static void *help(void *given) {
    struct share *own = given;
    float *scratch = aligned_alloc(64, SCRATCH_NUMBERS * sizeof(float));
    while (scratch) {
        await_work(own->pool, &own->units);
        work(own->pool, own - own->pool->shares, scratch);
    }
    return 0;
}

// One that nobody is using, or else a new one.
static struct pool *take_pool(long threads) {
    for (struct pool *pool = newest_pool; pool; pool = pool->older)
        if (pool->asked == threads && !atomic_exchange(&pool->taken, 1)) return pool;
    struct pool *pool = aligned_alloc(_Alignof(struct pool), sizeof *pool);
    if (!pool) return 0;
    *pool = (struct pool){.asked = threads, .threads = 1, .taken = 1};
    pthread_mutex_init(&pool->bed, 0);
    pthread_cond_init(&pool->alarm, 0);
    sigset_t all, before;  // Signals must go to Python's threads.
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t helper; pool->threads < least(threads, MOST_THREADS); pool->threads++) {
        pool->shares[pool->threads].pool = pool;
        if (pthread_create(&helper, 0, help, pool->shares + pool->threads)) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, 0);
    for (pool->older = newest_pool; !atomic_compare_exchange_weak(&newest_pool, &pool->older, pool);) {
    }
    return pool;
}

static void share(struct pool *pool, const struct call *call, float *scratch) {
    long threads = least(pool->threads, call->units);
    pool->call = call;
    atomic_store_explicit(&pool->sharing, threads, memory_order_relaxed);
    atomic_store_explicit(&pool->unfinished, call->units, memory_order_relaxed);
    for (long thread = threads - 1; thread >= 0; thread--) {
        unsigned long first = call->units * thread / threads, end = call->units * (thread + 1) / threads;
        atomic_store_explicit(&pool->shares[thread].units, end << 32 | first, memory_order_release);
    }
    atomic_thread_fence(memory_order_seq_cst);  // A helper on its way to bed sees its units, or is seen here.
    if (pool->sleeping) {
        pthread_mutex_lock(&pool->bed);
        pool->sleeping = 0;
        pthread_cond_broadcast(&pool->alarm);
        pthread_mutex_unlock(&pool->bed);
    }
    work(pool, 0, scratch);
    for (long spins = 1; pool->unfinished; spins++) spin(spins);
}

struct feed {
    char *tensor;
    const char *values;  // one for each step
    long bytes;
};

struct run {
    const struct call *calls;
    long call_count;
    const struct feed *feeds;
    long feed_count, threads;
    float *scratch;
    long flushes;
};

// Positions count calls, through all the steps. Goes from one towards `end` for about so many seconds, and
// gives the next position. That is negated where it has stopped early, at a call that Python must do first.
long run(const struct run *run, long position, long end, double seconds) {
    struct pool *pool = run->threads > 1 ? take_pool(run->threads) : 0;
    if (pool) pool->flushes = run->flushes;
    long flushed = set_flushing(run->flushes);
    for (double deadline = now() + seconds; position < end;) {
        long step = position / run->call_count;
        const struct call *call = run->calls + position % run->call_count;
        if (call == run->calls)
            for (const struct feed *feed = run->feeds; feed < run->feeds + run->feed_count; feed++)
                memcpy(feed->tensor, feed->values + step * feed->bytes, feed->bytes);
        position++;
        if (!call->kernel) {
            position = -position;
            break;
        }
        if (pool && call->units > 1) share(pool, call, run->scratch);
        else
            for (long unit = 0; unit < call->units; unit++) call->kernel(call->arguments, unit, run->scratch);
        if ((call->units > 1 || call == run->calls) && now() > deadline) break;
    }
    set_flushing(flushed);
    if (pool) pool->taken = 0;
    return position;
}
