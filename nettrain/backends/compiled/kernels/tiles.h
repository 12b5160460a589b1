// The inside of every product a @ b. A block of b is copied into panels, which stay in the second cache.
// A tile is a few rows of a times one panel, and is summed in registers.

#if defined(__AVX512F__) || defined(NEON)
#define TILE_VECTORS 4  // With 32 registers, 24 hold sums.
#else
#define TILE_VECTORS 2
#endif
#define TILE_ROWS 6
#define SHORT_TILE_ROWS 4
#define PANEL_COLUMNS (TILE_VECTORS * LANES)

struct tile {
    const float *a[TILE_ROWS];
    float *out[TILE_ROWS];
    const long *depths;
    long depth, rows;
    long panel_size, pitch;  // from one panel to the next, and from one depth to the next within it
    const float *bias;
    int adds;  // to what is in out, such as the sum over an earlier stretch of the depth
};

// One row more than it needs, or all panels would compete for the same sets of the cache.
INLINE long panel_size(long depth) { return (depth + 1) * PANEL_COLUMNS; }

static void pack(float *panels, const float *b, const long *depths, long depth, long columns) {
    for (long k = 0; k < depth; k++) {
        const float *from = b + depths[k];
        float *to = panels + k * PANEL_COLUMNS;
        long left = columns;
        for (; left >= PANEL_COLUMNS; left -= PANEL_COLUMNS, from += PANEL_COLUMNS, to += panel_size(depth))
            FOR_UNROLLED (j, TILE_VECTORS) store(to + j * LANES, load(from + j * LANES, LANES), LANES);
        for (long j = 0; j < left; j += LANES) store(to + j, load(from + j, least(left - j, LANES)), LANES);
    }
}

// The depths must rise, so that four which span four places lie side by side.
static void pack_transposed(float *panels, const float *b, const long *depths, long depth, long columns,
                            long stride) {
    for (long j = 0; j < (columns + LANES - 1) / LANES * LANES; j += 4) {
        const float *from[4];  // Lanes past the last column repeat it.
        FOR_UNROLLED (i, 4) from[i] = b + least(j + i, columns - 1) * stride;
        float *to = panels + j / PANEL_COLUMNS * panel_size(depth) + j % PANEL_COLUMNS;
        for (long k = 0; k < depth;) {
            long at = depths[k];
            if (k + 4 > depth || depths[k + 3] != at + 3) {
                AT(four, to + k++ * PANEL_COLUMNS) =
                    (four){from[0][at], from[1][at], from[2][at], from[3][at]};
                continue;
            }
            transpose_four(to + k * PANEL_COLUMNS, PANEL_COLUMNS, from, at);
            k += 4;
        }
    }
}

// What a row's sums are added to.
INLINE const float *addends(const struct tile *tile, long row, long column) {
    static const float zeros[PANEL_COLUMNS];
    return tile->adds ? tile->out[row] + column : tile->bias ? tile->bias + column : zeros;
}

// For a tile that is not full. Once for all shapes, since the compiler's time is the user's too.
static __attribute__((noinline)) void finish_edge(const struct tile *tile, const float *sums, long first,
                                                  long width) {
    for (long row = 0; row < tile->rows; row++, sums += PANEL_COLUMNS) {
        const float *added = addends(tile, row, first);
        float *out = tile->out[row] + first;
        FOR_VECTORS(0, width, {
            store(out + column, load(sums + column, LANES) + load(added + column, count), count);
        });
    }
}

// `rows` and `vectors` are constants wherever these two are inlined, and so the sums are registers.
INLINE void add_products(floats sums[][TILE_VECTORS], const struct tile *tile, const float *panel, long k,
                         int rows, int vectors) {
    floats b[TILE_VECTORS];
    FOR_UNROLLED (j, vectors) b[j] = opaque(load(panel + k * tile->pitch + j * LANES, LANES));
    FOR_UNROLLED (i, rows) {
        floats a = splat(tile->a[i][tile->depths[k]]);
        FOR_UNROLLED (j, vectors) sums[i][j] += a * b[j];
    }
}

INLINE void multiply_tile(const struct tile *tile, const float *panel, long column, long width, int rows,
                          int vectors) {
    floats sums[TILE_ROWS][TILE_VECTORS];
    FOR_UNROLLED (i, rows) {
        FOR_UNROLLED (j, vectors) sums[i][j] = splat(0);
        FOR_UNROLLED (line, (vectors * LANES + 15) / 16)
            __builtin_prefetch(tile->out[i] + column + 16 * line, 1);
    }
    if (rows == TILE_ROWS && vectors == 2) {  // Among so few products, the loop's own counting would show.
#pragma GCC unroll 4
        for (long k = 0; k < tile->depth; k++) add_products(sums, tile, panel, k, rows, vectors);
    } else {
#pragma GCC unroll 1
        for (long k = 0; k < tile->depth; k++) add_products(sums, tile, panel, k, rows, vectors);
    }
    if (tile->rows == rows && width == vectors * LANES) {
        FOR_UNROLLED (i, rows) {
            const float *added = addends(tile, i, column);
            float *out = tile->out[i] + column;
            FOR_UNROLLED (j, vectors)
                store(out + j * LANES, sums[i][j] + load(added + j * LANES, LANES), LANES);
        }
        return;
    }
    floats spilled[TILE_ROWS][TILE_VECTORS];
    FOR_UNROLLED (i, rows)
        FOR_UNROLLED (j, vectors) spilled[i][j] = sums[i][j];
    finish_edge(tile, (float *)spilled, column, width);
}

INLINE void multiply_rows(const struct tile *tile, const float *panel, long columns, int rows) {
    for (long column = 0; column < columns; column += PANEL_COLUMNS, panel += tile->panel_size) {
        long width = least(columns - column, PANEL_COLUMNS);
        if (width <= LANES) multiply_tile(tile, panel, column, width, rows, 1);
        else if (TILE_VECTORS > 2 && width <= 2 * LANES) multiply_tile(tile, panel, column, width, rows, 2);
        else if (TILE_VECTORS > 3 && width <= 3 * LANES) multiply_tile(tile, panel, column, width, rows, 3);
        else multiply_tile(tile, panel, column, width, rows, TILE_VECTORS);
    }
}

// Of the next tile. Two short tiles waste less than a whole one and a stub.
INLINE long tile_rows(long left) {
    return left == 2 * SHORT_TILE_ROWS ? SHORT_TILE_ROWS : least(left, TILE_ROWS);
}

INLINE void multiply_panels(const struct tile *tile, const float *panels, long columns) {
    if (tile->rows > SHORT_TILE_ROWS) multiply_rows(tile, panels, columns, TILE_ROWS);
    else multiply_rows(tile, panels, columns, SHORT_TILE_ROWS);
}
