// Runs a step's calls one after another, and shares each call's units of work among a pool of threads.
// No result depends on which thread does a unit, so one that the system has put aside is simply not waited for.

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

static struct {
    // Each thread's units, with the next in the low half and the end in the high half.
    struct { atomic_ulong units; } ALONE_ON_ITS_LINE shares[MOST_THREADS];
    atomic_long unfinished ALONE_ON_ITS_LINE;
    const struct call *call ALONE_ON_ITS_LINE;
    atomic_long sharing;  // how many threads the call is shared among
    atomic_long sleeping ALONE_ON_ITS_LINE;
    long helpers;
    pthread_mutex_t owner, bed;
    pthread_cond_t alarm;
} pool;

static void empty_pool(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&pool.owner, 0);
    pthread_mutex_init(&pool.bed, 0);
    pthread_cond_init(&pool.alarm, 0);
}

__attribute__((constructor)) static void set_up_pool(void) {
    empty_pool();
    pthread_atfork(0, 0, empty_pool);  // A child has none of its parent's threads.
}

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

static int has_next(unsigned long units) { return (unsigned)units < units >> 32; }

// Does the thread's own units from the first, and then what is left of the others' from the last.
static void work(long thread, float *scratch) {
    long done = 0, sharing = pool.sharing;
    for (long turn = 0; turn < sharing; turn++) {
        atomic_ulong *share = &pool.shares[(thread + turn) % sharing].units;
        for (unsigned long units = *share; has_next(units);) {
            if (!atomic_compare_exchange_weak(share, &units, turn ? units - (1ul << 32) : units + 1)) continue;
            // Only now is the call known: it cannot end while this thread holds one of its units.
            pool.call->kernel(pool.call->arguments, turn ? (units >> 32) - 1 : (unsigned)units, scratch);
            done++;
            units = *share;
        }
    }
    if (done) pool.unfinished -= done;
}

static void await_work(long thread) {
    atomic_ulong *share = &pool.shares[thread].units;
    double since = 0;
    for (long spins = 1; !has_next(*share); spins++) {
        if (!spin(spins)) continue;
        if (!since) since = now();
        if (now() - since < SECONDS_AWAKE) continue;
        pthread_mutex_lock(&pool.bed);
        pool.sleeping++;
        if (!has_next(*share)) pthread_cond_wait(&pool.alarm, &pool.bed);
        pthread_mutex_unlock(&pool.bed);
        since = 0;
    }
}

static void *help(void *thread) {
    float *scratch = aligned_alloc(64, SCRATCH_NUMBERS * sizeof(float));
    while (scratch) {
        await_work((long)thread);
        work((long)thread, scratch);
    }
    return 0;
}

// Gives how many threads there are, the caller included, which is fewer if the system refuses more.
static long start_helpers(long threads) {
    if (pool.helpers + 1 >= threads) return threads;
    sigset_t all, before;  // Signals must go to Python's threads.
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t helper; pool.helpers + 1 < least(threads, MOST_THREADS); pool.helpers++)
        if (pthread_create(&helper, 0, help, (void *)(pool.helpers + 1))) break;
    pthread_sigmask(SIG_SETMASK, &before, 0);
    return pool.helpers + 1;
}

static void share(const struct call *call, long threads, float *scratch) {
    pool.call = call;
    atomic_store_explicit(&pool.sharing, threads, memory_order_relaxed);
    atomic_store_explicit(&pool.unfinished, call->units, memory_order_relaxed);
    for (long thread = threads - 1; thread >= 0; thread--) {
        unsigned long first = call->units * thread / threads, end = call->units * (thread + 1) / threads;
        atomic_store_explicit(&pool.shares[thread].units, end << 32 | first, memory_order_release);
    }
    atomic_thread_fence(memory_order_seq_cst);  // A helper on its way to bed sees its units, or is seen here.
    if (pool.sleeping) {
        pthread_mutex_lock(&pool.bed);
        pool.sleeping = 0;
        pthread_cond_broadcast(&pool.alarm);
        pthread_mutex_unlock(&pool.bed);
    }
    work(0, scratch);
    for (long spins = 1; pool.unfinished; spins++) spin(spins);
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
};

// Positions count calls, through all the steps. Goes from one towards `end` for about so many seconds, and gives
// the next position. That is negated where it has stopped early, at a call that Python must do first.
long run(const struct run *run, long position, long end, double seconds) {
    int pooled = run->threads > 1 && !pthread_mutex_trylock(&pool.owner);
    long threads = pooled ? start_helpers(run->threads) : 1;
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
        if (threads > 1 && call->units > 1) share(call, least(threads, call->units), run->scratch);
        else for (long unit = 0; unit < call->units; unit++) call->kernel(call->arguments, unit, run->scratch);
        if ((call->units > 1 || call == run->calls) && now() > deadline) break;
    }
    if (pooled) pthread_mutex_unlock(&pool.owner);
    return position;
}
