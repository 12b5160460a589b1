// LSTM and GRU. No row of the batch needs another, so a unit takes its own rows through all the steps.

struct packing {
    float *panels;
    struct factor weight;
    long depth, columns, columns_a_unit;
};

void pack_weight(const struct packing *p, long unit) {
    long first = unit * p->columns_a_unit;
    struct factor part = {p->weight.at + first * p->weight.stride, p->weight.stride, p->weight.depths};
    float *panels = p->panels + first / PANEL_COLUMNS * panel_size(p->depth);
    packed_into(panels, part, p->depth, least(p->columns_a_unit, p->columns - first));
}

struct scan {
    float *y;
    // For each row and step, an LSTM's four gates and its memory, or a GRU's three and the state's part of
    // the last. Where no gradient needs them, a row's steps all use one place, and `kept_a_step` is 0.
    float *kept;
    long kept_a_row, kept_a_step;
    struct packed weight;
    const long *depths;
    const int *lengths;
    long is_lstm, reverse, rows, steps, size, rows_a_unit;
    union {
        struct {
            const float *inputs, *bias;
        };
        struct {
            float *dgates, *carried;  // What is carried back is (rows, 2, size).
            const float *dy;
        };
    };
};

INLINE floats sigmoid(floats x) { return 1 / (1 + exp_of(-x)); }

INLINE long longest(const struct scan *s, long first, long end) {
    long most = 0;
    for (long row = first; row < end; row++) most = greatest(most, length_of(s->lengths, row, s->steps));
    return most;
}

#define PART(numbers, part) load((numbers) + (part) * size + column, count)
#define SET_PART(numbers, part, x) store((numbers) + (part) * size + column, x, count)

// `kept` comes with the state's part of the gates. `before` is null at the first step.
static void lstm_step(float *y, float *kept, const float *own, const float *before, long size) {
    for (int gate = 0; gate < 4; gate++)
        FOR_VECTORS(0, size, {
            floats sum = PART(own, gate) + PART(kept, gate);
            SET_PART(kept, gate, gate == 2 ? tanh_of(sum) : sigmoid(sum));
        });
    FOR_VECTORS(0, size, {
        floats memory = PART(kept, 0) * PART(kept, 2) + (before ? PART(kept, 1) * PART(before, 4) : splat(0));
        SET_PART(kept, 4, memory);
        SET_PART(y, 0, PART(kept, 3) * tanh_of(memory));
    });
}

static void gru_step(float *y, float *kept, const float *own, const float *state, long size) {
    FOR_VECTORS(0, 2 * size, { SET_PART(kept, 0, sigmoid(PART(own, 0) + PART(kept, 0))); });
    FOR_VECTORS(0, size, {
        floats candidate = tanh_of(PART(own, 2) + PART(kept, 0) * PART(kept, 2));
        SET_PART(kept, 3, candidate);
        SET_PART(y, 0, candidate + PART(kept, 1) * ((state ? PART(state, 0) : splat(0)) - candidate));
    });
}

void scan(const struct scan *s, long unit) {
    long first = unit * s->rows_a_unit, end = least(first + s->rows_a_unit, s->rows), size = s->size;
    long gates = (s->is_lstm ? 4 : 3) * size, steps = longest(s, first, end), back = s->reverse ? 1 : -1;
    for (long row = first; row < end; row++) {
        long length = length_of(s->lengths, row, s->steps);
        memset(s->y + (row * s->steps + length) * size, 0, (s->steps - length) * size * sizeof(float));
    }
    for (long turn = 0; turn < steps; turn++) {
        long step = s->reverse ? steps - 1 - turn : turn;
        float *kept = s->kept + first * s->kept_a_row + step * s->kept_a_step;
        struct factor states = {s->y + (first * s->steps + step + back) * size, s->steps * size, s->depths};
        multiply_packed((struct result){kept, s->kept_a_row, end - first, gates, 0, s->bias}, states,
                        s->weight, turn ? size : 0);
        for (long row = first; row < end; row++, kept += s->kept_a_row) {
            long length = length_of(s->lengths, row, s->steps);
            int starts = step == (s->reverse ? length - 1 : 0);
            if (step >= length) continue;
            float *y = s->y + (row * s->steps + step) * size;
            const float *own = s->inputs + (row * s->steps + step) * gates;
            if (s->is_lstm) lstm_step(y, kept, own, starts ? 0 : kept + back * s->kept_a_step, size);
            else gru_step(y, kept, own, starts ? 0 : y + back * size, size);
        }
    }
}

// `carried` has the gradients of the state and of the memory. That of the state goes on through a product.
static void lstm_step_back(float *dgates, float *carried, const float *dy, const float *kept,
                           const float *before, long size) {
    FOR_VECTORS(0, size, {
        floats enter = PART(kept, 0), forget = PART(kept, 1), candidate = PART(kept, 2), show = PART(kept, 3);
        floats shown = tanh_of(PART(kept, 4)), dstate = PART(carried, 0) + PART(dy, 0);
        floats dmemory = PART(carried, 1) + dstate * show * (1 - shown * shown);
        SET_PART(dgates, 0, dmemory * candidate * enter * (1 - enter));
        SET_PART(dgates, 1, before ? dmemory * PART(before, 4) * forget * (1 - forget) : splat(0));
        SET_PART(dgates, 2, dmemory * enter * (1 - candidate * candidate));
        SET_PART(dgates, 3, dstate * shown * show * (1 - show));
        SET_PART(carried, 0, splat(0));
        SET_PART(carried, 1, dmemory * forget);
    });
}

static void gru_step_back(float *dgates, float *carried, const float *dy, const float *kept,
                          const float *state, long size) {
    FOR_VECTORS(0, size, {
        floats reset = PART(kept, 0), update = PART(kept, 1), candidate = PART(kept, 3);
        floats dstate = PART(carried, 0) + PART(dy, 0);
        floats dcandidate = dstate * (1 - update) * (1 - candidate * candidate);
        SET_PART(dgates, 0, dcandidate * PART(kept, 2) * reset * (1 - reset));
        SET_PART(dgates, 1,
                 dstate * ((state ? PART(state, 0) : splat(0)) - candidate) * update * (1 - update));
        SET_PART(dgates, 2, dcandidate);
        SET_PART(dgates, 3, dcandidate * reset);
        SET_PART(carried, 0, dstate * update);
    });
}

void scan_gradient(const struct scan *s, long unit) {
    long first = unit * s->rows_a_unit, end = least(first + s->rows_a_unit, s->rows), size = s->size;
    long steps = longest(s, first, end), back = s->reverse ? 1 : -1;
    for (long row = first; row < end; row++) {
        long length = length_of(s->lengths, row, s->steps);
        memset(s->dgates + (row * s->steps + length) * 4 * size, 0,
               (s->steps - length) * 4 * size * sizeof(float));
        memset(s->carried + row * 2 * size, 0, 2 * size * sizeof(float));
    }
    for (long turn = steps - 1; turn >= 0; turn--) {
        long step = s->reverse ? steps - 1 - turn : turn;
        for (long row = first; row < end; row++) {
            long length = length_of(s->lengths, row, s->steps);
            int starts = step == (s->reverse ? length - 1 : 0);
            if (step >= length) continue;
            long at = (row * s->steps + step) * size;
            float *dgates = s->dgates + 4 * at, *carried = s->carried + row * 2 * size;
            const float *kept = s->kept + row * s->kept_a_row + step * s->kept_a_step;
            if (s->is_lstm)
                lstm_step_back(dgates, carried, s->dy + at, kept, starts ? 0 : kept + back * s->kept_a_step,
                               size);
            else gru_step_back(dgates, carried, s->dy + at, kept, starts ? 0 : s->y + at + back * size, size);
        }
        struct factor dgates = {s->dgates + (first * s->steps + step) * 4 * size, s->steps * 4 * size,
                                s->depths};
        struct result dstates = {s->carried + first * 2 * size, 2 * size, end - first, size, .adds = 1};
        if (turn) multiply_packed(dstates, dgates, s->weight, s->weight.depth);
    }
}
