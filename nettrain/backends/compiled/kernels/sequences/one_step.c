// One row times a large matrix, which takes as long as fetching the matrix from memory.
// A core fetches about twice as fast from several long streams that lie far apart as from one.

#define STREAMS 8
#define NUMBERS_AHEAD 256

struct vector_product {
    float *out;
    const float *a, *b, *bias;
    long rows, columns, rows_a_unit;  // of b
};

// a times b. Each unit sums some of b's rows into a row of out, and the first adds the bias.
void vector_product(const struct vector_product *given, long unit) {
    const struct vector_product p = *given;
    long first = unit * p.rows_a_unit, end = least(first + p.rows_a_unit, p.rows);
    long apart = (end - first + STREAMS - 1) / STREAMS;
    float *out = p.out + unit * p.columns;
    if (p.bias && !unit) memcpy(out, p.bias, p.columns * sizeof(float));
    else memset(out, 0, p.columns * sizeof(float));
    for (long row = first; row < first + apart; row++) {
        const float *b[STREAMS];
        floats factors[STREAMS];
        FOR_UNROLLED (i, STREAMS) {  // A stream past the end repeats the first, times zero.
            long own = row + i * apart;
            b[i] = p.b + (own < end ? own : row) * p.columns;
            factors[i] = splat(own < end ? p.a[own] : 0);
        }
        FOR_VECTORS(0, p.columns, {
            floats sum = load(out + column, count);
            FOR_UNROLLED (i, STREAMS) {
                __builtin_prefetch(b[i] + column + NUMBERS_AHEAD);
                sum += factors[i] * load(b[i] + column, count);
            }
            store(out + column, sum, count);
        });
    }
}

// a times the transpose of b. Each of b's rows gives one number.
void vector_dots(const struct vector_product *given, long unit) {
    const struct vector_product p = *given;
    long first = unit * p.rows_a_unit, end = least(first + p.rows_a_unit, p.rows);
    long apart = (end - first + STREAMS - 1) / STREAMS;
    for (long row = first; row < first + apart; row++) {
        long own[STREAMS];
        floats sums[STREAMS] = {};
        FOR_UNROLLED (i, STREAMS) own[i] = least(row + i * apart, end - 1);
        FOR_VECTORS(0, p.columns, {
            floats a = load(p.a + column, count);
            FOR_UNROLLED (i, STREAMS) {
                __builtin_prefetch(p.b + own[i] * p.columns + column + NUMBERS_AHEAD);
                sums[i] += a * load(p.b + own[i] * p.columns + column, count);
            }
        });
        FOR_UNROLLED (i, STREAMS) p.out[own[i]] = reduced(sums[i], 0) + (p.bias ? p.bias[own[i]] : 0);
    }
}
