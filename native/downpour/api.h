/* Downpour's exchanges, on tables of rows whose width is a multiple of 16. */
typedef struct {
    /* The rows of table[rows, out->stride] that differ from the base, which then equals it.
     * Returns their count. */
    int64_t (*take_changes)(Changes *out, float *base, const float *table, int64_t rows);

    /* Moves the rows of a push. `memory` holds each weight's velocity or, if the momentum is
     * negative, AdaGrad's sum of its squared changes. */
    void (*apply_push)(float *weights, float *memory, const Changes *push, float rate,
                       float momentum);

    /* Takes fresh[count, width] as the base of some rows. The table keeps its lead over that. */
    void (*adopt_rows)(float *table, float *base, const float *fresh, const int64_t *rows,
                       int64_t count, int64_t width);
} DownpourKernels;
