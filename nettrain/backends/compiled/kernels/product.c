// Every matrix product and convolution. Tables say where the numbers lie:
//     out[out_rows[i] + j] = bias[j] + sum over k of a[a_rows[i] + a_depths[k]] * b[b_depths[k] + j * stride]

#define STRIP_ROWS 48
#define AHEAD 8  // depths

struct block {
    long first_row, end_row, first_column, end_column, first_depth, end_depth;
    long a_offset, b_offset, out_offset;
};

struct product {
    const float *a, *b, *bias;
    float *out;
    const long *a_rows, *a_depths, *b_depths, *out_rows;
    const long *strip_depths;  // null unless a is to be packed too
    long b_stride, depth_step, adds;
    long b_pitch;                // from one depth to the next, if b is to be read where it lies, and else 0
    const struct block *blocks;  // one for each unit of work
};

// Copies whole tiles of rows that lie side by side, as those of a transposed matrix do. Gives how many rows.
// In place, their depths would be far apart, each on a page of its own and in the same sets of the cache.
static long pack_strip(float *strip, const float *a, const long *rows, long most, const long *depths,
                       long depth) {
    long count = least(most, STRIP_ROWS) / TILE_ROWS * TILE_ROWS;
    for (long row = 1; row < count; row++)
        if (rows[row] != rows[0] + row) count = row / TILE_ROWS * TILE_ROWS;
    for (long k = 0; k < depth && count; k++) {
        const float *from = a + rows[0] + depths[k];
        const float *ahead = a + rows[0] + depths[least(k + AHEAD, depth - 1)];
        for (long row = 0; row < count + 15; row += 16) __builtin_prefetch(ahead + row);
        for (long row = 0; row < count; row += TILE_ROWS) {
            float *to = strip + row * depth + k * TILE_ROWS;
            AT(four, to) = AT(four, from + row);
            AT(four, to + TILE_ROWS - 4) = AT(four, from + row + TILE_ROWS - 4);
        }
    }
    return count;
}

void multiply(const struct product *product, long unit, float *scratch) {
    const struct block *block = product->blocks + unit;
    const float *a = product->a + block->a_offset;
    const float *b = product->b + block->b_offset + block->first_column * product->b_stride;
    float *out = product->out + block->out_offset + block->first_column;
    float *strip = scratch, *panels = scratch + STRIP_ROWS * product->depth_step;
    long columns = block->end_column - block->first_column, k = block->first_depth;
    struct tile tile = {.bias = product->bias ? product->bias + block->first_column : 0,
                        .adds = product->adds};
    do {  // With no depth at all, it writes zeros.
        tile.depth = least(product->depth_step, block->end_depth - k);
        tile.panel_size = product->b_pitch ? PANEL_COLUMNS : panel_size(tile.depth);
        tile.pitch = product->b_pitch ? product->b_pitch : PANEL_COLUMNS;
        if (product->b_pitch) panels = (float *)b + product->b_depths[k];
        else if (product->b_stride == 1) pack(panels, b, product->b_depths + k, tile.depth, columns);
        else pack_transposed(panels, b, product->b_depths + k, tile.depth, columns, product->b_stride);
        for (long row = block->first_row, strip_start = 0, strip_end = 0; row < block->end_row;
             row += tile.rows) {
            long left = block->end_row - row;
            if (product->strip_depths && row >= strip_end) {
                long most = left % TILE_ROWS == 2 ? left - 8 : left;  // Two short tiles will take the last 8.
                strip_start = row;
                strip_end = row + pack_strip(strip, a, product->a_rows + row, most, product->a_depths + k,
                                             tile.depth);
            }
            int packed = row < strip_end;
            tile.rows = tile_rows(left);
            tile.depths = packed ? product->strip_depths : product->a_depths + k;
            for (int i = 0; i < TILE_ROWS; i++) {
                long own = row + least(i, tile.rows - 1);
                tile.a[i] = packed ? strip + (row - strip_start) * tile.depth + i : a + product->a_rows[own];
                tile.out[i] = out + product->out_rows[own];
            }
            multiply_panels(&tile, panels, columns);
        }
        tile.adds = 1;
    } while ((k += tile.depth) < block->end_depth);
}

// a times the transpose of b, in groups with few rows. Each number of out is a sum along two rows.
struct dots {
    const float *a, *b;
    float *out;
    long groups, rows, columns, depth, strips_a_unit;
};

enum { DOT_ROWS = 2, DOT_COLUMNS = 4, STRIP_COLUMNS = 32 };

// Past the edge, rows and columns repeat the last.
INLINE void dot_tile(const struct dots *d, long group, long row, long first) {
    const float *a[DOT_ROWS], *b[DOT_COLUMNS];
    long own[DOT_ROWS], other[DOT_COLUMNS];
    FOR_UNROLLED (i, DOT_ROWS) {
        own[i] = group * d->rows + least(row + i, d->rows - 1);
        a[i] = d->a + own[i] * d->depth;
    }
    FOR_UNROLLED (j, DOT_COLUMNS) {
        other[j] = least(first + j, d->columns - 1);
        b[j] = d->b + (group * d->columns + other[j]) * d->depth;
    }
    floats sums[DOT_ROWS][DOT_COLUMNS] = {};
    FOR_VECTORS(0, d->depth, {
        FOR_UNROLLED (j, DOT_COLUMNS) {
            __builtin_prefetch(b[j] + column + DOT_COLUMNS * d->depth);
            floats theirs = opaque(load(b[j] + column, count));
            FOR_UNROLLED (i, DOT_ROWS) sums[i][j] += load(a[i] + column, count) * theirs;
        }
    });
    FOR_UNROLLED (i, DOT_ROWS)
        FOR_UNROLLED (j, DOT_COLUMNS) d->out[own[i] * d->columns + other[j]] = reduced(sums[i][j], 0);
}

void dot_rows(const struct dots *dots, long unit) {
    const struct dots d = *dots;
    long across = (d.columns + STRIP_COLUMNS - 1) / STRIP_COLUMNS;
    long end = least((unit + 1) * d.strips_a_unit, d.groups * across);
    for (long strip = unit * d.strips_a_unit; strip < end; strip++) {
        long left = strip % across * STRIP_COLUMNS, right = least(left + STRIP_COLUMNS, d.columns);
        for (long row = 0; row < d.rows; row += DOT_ROWS)
            for (long first = left; first < right; first += DOT_COLUMNS) dot_tile(&d, strip / across, row, first);
    }
}
