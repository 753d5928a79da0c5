/* The steps of preconditioned conjugate gradients, fused so that each table is read only once or
 * twice in an iteration. A table is one flat array, in which lane k falls in column k % width. */

/* Runs the body for each `at` of the tables, with its lane `k` and the penalty's curvature `ridge`.
 * What the body adds to part[s][k] ends up in sums[s, width]. */
#define OVER_TABLES(SUMS, ...)                                                         \
    const int32_t width = tables->width;                                               \
    const int64_t size = tables->rows * width, penalised = tables->penalised * width;  \
    float *restrict trial = tables->trial, *restrict residual = tables->residual;      \
    float *restrict direction = tables->direction, *restrict scales = tables->scales;  \
    (void)trial;                                                                       \
    for (int k = 0; k < SUMS * width; k++) sums[k] = 0;                                \
    for (int64_t start = 0; start < size;) {                                           \
        float part[SUMS][MAX_WIDTH] = {0};                                             \
        if (start + MAX_WIDTH <= penalised) {                                          \
            for (int run = 0; run < 128 && start + MAX_WIDTH <= penalised; run++) {    \
                _Pragma("GCC ivdep") _Pragma("GCC unroll 1")                           \
                for (int k = 0; k < MAX_WIDTH; k++) {                                  \
                    const int64_t at = start + k;                                      \
                    const float ridge = 1;                                             \
                    __VA_ARGS__                                                        \
                }                                                                      \
                start += MAX_WIDTH;                                                    \
            }                                                                          \
        } else {                                                                       \
            for (int k = 0; k < MAX_WIDTH && start < size; k++, start++) {             \
                const int64_t at = start;                                              \
                const float ridge = at < penalised;                                    \
                __VA_ARGS__                                                            \
            }                                                                          \
        }                                                                              \
        for (int s = 0; s < SUMS; s++)                                                 \
            for (int k = 0; k < MAX_WIDTH; k++) sums[s * width + (k & (width - 1))] += part[s][k]; \
    }

/* The preconditioner is the identity, mixed with a hundredth of the Hessian's diagonal: the whole
 * diagonal often does worse than none (Hsia, Chiang and Lin, 2018). */
KERNEL void conjugate_begin(double *sums, const Conjugate *tables, const float *gradient,
                            const float *diagonal) {
    OVER_TABLES(4,
        float w = ridge * trial[at], r = -gradient[at] - w;
        float scale = 1 / (0.99f + 0.01f * (ridge + diagonal[at])), d = r * scale;
        residual[at] = r, scales[at] = scale, direction[at] = d;
        part[0][k] += w * w, part[1][k] += r * r, part[2][k] += r * d, part[3][k] += ridge * d * d;
    )
}

KERNEL void conjugate_move(double *sums, const Conjugate *tables, const float *product,
                           const float *steps) {
    float step[MAX_WIDTH];
    for (int k = 0; k < MAX_WIDTH; k++) step[k] = steps[k % tables->width];
    OVER_TABLES(1,
        float d = direction[at], r = residual[at] - step[k] * (product[at] + ridge * d);
        trial[at] += step[k] * d, residual[at] = r;
        part[0][k] += r * r * scales[at];
    )
}

KERNEL void conjugate_turn(double *sums, const Conjugate *tables, const float *kept) {
    float keep[MAX_WIDTH];
    for (int k = 0; k < MAX_WIDTH; k++) keep[k] = kept[k % tables->width];
    OVER_TABLES(1,
        float d = residual[at] * scales[at] + keep[k] * direction[at];
        direction[at] = d;
        part[0][k] += ridge * d * d;
    )
}
