// Writes the feeds of some steps into their records: shuffled row numbers, and a few scalars a step.

struct Order {
    int steps, start, turn, rows, batch, stride, scalars;
    int rest[1];  // the offset in a record of the row numbers and of each scalar, then every step's scalars
};

extern "C" __global__ void kernel0(const Order* order, const int* permutation, int* records) {
    const int batch = order->batch, width = batch + order->scalars;
    const int *offsets = order->rest, *scalars = offsets + 1 + order->scalars;
    for (int at = blockIdx.x * THREADS + threadIdx.x; at < order->steps * width; at += BLOCKS * THREADS) {
        const int step = at / width, column = at % width;
        int* record = records + step * order->stride;
        if (column < batch) {
            const int drawn = permutation[order->start + step * batch + column], turned = drawn - order->turn;
            record[offsets[0] + column] = order->turn ? permutation[turned + (turned < 0) * order->rows] : drawn;
        } else {
            record[offsets[1 + column - batch]] = scalars[step * order->scalars + column - batch];
        }
    }
}
