// One step of one recurrent unit, in a network whose numbers are stored as T.

constexpr int KEPT = 5;  // numbers that a unit keeps of each step, for the backward pass

INLINE float logistic(float x) { return EXACT_FUNCTIONS ? 1 / (1 + expf(-x)) : quick_logistic(x); }

// The hardware's tanh is good enough for bf16 alone.
template <class T> INLINE float tanh_for(float x) { return sizeof(T) == 2 ? quick_tanh(x) : tanhf(x); }

// A cell takes the step's own part of each gate and the state's part, and `carry` goes on to the next step.
// Going back, it gives the gates' gradients as ScanGradient in plan/sequences.py has them.
template <class T> struct Lstm {
    static constexpr int GATES = 4;
    INLINE static int of_state(int gate) { return gate; }

    INLINE static float forward(const float* own, const float* state, float& carry, float* kept) {
        const float enter = logistic(own[0] + state[0]), forget = logistic(own[1] + state[1]);
        const float candidate = tanh_for<T>(own[2] + state[2]), show = logistic(own[3] + state[3]);
        kept[0] = enter, kept[1] = forget, kept[2] = candidate, kept[3] = show, kept[4] = carry;
        carry = forget * carry + enter * candidate;
        return show * tanh_for<T>(carry);
    }

    INLINE static void backward(const float* kept, float dy, float& carry, float* gates) {
        const float enter = kept[0], forget = kept[1], candidate = kept[2], show = kept[3], before = kept[4];
        const float shown = tanh_for<T>(forget * before + enter * candidate);
        const float dmemory = carry + dy * show * (1 - shown * shown);
        gates[0] = dmemory * candidate * enter * (1 - enter);
        gates[1] = dmemory * before * forget * (1 - forget);
        gates[2] = dmemory * enter * (1 - candidate * candidate);
        gates[3] = dy * shown * show * (1 - show);
        carry = dmemory * forget;
    }
};

template <class T> struct Gru {
    static constexpr int GATES = 3;
    INLINE static int of_state(int gate) { return gate == 2 ? 3 : gate; }

    INLINE static float forward(const float* own, const float* state, float& carry, float* kept) {
        const float reset = logistic(own[0] + state[0]), update = logistic(own[1] + state[1]);
        const float candidate = tanh_for<T>(own[2] + reset * state[2]);
        kept[0] = reset, kept[1] = update, kept[2] = candidate, kept[3] = state[2], kept[4] = carry;
        return carry = candidate + update * (carry - candidate);
    }

    INLINE static void backward(const float* kept, float dy, float& carry, float* gates) {
        const float reset = kept[0], update = kept[1], candidate = kept[2], dstate = dy + carry;
        gates[2] = dstate * (1 - update) * (1 - candidate * candidate);
        gates[0] = gates[2] * kept[3] * reset * (1 - reset);
        gates[1] = dstate * (kept[4] - candidate) * update * (1 - update);
        gates[3] = gates[2] * reset;
        carry = dstate * update;
    }
};
