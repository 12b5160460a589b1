// Copying and adding whole rows.

struct sum {
    float *out;
    const float *parts;
    long part_count, columns, columns_a_unit;
};

void add_parts(const struct sum *sum, long unit) {
    long first = unit * sum->columns_a_unit, end = least(first + sum->columns_a_unit, sum->columns);
    FOR_VECTORS(first, end, {
        floats total = splat(0);
        for (long part = 0; part < sum->part_count; part++)
            total += load(sum->parts + part * sum->columns + column, count);
        store(sum->out + column, total, count);
    });
}

// Row i of out starts at source[starts[i]], and takes numbers that lie `stride` apart.
struct copy {
    float *out;
    const float *source;
    const long *starts;
    long rows, columns, stride, rows_a_unit;
};

// Of so many rows whose starts lie side by side. With 16, it uses all of each cache line that it reads.
INLINE void transpose_rows(float *to, const float *from, long rows, long columns, long stride) {
    for (long next = 0; next < columns; next += 4) {
        long column = least(next, columns - 4);
        const float *at = from + column * stride,
                    *lines[] = {at, at + stride, at + 2 * stride, at + 3 * stride};
        for (long row = 0; row < rows; row += 4)
            transpose_four(to + row * columns + column, columns, lines, row);
    }
}

void copy_rows(const struct copy *copy, long unit) {
    long row = unit * copy->rows_a_unit, end = least(row + copy->rows_a_unit, copy->rows);
    for (long columns = copy->columns, stride = copy->stride; row < end;) {
        const float *from = copy->source + copy->starts[row];
        float *to = copy->out + row * columns;
        long adjacent = 1;
        while (adjacent < least(end - row, 16) &&
               copy->starts[row + adjacent] == copy->starts[row] + adjacent)
            adjacent++;
        if (adjacent >= 4 && columns >= 4) {
            transpose_rows(to, from, adjacent / 4 * 4, columns, stride);
            row += adjacent / 4 * 4;
            continue;
        }
        if (stride == 1) FOR_VECTORS(0, columns, { store(to + column, load(from + column, count), count); });
        else
            for (long column = 0; column < columns; column++) to[column] = from[column * stride];
        row++;
    }
}

struct scatter {
    float *out;
    const float *values;
    const int *picks;
    long out_rows, rows, columns, units;
};

// Each unit has rows of out to itself, so that repeated picks are still added in order.
void scatter_add(const struct scatter *scatter, long unit) {
    long first = scatter->out_rows * unit / scatter->units,
         end = scatter->out_rows * (unit + 1) / scatter->units;
    for (long row = 0, columns = scatter->columns; row < scatter->rows; row++) {
        long pick = scatter->picks[row] + (scatter->picks[row] < 0 ? scatter->out_rows : 0);
        if (pick < first || pick >= end) continue;
        const float *from = scatter->values + row * columns;
        float *to = scatter->out + pick * columns;
        FOR_VECTORS(0, columns,
                    { store(to + column, load(to + column, count) + load(from + column, count), count); });
    }
}
