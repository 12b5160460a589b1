// How generated loops reach memory. `count` lanes are in use, and `places` are counted in numbers.

typedef union {
    long number;
    double real;
    void *address;
} argument;

INLINE floats load_floats(const float *from, int count) { return load(from, count); }
INLINE ints load_ints(const int *from, int count) { return (ints)load(from, count); }
INLINE void store_floats(float *to, floats x, int count) { store(to, x, count); }
INLINE void store_ints(int *to, ints x, int count) { store(to, (floats)x, count); }

INLINE ints load_bytes(const unsigned char *from, int count) {
    ints x = {};
    if (count == LANES) {
        FOR_UNROLLED (lane, LANES) x[lane] = from[lane];
    } else {
        for (int lane = 0; lane < count; lane++) x[lane] = from[lane];
    }
    return x;
}

#define GATHER(vector, from, places, pitch, count)                                                  \
    ({                                                                                              \
        vector gathered = {};                                                                       \
        for (int lane = 0; lane < count; lane++) gathered[lane] = (from)[(places)[lane] * (pitch)]; \
        gathered;                                                                                   \
    })
#define SCATTER(to, places, pitch, x, count) \
    for (int lane = 0; lane < count; lane++) (to)[(places)[lane] * (pitch)] = (x)[lane]

typedef VECTOR(unsigned short, LANES) shorts;

INLINE ints load_shorts(const unsigned short *from, int count) {
    shorts x = {};
    memcpy(&x, from, count * sizeof *from);
    return __builtin_convertvector(x, ints);
}

INLINE void store_shorts(unsigned short *to, ints x, int count) {
    const shorts narrow = __builtin_convertvector(x, shorts);
    memcpy(to, &narrow, count * sizeof *to);
}

#define load_doubles(from, count) \
    (count == LANES ? AT(doubles, from) : GATHER(doubles, from, lane_numbers(), 1, count))
#define store_doubles(to, x, count)          \
    if (count == LANES) AT(doubles, to) = x; \
    else SCATTER(to, lane_numbers(), 1, x, count)

// A pick outside the tensor takes its first or last row.
INLINE long clipped(long row, long rows) { return row < 0 ? 0 : least(row, rows - 1); }

INLINE ints all_clipped(ints picks, int rows) {
    return (ints)choose(picks < rows, (floats)(picks & (picks > 0)), (floats)splat_ints(rows - 1));
}
