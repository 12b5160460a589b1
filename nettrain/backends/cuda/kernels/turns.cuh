// Work in two parts: `start` does the loads, and gives a function that does the rest. The compiler moves no load
// ahead of a store, so only by starting several before it finishes any can a thread keep the memory busy.

template <class T, int N> struct Several { T at[N]; };

// {make(0), …, make(N − 1)}, for a type that cannot be assigned to.
template <int N, int... I, class Make> INLINE auto several(Make make) {
    if constexpr (N == 0) return Several<decltype(make(0)), sizeof...(I)>{{make(I)...}};
    else return several<N - 1, N - 1, I...>(make);
}

// The places from `at` up to END that lie APART, AT_ONCE at a time while so many are left.
template <int AT_ONCE, int APART, int END, class Start> INLINE void in_turns(unsigned at, Start start) {
    if constexpr (AT_ONCE > 1) {
#pragma unroll 1
        for (; at + (AT_ONCE - 1) * APART < END; at += AT_ONCE * APART) {
            const auto finishes = several<AT_ONCE>([&](int turn) { return start(at + turn * APART); });
            issue_loads();
#pragma unroll
            for (int turn = 0; turn < AT_ONCE; turn++) finishes.at[turn]();
        }
    }
    if constexpr (APART >= END) {
        if (at < END) start(at)();
    } else if constexpr (AT_ONCE == 1 || END % (AT_ONCE * APART) != 0) {
#pragma unroll 1
        for (; at < END; at += APART) start(at)();
    }
}
