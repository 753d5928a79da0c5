/* Compiles the solvers in lanes/ once for each width, and picks one by the problem's width.
 *
 * The one-vs-rest classes share their rows, so they sit side by side in SIMD lanes. One visit to a
 * non-zero then reads one cache line of weights and serves up to 16 classes. */
#include <math.h>

/* Points to one row's non-zeros. */
typedef struct {
    const int32_t *ids;
    const float *values; /* It is NULL when all are 1. */
    int64_t size;
} Row;

INLINE Row row_at(const Rows *rows, int32_t row, int ones) {
    int64_t start = rows->offsets[row];
    return (Row){rows->ids + start, ones ? 0 : rows->values + start,
                 rows->offsets[row + 1] - start};
}

/* Says what to prefetch while a row is read, since no hardware prefetcher can follow random ids:
 * the weights of a row that comes `soon`, and the non-zeros of one that comes `later`. */
typedef struct {
    Row soon, later;
    int others;
    const float *other[2]; /* These tables will be read at the same ids. */
} Prefetch;

/* Says whether a coordinate step moves the weights, and whether its row stays in the active set. */
typedef struct {
    int moves, active;
} StepResult;

#include "linear/crammer_singer.h"

#undef SPAN
#if LANES < 16
#define WIDTH 1
#define SPAN 1
#include "linear/lanes/all.h"
#define WIDTH 4
#define SPAN 4
#include "linear/lanes/all.h"
#define WIDTH 8
#define SPAN LANES
#include "linear/lanes/all.h"
#endif
#define WIDTH 16
#define SPAN LANES
#include "linear/lanes/all.h"

#if LANES == 16
/* The narrower widths fill no more than AVX2's registers, so its code serves as well. */
extern const LinearKernels avx2_linear;
#define BY_WIDTH(kernel, ...) \
    (examples->width < 16 ? avx2_linear.kernel(__VA_ARGS__) : kernel##16(__VA_ARGS__))
#else
#define BY_WIDTH(kernel, ...)                            \
    (examples->width == 1   ? kernel##1(__VA_ARGS__)     \
     : examples->width == 4 ? kernel##4(__VA_ARGS__)     \
     : examples->width == 8 ? kernel##8(__VA_ARGS__)     \
                            : kernel##16(__VA_ARGS__))
#endif

KERNEL int64_t dual_visit(PassStats *stats, float *weights, int32_t *order, int64_t count,
                          const Examples *examples, const Dual *dual, int descend) {
    return BY_WIDTH(dual_visit, stats, weights, order, count, examples, dual, descend);
}

KERNEL int64_t newton_evaluate(double *loss, float *gradient, float *diagonal, float *curvatures,
                               int32_t *order, int64_t count, const Examples *examples,
                               const float *weights, const float *memory) {
    return BY_WIDTH(newton_evaluate, loss, gradient, diagonal, curvatures, order, count, examples,
                    weights, memory);
}

KERNEL void newton_multiply(double *quadratic, float *product, const int32_t *order, int64_t count,
                            const Examples *examples, const float *curvatures,
                            const float *vector) {
    BY_WIDTH(newton_multiply, quadratic, product, order, count, examples, curvatures, vector);
}

KERNEL void lasso_quadratic(double *loss, float *model, const float *margins, int64_t count,
                            const Examples *examples) {
    BY_WIDTH(lasso_quadratic, loss, model, margins, count, examples);
}

KERNEL int64_t lasso_visit(PassStats *stats, float *model, int32_t *order, int64_t count,
                           const Examples *examples, const Lasso *lasso, int descend) {
    return BY_WIDTH(lasso_visit, stats, model, order, count, examples, lasso, descend);
}

KERNEL void lasso_add_columns(float *margins, const int32_t *order, int64_t count,
                              const Examples *examples, const float *changes) {
    BY_WIDTH(lasso_add_columns, margins, order, count, examples, changes);
}
