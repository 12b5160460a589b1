// A few rows of a batch times a whole matrix, both in shared memory. The warps share out the columns.
// `epilogue(row, column)` gives the function that takes the two results from there on.
template <int ALL_ROWS, bool TRANSPOSE_B, int COLUMNS, class T, int ROWS, int DEPTH, class B, class Epilogue>
INLINE void row_product(int first_row, Shared<T, ROWS, DEPTH> a, B b, Epilogue epilogue) {
#pragma unroll 1
    for (int left = threadIdx.x / 32 * 16; left < COLUMNS; left += WARPS * 16) {
        Square square;
#pragma unroll 8
        for (int depth = 0; depth < DEPTH; depth += STRIDE<T>)
            square.add_product<T>(a.template first_factor<false>(0, depth),
                                  b.template second_factor<!TRANSPOSE_B>(left, depth));
        square.each_pair<ROWS>([&](int row, int column, const float (&pair)[2]) {
            const bool inside = (ALL_ROWS % ROWS == 0 || first_row + row < ALL_ROWS)
                             && (COLUMNS % 16 == 0 || left + column < COLUMNS);
            if (inside) epilogue(first_row + row, left + column)(pair);
        });
    }
}
