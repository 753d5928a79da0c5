/* Matrix products for the thin shapes that a batch makes. The left side is never packed, since a
 * batch uses each weight too few times to repay that. */
#ifndef CHARES_PRODUCTS_H
#define CHARES_PRODUCTS_H

/* An entry is at[row * down + column * across], so that a transpose is the same memory. */
typedef struct {
    const float *at;
    int64_t down, across;
} Strided;

/* Describes the sum of `runs` products left[rows, depth] x right[depth, width]. From one run to the
 * next, each side moves on by its jump. */
typedef struct {
    Strided left;
    const float *right;
    int64_t right_down, out_down, depth, runs, left_jump, right_jump;
} Product;

#define multiply_runs OF_THIS_ISA(multiply_runs)
/* Writes the product to out[rows, width], or adds it if `adds`. The width is a multiple of 16. */
__attribute__((visibility("hidden"))) TARGET void multiply_runs(float *out, const Product *whole,
                                                                int64_t rows, int64_t width,
                                                                int adds);

/* Writes left[rows, depth] x right[depth, width] to out[rows, width], or adds it if `adds`. */
INLINE void multiply(float *out, Strided left, const float *right, int64_t rows, int64_t depth,
                     int64_t width, int adds) {
    multiply_runs(out, &(Product){left, right, width, width, depth, 1}, rows, width, adds);
}

#endif
