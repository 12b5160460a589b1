// Our weight is (taps, channels, filters), and cuDNN's fast kernels want (filters, taps, channels). There the
// padding counts as filters of zeros. A thread takes 8 channels of 8 filters, so it moves whole vectors both ways.
template <class W, int FILTERS, bool TO_THEIRS, class T> INLINE void reorder(int block, T* to, const T* from) {
    constexpr long long PITCH = (FILTERS + 7) / 8 * 8;
    const Eight<W::TAPS * W::PITCH / 8, FILTERS> mine(block);
    if (!mine.exists) return;
    const int tap = mine.row / (W::PITCH / 8), channel = mine.row % (W::PITCH / 8) * 8;
    const int channels = W::CHANNELS % 8 ? min(W::CHANNELS - channel, 8) : 8;
    const auto ours = [&](int k) { return (tap * W::CHANNELS + channel + k) * PITCH + mine.column; };
    const auto theirs = [&](int k) { return ((mine.column + k) * W::TAPS + tap) * W::PITCH + channel; };
    float square[8][8] = {}, turned[8];
#pragma unroll
    for (int k = 0; k < 8; k++)
        if (!TO_THEIRS || k < channels) load_vector(square[k], from + (TO_THEIRS ? ours(k) : theirs(k)), 8);
#pragma unroll
    for (int k = 0; k < 8; k++) {
#pragma unroll
        for (int other = 0; other < 8; other++) turned[other] = square[other][k];
        if (TO_THEIRS) store_vector(to + theirs(k), turned, 8);
        else if (k < channels) store_vector(to + ours(k), turned, mine.count);
    }
}
