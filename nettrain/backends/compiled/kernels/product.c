// Every matrix product and convolution. Tables say where the numbers lie:
//     out[out_rows[i] + j] = bias[j] + the sum over k of a[a_rows[i] + a_depths[k]] * b[b_depths[k] + j * b_stride]
// A block of b is copied into panels that stay in the second cache. Tiles of out are summed in registers.

#if defined(__AVX512F__) || defined(NEON)
#define TILE_VECTORS 4  // With 32 registers, 24 hold sums.
#else
#define TILE_VECTORS 2
#endif
#define TILE_ROWS 6
#define SHORT_TILE_ROWS 4
#define PANEL_COLUMNS (TILE_VECTORS * LANES)

struct block {
    long first_row, end_row, first_column, end_column, first_depth, end_depth;
    long a_offset, b_offset, out_offset;
};

struct product {
    const float *a, *b, *bias;
    float *out;
    const long *a_rows, *a_depths, *b_depths, *out_rows;
    long b_stride, depth_step;
    const struct block *blocks;  // one for each unit of work
};

struct tile {
    const float *a[TILE_ROWS];
    float *out[TILE_ROWS];
    const long *depths;
    long depth, rows;
    const float *bias;
    int adds;  // to what an earlier stretch of the depth has left in out
};

// One row more than it needs, or all panels would compete for the same sets of the cache.
INLINE long panel_size(long depth) { return (depth + 1) * PANEL_COLUMNS; }

static void pack(float *panels, const float *b, const long *depths, long depth, long columns) {
    for (long k = 0; k < depth; k++) {
        const float *from = b + depths[k];
        float *to = panels + k * PANEL_COLUMNS;
        long left = columns;
        for (; left >= PANEL_COLUMNS; left -= PANEL_COLUMNS, from += PANEL_COLUMNS, to += panel_size(depth))
            UNROLLED for (int j = 0; j < PANEL_COLUMNS; j += LANES) store(to + j, load(from + j, LANES), LANES);
        for (long j = 0; j < left; j += LANES) store(to + j, load(from + j, least(left - j, LANES)), LANES);
    }
}

// The depths must rise, so that four which span four places lie side by side.
static void pack_transposed(float *panels, const float *b, const long *depths, long depth, long columns, long stride) {
    for (long j = 0; j < (columns + LANES - 1) / LANES * LANES; j += 4) {
        const float *from[4];  // Lanes past the last column repeat it.
        UNROLLED for (int i = 0; i < 4; i++) from[i] = b + least(j + i, columns - 1) * stride;
        float *to = panels + j / PANEL_COLUMNS * panel_size(depth) + j % PANEL_COLUMNS;
        for (long k = 0; k < depth;) {
            long at = depths[k];
            if (k + 4 > depth || depths[k + 3] != at + 3) {
                AT(four, to + k++ * PANEL_COLUMNS) = (four){from[0][at], from[1][at], from[2][at], from[3][at]};
                continue;
            }
            transpose_four(to + k * PANEL_COLUMNS, PANEL_COLUMNS, from, at);
            k += 4;
        }
    }
}

// `rows` and `vectors` are constants wherever it is inlined, and so the sums are registers.
INLINE void multiply_tile(const struct tile *tile, const float *panel, long column, long width, int rows, int vectors) {
    floats sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = splat(0);
        UNROLLED for (int j = 0; j < vectors * LANES; j += 16) __builtin_prefetch(tile->out[i] + column + j, 1);
    }
    const long *depths = tile->depths, *end = depths + tile->depth;
    _Pragma("GCC unroll 2") for (; depths < end; depths++, panel += PANEL_COLUMNS) {
        floats b[TILE_VECTORS];
        UNROLLED for (int j = 0; j < vectors; j++) b[j] = load(panel + j * LANES, LANES);
        UNROLLED for (int i = 0; i < rows; i++) {
            floats a = splat(tile->a[i][*depths]);
            UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] += a * b[j];
        }
    }
    int last = width - (vectors - 1) * LANES;  // the lanes of the last vector that are in use
    UNROLLED for (int i = 0; i < rows; i++) {
        if (i == tile->rows) break;
        float *out = tile->out[i] + column;
        const float *added = tile->adds ? out : tile->bias ? tile->bias + column : 0;
        UNROLLED for (int j = 0; j < vectors; j++) {
            long at = j * LANES;
            if (j < vectors - 1 || last == LANES) store(out + at, added ? sums[i][j] + load(added + at, LANES) : sums[i][j], LANES);
            else store(out + at, added ? sums[i][j] + load(added + at, last) : sums[i][j], last);
        }
    }
}

INLINE void multiply_rows(const struct tile *tile, const float *panel, long columns, int rows) {
    for (long column = 0; column < columns; column += PANEL_COLUMNS, panel += panel_size(tile->depth)) {
        long width = least(columns - column, PANEL_COLUMNS);
        if (width <= LANES) multiply_tile(tile, panel, column, width, rows, 1);
        else if (TILE_VECTORS > 2 && width <= 2 * LANES) multiply_tile(tile, panel, column, width, rows, 2);
        else if (TILE_VECTORS > 3 && width <= 3 * LANES) multiply_tile(tile, panel, column, width, rows, 3);
        else multiply_tile(tile, panel, column, width, rows, TILE_VECTORS);
    }
}

void multiply(const struct product *product, long unit, float *panels) {
    const struct block *block = product->blocks + unit;
    const float *a = product->a + block->a_offset;
    const float *b = product->b + block->b_offset + block->first_column * product->b_stride;
    float *out = product->out + block->out_offset + block->first_column;
    long columns = block->end_column - block->first_column, k = block->first_depth;
    struct tile tile = {.bias = product->bias ? product->bias + block->first_column : 0};
    do {  // With no depth at all, it writes zeros.
        tile.depths = product->a_depths + k;
        tile.depth = least(product->depth_step, block->end_depth - k);
        if (product->b_stride == 1) pack(panels, b, product->b_depths + k, tile.depth, columns);
        else pack_transposed(panels, b, product->b_depths + k, tile.depth, columns, product->b_stride);
        for (long row = block->first_row; row < block->end_row; row += tile.rows) {
            long left = block->end_row - row;
            tile.rows = left > TILE_ROWS && left <= 2 * SHORT_TILE_ROWS ? SHORT_TILE_ROWS : least(left, TILE_ROWS);
            for (int i = 0; i < TILE_ROWS; i++) {
                tile.a[i] = a + product->a_rows[row + least(i, tile.rows - 1)];
                tile.out[i] = out + product->out_rows[row + least(i, tile.rows - 1)];
            }
            if (tile.rows > SHORT_TILE_ROWS) multiply_rows(&tile, panels, columns, TILE_ROWS);
            else multiply_rows(&tile, panels, columns, SHORT_TILE_ROWS);
        }
        tile.adds = 1;
    } while ((k += tile.depth) < block->end_depth);
}
