/* Operations on the rows of an embedding's tables, which are `stride` floats long. */

/* A tile holds TILE vectors of a row in registers. A stride is a multiple of 16 floats. */
#if LANES == 16
#define TILE 4
#define OVER_TILES(body, ...)                                                   \
    do {                                                                        \
        int at = 0;                                                             \
        for (; at + 64 <= stride; at += 64) body(at, 4, __VA_ARGS__);           \
        if (stride - at == 48) body(at, 3, __VA_ARGS__);                        \
        if (stride - at == 32) body(at, 2, __VA_ARGS__);                        \
        if (stride - at == 16) body(at, 1, __VA_ARGS__);                        \
    } while (0)
#else
#define TILE 2
#define OVER_TILES(body, ...) \
    for (int at = 0; at < stride; at += TILE * LANES) body(at, TILE, __VA_ARGS__)
#endif
#define PART(row, at) ((Floats *)((row) + (at)))
#define QUADS (LANES / 4)

#ifdef __clang__
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (Mask){__VA_ARGS__})
#endif
#define PAIRS_AT(at, odd) at + odd, at + odd + 2, LANES + at + odd, LANES + at + odd + 2
#define QUAD_AT(quad) 4 * (quad), 4 * (quad) + 1, 4 * (quad) + 2, 4 * (quad) + 3
#if LANES == 16
#define PAIRS(odd) PAIRS_AT(0, odd), PAIRS_AT(4, odd), PAIRS_AT(8, odd), PAIRS_AT(12, odd)
#define BLOCKS(odd) QUAD_AT(odd), QUAD_AT(odd + 2), QUAD_AT(odd + 4), QUAD_AT(odd + 6)
#elif LANES == 8
#define PAIRS(odd) PAIRS_AT(0, odd), PAIRS_AT(4, odd)
#define BLOCKS(odd) QUAD_AT(odd), QUAD_AT(odd + 2)
#else
#define PAIRS(odd) PAIRS_AT(0, odd)
#define BLOCKS(odd) QUAD_AT(odd)
#endif
#define FOLD(PATTERN, a, b) (PICK(a, b, PATTERN(0)) + PICK(a, b, PATTERN(1)))

/* Adding up LANES vectors together takes far fewer shuffles than one at a time. Lane k of
 * fold_quads(q) is the sum of the lanes of the kth vector that went into q by way of fold_four. */
INLINE Floats fold_four(const Floats *four) {
    Floats left = FOLD(PAIRS, four[0], four[1]), right = FOLD(PAIRS, four[2], four[3]);
    return FOLD(PAIRS, left, right);
}

INLINE Floats fold_quads(Floats *quads) {
    for (int left = QUADS / 2; left > 0; left /= 2)
        for (int q = 0; q < left; q++) quads[q] = FOLD(BLOCKS, quads[2 * q], quads[2 * q + 1]);
    return quads[0];
}

/* Returns e^-|x| to 5 digits, never subnormal. It is quicker than `exp_negative`. */
INLINE Floats quick_exp(Floats x) {
    const float whole = 12582912 + 127; /* Adding this rounds, and leaves a float's exponent. */
    Floats twos = smaller(absolute(x), (Floats){0} + 60) * -1.44269504f, shifted = twos + whole;
    Floats r = twos - (shifted - whole), square = r * r;
    Floats series = (1 + 0.69312420f * r) +
                    square * ((0.24022349f + 0.05590642f * r) + 0.00966637f * square);
    return series * (Floats)((Words32)shifted << 23);
}

/* Accumulates log(1 + e^x) as a sum of max(x, 0) and a product, whose logarithm is seldom taken. */
typedef struct {
    Floats hinges, product;
    double total;
    int factors;
} Losses;

#define NO_LOSSES ((Losses){.product = (Floats){0} + 1})

INLINE double flush_losses(Losses *losses) {
    double total = losses->total + sum_lanes(losses->hinges + logarithm(losses->product));
    *losses = NO_LOSSES;
    return losses->total = total;
}

INLINE void fetch_row(const float *row, int stride) {
    for (int at = 0; at < stride; at += 16) __builtin_prefetch(row + at, 0, 2);
}

/* Prefetches for writing. A row is fetched early only to be read, so that other ranks can go on
 * reading it too. Just before it is written, this takes it from them, so the store need not
 * wait. */
INLINE void prefetch_write(const float *start, int floats) {
    for (int at = 0; at < floats; at += 16) __builtin_prefetch(start + at, 1);
}

/* For one tile, adds steps x rows to `change`, and steps x input to the rows. */
INLINE void update_tile(int at, int vectors, float *change, const float *input, float *const *rows,
                        const float *steps, int count) {
    Floats inputs[TILE], changes[TILE];
    for (int v = 0; v < vectors; v++)
        inputs[v] = PART(input, at)[v], changes[v] = PART(change, at)[v];
    for (int r = 0; r < count; r++) {
        Floats *row = PART(rows[r], at);
        const float step = steps[r];
        for (int v = 0; v < vectors; v++) {
            Floats output = row[v];
            changes[v] += step * output;
            row[v] = output + step * inputs[v];
        }
    }
    for (int v = 0; v < vectors; v++) PART(change, at)[v] = changes[v];
}

/* Takes a step of logistic regression between one input and rows[count], of which the first
 * `positives` are true pairs. The rows move, and the input's move is added to `change`. `rows` has
 * room for 3 more. */
INLINE void logistic_step(float *change, Losses *losses, const float *input, float **rows,
                          int count, int positives, float rate, int stride) {
    const Floats zero = {0};
    Mask lanes;
    for (int k = 0; k < LANES; k++) lanes[k] = k;
    rows[count] = rows[count + 1] = rows[count + 2] = (float *)input;
    for (int first = 0; first < count; first += LANES) {
        const int size = count - first < LANES ? count - first : LANES;
        Floats quads[QUADS] = {0};
        for (int q = 0; q < QUADS && 4 * q < size; q++) {
            Floats sums[4] = {0};
            for (int at = 0; at < stride; at += LANES)
                for (int r = 0; r < 4; r++)
                    sums[r] += *PART(input, at) * *PART(rows[first + 4 * q + r], at);
            quads[q] = fold_four(sums);
        }
        Floats signs = choose(lanes < positives - first, zero + 1, zero - 1);
        Floats margins = signs * fold_quads(quads), e = quick_exp(margins);
        Floats steps = rate * signs * choose(margins > 0, e, zero + 1) / (1 + e);
        losses->hinges += choose(lanes < size, (absolute(margins) - margins) / 2, zero);
        losses->product *= choose(lanes < size, 1 + e, zero + 1);
        if (++losses->factors == 100) flush_losses(losses);
        OVER_TILES(update_tile, change, input, rows + first, (const float *)&steps, size);
    }
}
