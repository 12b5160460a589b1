// The operations of plan/ctc.py. A unit is one row of the batch.

#define LOG_ZERO -1e30f
#define NO_PATH 1e29f
#define MARGIN 2  // states of LOG_ZERO on both sides of each step in a table

struct ctc {
    float *out, *scratch;
    const float *x;
    const int *picks;
    const float *dy;
    long steps, columns, tokens;
};

// Its tables are steps × pitch, and hold logarithms.
struct lattice {
    const int *picks;
    long steps, states, pitch;
    float *own, *forward, *backward;
    float *skips;  // 0 for a state that can be reached from the last but one, and otherwise LOG_ZERO
};

INLINE int column_of(const struct lattice *l, long state) { return state % 2 ? l->picks[state / 2] : 0; }

INLINE floats log_sum(floats a, floats b, floats c) {
    floats top = maximum(a, maximum(b, c));
    // The bound keeps out subnormal numbers, which are slow.
    floats low = splat(-80), sum = exp_of(at_least(a - top, low)) + exp_of(at_least(b - top, low));
    return top + log_of(sum + exp_of(at_least(c - top, low)));
}

static struct lattice lattice_of(const struct ctc *c, long row) {
    long pitch = 2 * c->tokens + 1 + 2 * MARGIN, size = c->steps * pitch;
    float *own = c->scratch + row * (3 * size + pitch) + MARGIN;
    struct lattice l = {c->picks + row * c->tokens, c->steps, 1, pitch, own, own + size, own + 2 * size, own + 3 * size};
    while (l.states / 2 < c->tokens && l.picks[l.states / 2]) l.states += 2;
    for (long at = -MARGIN; at < 3 * size + pitch - MARGIN; at++) own[at] = LOG_ZERO;
    for (long state = 0; state < l.states; state++) {
        int column = column_of(&l, state);
        if (state > 1 && column != column_of(&l, state - 2)) l.skips[state] = 0;
        for (long step = 0; step < c->steps && column >= 0; step++)
            own[step * pitch + state] = c->x[(row * c->steps + step) * c->columns + column];
    }
    return l;
}

// A path stays in its state, takes the next, or skips the blank between two different tokens.
// `way` is 1 from the first step on, and -1 from the last one back.
static void sweep(const struct lattice *l, float *table, long way) {
    long at = way > 0 ? 0 : (l->steps - 1) * l->pitch, start = at + (way > 0 ? 0 : l->states - 2);
    memcpy(table + start, l->own + start, 2 * sizeof(float));
    for (long done = 1; done < l->steps; done++) {
        const float *before = table + at, *skips = l->skips + (way > 0 ? 0 : 2);
        at += way * l->pitch;
        FOR_VECTORS(0, l->states, {
            floats skipping = load(before + column - 2 * way, count) + load(skips + column, count);
            floats arriving = log_sum(load(before + column, count), load(before + column - way, count), skipping);
            store(table + at + column, arriving + load(l->own + at + column, count), count);
        });
    }
}

static float log_likelihood(const struct lattice *l) {
    sweep(l, l->forward, 1);
    const float *last = l->forward + (l->steps - 1) * l->pitch + l->states - 1;
    return log_sum(splat(last[0]), splat(last[-1]), splat(LOG_ZERO))[0];
}

void ctc_loss(const struct ctc *c, long row) {
    struct lattice l = lattice_of(c, row);
    c->out[row] = -log_likelihood(&l);
}

void ctc_gradient(const struct ctc *c, long row) {
    struct lattice l = lattice_of(c, row);
    float total = log_likelihood(&l), *out = c->out + row * c->steps * c->columns;
    memset(out, 0, c->steps * c->columns * sizeof(float));
    if (total < -NO_PATH) return;
    sweep(&l, l.backward, -1);
    for (long at = 0; at < l.steps * l.pitch; at += l.pitch, out += c->columns)
        FOR_VECTORS(0, l.states, {
            floats through = load(l.forward + at + column, count) + load(l.backward + at + column, count);
            floats log_share = through - load(l.own + at + column, count) - total;
            floats share = choose(log_share < -60, splat(0), exp_of(maximum(log_share, splat(-60))));
            for (int lane = 0; lane < count; lane++)
                out[greatest(column_of(&l, column + lane), 0)] -= share[lane] * c->dy[row];
        });
}
