/* The kernels of Downpour SGD, on tables whose rows are a multiple of 16 floats wide. */
typedef struct {
    /* Writes the rows of table[rows, out->stride] that differ from the base, and then makes the
     * base equal the table. Returns their count. */
    int64_t (*take_changes)(Changes *out, float *base, const float *table, int64_t rows);

    /* Applies a push to the weights. `memory` holds each weight's velocity or, if the momentum is
     * negative, AdaGrad's sum of its squared changes. */
    void (*apply_push)(float *weights, float *memory, const Changes *push, float rate,
                       float momentum);

    /* Makes fresh[count, width] the base of some rows. The table keeps its changes that have not
     * been pushed. */
    void (*adopt_rows)(float *table, float *base, const float *fresh, const int64_t *rows,
                       int64_t count, int64_t width);
} DownpourKernels;
