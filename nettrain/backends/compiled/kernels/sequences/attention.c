// Attention, one head of one row at a time. Only a few queries' scores exist at once.

struct attention {
    float *out;
    const float *qkv, *y, *dy;  // The last two are for the gradient.
    const int *lengths;
    long rows, steps, heads, size, causal, units;
    long queries, pitch;  // of a block of scores
    // Tables of offsets: of adjacent numbers, of the steps of qkv and of y, and of the queries' scores.
    const long *numbers, *qkv_steps, *y_steps, *score_rows;
    float *
        workspace;  // For each unit, six parts: three packed factors, the scores, their gradient and a block.
    long part_size;
};

// Of one query. The keys from `seen` to `columns` get no share.
static void softmax(float *scores, long seen, long columns, float scale) {
    floats highest = splat(-INFINITE), total = splat(0);
    FOR_VECTORS(0, seen, {
        highest = maximum(highest, choose(first_lanes(count), load(scores + column, count), highest));
    });
    float shift = reduced(highest, 1);
    FOR_VECTORS(0, seen, {
        floats share =
            choose(first_lanes(count), exp_of((load(scores + column, count) - shift) * scale), splat(0));
        store(scores + column, share, count);
        total += share;
    });
    float inverse = 1 / reduced(total, 0);
    FOR_VECTORS(0, seen, { store(scores + column, load(scores + column, count) * inverse, count); });
    memset(scores + seen, 0, (columns - seen) * sizeof(float));
}

// A block with a row for each of the queries from `first` on, and a column for each key that any may see.
static struct result shares_of(const struct attention *a, float *scores, const float *q, struct packed keys,
                               long first, long length) {
    long rows = least(a->queries, length - first);
    struct result shares = {scores, a->pitch, rows, a->causal ? first + rows : length};
    long stride = 3 * a->heads * a->size;
    multiply_packed(shares, (struct factor){q + first * stride, stride, a->numbers}, keys, a->size);
    for (long row = 0; row < rows; row++)
        softmax(scores + row * a->pitch, a->causal ? first + row + 1 : length, shares.columns,
                1 / __builtin_sqrtf(a->size));
    return shares;
}

void attend(const struct attention *a, long unit) {
    long size = a->size, width = a->heads * size, pairs = a->rows * a->heads;
    float *parts = a->workspace + unit * 6 * a->part_size;
    for (long pair = pairs * unit / a->units; pair < pairs * (unit + 1) / a->units; pair++) {
        long row = pair / a->heads, head = pair % a->heads, length = length_of(a->lengths, row, a->steps);
        const float *q = a->qkv + row * a->steps * 3 * width + head * size;
        float *out = a->out + row * a->steps * width + head * size;
        struct packed keys =
            packed_into(parts, (struct factor){q + width, 3 * width, a->numbers}, size, length);
        struct packed values =
            packed_into(parts + a->part_size, (struct factor){q + 2 * width, 1, a->qkv_steps}, length, size);
        for (long first = 0; first < length; first += a->queries) {
            struct result shares = shares_of(a, parts + 2 * a->part_size, q, keys, first, length);
            struct result mixed = {out + first * width, width, shares.rows, size};
            multiply_packed(mixed, (struct factor){shares.at, a->pitch, a->numbers}, values, shares.columns);
        }
        for (long step = length; step < a->steps; step++) memset(out + step * width, 0, size * sizeof(float));
    }
}

// From the gradient of one query's shares to that of its scores, in place.
static void softmax_back(float *dshares, const float *shares, long columns, const float *y, const float *dy,
                         long size) {
    floats products = splat(0);
    FOR_VECTORS(0, size, { products += load(y + column, count) * load(dy + column, count); });
    float mean = reduced(products, 0), scale = 1 / __builtin_sqrtf(size);
    FOR_VECTORS(0, columns, {
        store(dshares + column, (load(dshares + column, count) - mean) * scale * load(shares + column, count),
              count);
    });
}

void attend_gradient(const struct attention *a, long unit) {
    long size = a->size, width = a->heads * size, pairs = a->rows * a->heads;
    float *parts = a->workspace + unit * 6 * a->part_size, *block = parts + 5 * a->part_size;
    for (long pair = pairs * unit / a->units; pair < pairs * (unit + 1) / a->units; pair++) {
        long row = pair / a->heads, head = pair % a->heads, length = length_of(a->lengths, row, a->steps);
        long in_qkv = row * a->steps * 3 * width + head * size, in_y = row * a->steps * width + head * size;
        const float *q = a->qkv + in_qkv, *y = a->y + in_y, *dy = a->dy + in_y;
        float *dq = a->out + in_qkv;
        for (long part = 0; part < 3 * a->steps; part++) memset(dq + part * width, 0, size * sizeof(float));
        struct packed keys =
            packed_into(parts, (struct factor){q + width, 3 * width, a->numbers}, size, length);
        struct packed values = packed_into(
            parts + a->part_size, (struct factor){q + 2 * width, 3 * width, a->numbers}, size, length);
        struct packed key_rows =
            packed_into(parts + 2 * a->part_size, (struct factor){q + width, 1, a->qkv_steps}, length, size);
        for (long first = 0; first < length; first += a->queries) {
            struct result shares = shares_of(a, parts + 3 * a->part_size, q, keys, first, length),
                          dscores = shares;
            long queries = shares.rows, seen = shares.columns;
            dscores.at = parts + 4 * a->part_size;
            multiply_packed(dscores, (struct factor){dy + first * width, width, a->numbers}, values, size);
            for (long query = 0, at = first * width; query < queries; query++, at += width)
                softmax_back(dscores.at + query * a->pitch, shares.at + query * a->pitch, seen, y + at,
                             dy + at, size);

            struct result dqueries = {dq + first * 3 * width, 3 * width, queries, size};
            multiply_packed(dqueries, (struct factor){dscores.at, a->pitch, a->numbers}, key_rows, seen);
            struct result dkeys = {dq + width, 3 * width, seen, size, .adds = 1}, dvalues = dkeys;
            struct packed rows =
                packed_into(block, (struct factor){q + first * 3 * width, 1, a->qkv_steps}, queries, size);
            multiply_packed(dkeys, (struct factor){dscores.at, 1, a->score_rows}, rows, queries);
            dvalues.at += width;
            rows = packed_into(block, (struct factor){dy + first * width, 1, a->y_steps}, queries, size);
            multiply_packed(dvalues, (struct factor){shares.at, 1, a->score_rows}, rows, queries);
        }
    }
}

struct step_attention {
    float *out;
    const float *cache;
    const int *lengths;
    long heads, key_heads, size, window;
};

// The scratch has room for a score for each step of the longest sequence.
void attend_step(const struct step_attention *a, long head, float *scores) {
    long size = a->size, length = length_of(a->lengths, 0, a->window);
    const float *query = a->cache + head * size;
    const float *keys = a->cache + (a->heads + head * a->key_heads / a->heads * a->window) * size;
    const float *values = keys + a->key_heads * a->window * size;
    for (long step = 0; step < length; step++, keys += size) {
        floats products = splat(0);
        __builtin_prefetch(values + step * size);
        FOR_VECTORS(0, size, { products += load(query + column, count) * load(keys + column, count); });
        scores[step] = reduced(products, 0);
    }
    softmax(scores, length, length, 1 / __builtin_sqrtf(size));
    float *out = memset(a->out + head * size, 0, size * sizeof(float));
    for (long step = 0; step < length; step++, values += size)
        FOR_VECTORS(0, size, {
            store(out + column, load(out + column, count) + scores[step] * load(values + column, count), count);
        });
}

struct rotation {
    float *out;
    const float *qkv, *turns;
    long sign, rows, steps, half, width, steps_a_unit;  // The queries of all heads together are `width` wide.
};

void rotate(const struct rotation *r, long unit, float *cosines) {
    long half = r->half, width = r->width;
    float *sines = cosines + half;
    for (long step = unit * r->steps_a_unit; step < least((unit + 1) * r->steps_a_unit, r->steps); step++) {
        for (long i = 0; i < half; i++) {
            double angle = 6.283185307179586 * r->sign * step * r->turns[i];
            cosines[i] = __builtin_cos(angle), sines[i] = __builtin_sin(angle);
        }
        for (long row = 0; row < r->rows; row++) {
            const float *x = r->qkv + (row * r->steps + step) * 3 * width;
            float *out = r->out + (x - r->qkv);
            for (long head = 0; head < 2 * width; head += 2 * half)
                FOR_VECTORS(0, half, {
                    floats first = load(x + head + column, count),
                           second = load(x + head + half + column, count);
                    floats cosine = load(cosines + column, count), sine = load(sines + column, count);
                    store(out + head + column, first * cosine - second * sine, count);
                    store(out + head + half + column, second * cosine + first * sine, count);
                });
            memcpy(out + 2 * width, x + 2 * width, width * sizeof(float));
        }
    }
}
