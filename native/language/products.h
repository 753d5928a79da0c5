/* Matrix products of the small and thin shapes that a batch of sentences makes. */
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, TILE_DEPTH = 256, AHEAD_ROWS = 12 };

/* An entry is at[row * down + column * across], so that a transpose is the same memory. */
typedef struct {
    const float *at;
    int64_t down, across;
} Strided;

INLINE void multiply_tile(float *out, Strided left, const float *right, int64_t depth,
                          int64_t width, int adds, int rows, int vectors) {
    Floats sums[TILE_ROWS][TILE_VECTORS];
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < vectors; j++)
            sums[i][j] = adds ? ((Floats *)(out + i * width))[j] : (Floats){0};
    for (int64_t k = 0; k < depth; k++, left.at += left.across, right += width)
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < vectors; j++)
                sums[i][j] += left.at[i * left.down] * ((const Floats *)right)[j];
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < vectors; j++) ((Floats *)(out + i * width))[j] = sums[i][j];
}

INLINE void multiply_panel(float *out, Strided left, const float *right, int64_t rows,
                           int64_t depth, int64_t width, int adds, int vectors) {
    for (; rows >= TILE_ROWS && rows != 8; rows -= TILE_ROWS) {
        multiply_tile(out, left, right, depth, width, adds, TILE_ROWS, vectors);
        out += TILE_ROWS * width, left.at += TILE_ROWS * left.down;
    }
    if (rows == 8) { /* a tile of 2 would leave the multipliers waiting */
        multiply_tile(out, left, right, depth, width, adds, 4, vectors);
        out += 4 * width, left.at += 4 * left.down, rows = 4;
    }
    if (rows == 5) multiply_tile(out, left, right, depth, width, adds, 5, vectors);
    if (rows == 4) multiply_tile(out, left, right, depth, width, adds, 4, vectors);
    if (rows == 3) multiply_tile(out, left, right, depth, width, adds, 3, vectors);
    if (rows == 2) multiply_tile(out, left, right, depth, width, adds, 2, vectors);
    if (rows == 1) multiply_tile(out, left, right, depth, width, adds, 1, vectors);
}

/* out[rows, width] = left[rows, depth] x right[depth, width], plus itself if it `adds`.
 * The width is a multiple of 16. */
KERNEL __attribute__((noinline)) void multiply(float *out, Strided left, const float *right,
                                               int64_t rows, int64_t depth, int64_t width,
                                               int adds) {
    for (int64_t k = 0; k < depth; k += TILE_DEPTH, adds = 1) {
        int64_t some = depth - k < TILE_DEPTH ? depth - k : TILE_DEPTH, at = 0;
        Strided part = {left.at + k * left.across, left.down, left.across};
        const float *from = right + k * width;
        for (; at + TILE_VECTORS * LANES <= width; at += TILE_VECTORS * LANES)
            multiply_panel(out + at, part, from + at, rows, some, width, adds, TILE_VECTORS);
        for (; LANES == 16 && at < width; at += LANES)
            multiply_panel(out + at, part, from + at, rows, some, width, adds, 1);
    }
}

INLINE Floats4 folded(Floats vector) {
    union {
        Floats whole;
        Floats4 quarters[LANES / 4];
    } parts = {vector};
    for (int k = 1; k < LANES / 4; k++) parts.quarters[0] += parts.quarters[k];
    return parts.quarters[0];
}

INLINE Floats4 paired(Floats4 a, Floats4 b) {
    return (Floats4){a[0], a[2], b[0], b[2]} + (Floats4){a[1], a[3], b[1], b[3]};
}

/* A class's words are seldom in the cache, so it fetches two later rows as it goes. */
INLINE void dot_tile(float *out, int64_t stride, const float *left, const float *const *right,
                     const float *later, int64_t width, int rows) {
    Floats sums[3][4] = {0};
    for (int64_t at = 0; at < width; at += LANES) {
        for (int k = 0; k < 2 * LANES; k += 16) __builtin_prefetch(later + 2 * at + k, 0, 2);
        for (int j = 0; j < 4; j++)
            for (int i = 0; i < rows; i++)
                sums[i][j] +=
                    *(const Floats *)(left + i * width + at) * *(const Floats *)(right[j] + at);
    }
    for (int i = 0; i < rows; i++)
        *(Floats4 *)(out + i * stride) = paired(paired(folded(sums[i][0]), folded(sums[i][1])),
                                                paired(folded(sums[i][2]), folded(sums[i][3])));
}

/* out[rows, stride] = left[rows, width] x the transpose of right[columns, width].
 * It writes whole fours of columns. */
KERNEL __attribute__((noinline)) void multiply_across(float *out, int64_t stride, const float *left,
                                                      const float *right, int64_t rows,
                                                      int64_t columns, int64_t width) {
    for (int64_t column = 0; column < columns; column += 4) {
        const float *four[4];
        for (int j = 0; j < 4; j++)
            four[j] = right + (column + j < columns ? column + j : column) * width;
        for (int64_t i = 0; i < rows; i += 3) {
            float *to = out + i * stride + column;
            const float *later = four[0] + (AHEAD_ROWS + 2 * (i % 2)) * width;
            if (rows - i >= 3) dot_tile(to, stride, left + i * width, four, later, width, 3);
            if (rows - i == 2) dot_tile(to, stride, left + i * width, four, later, width, 2);
            if (rows - i == 1) dot_tile(to, stride, left + i * width, four, later, width, 1);
        }
    }
}

/* out[columns, stride] = the transpose of from[rows, width]. The rest of `out` is left alone. */
INLINE void transpose(float *out, int64_t stride, const float *from, int64_t rows, int64_t columns,
                      int64_t width) {
    for (int64_t first = 0; first < rows; first += 16)
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = first; i < first + 16 && i < rows; i++)
                out[j * stride + i] = from[i * width + j];
}

INLINE float squared_length(const float *row, int64_t width) {
    Floats sums = {0};
    for (const Floats *at = (const Floats *)row; at < (const Floats *)(row + width); at++)
        sums += *at * *at;
    return sum_lanes(sums);
}
