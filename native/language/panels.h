/* Multiplies by a matrix that has been packed into panels, each of a few columns.
 *
 * A gated layer's matrices are too large for the second-level cache, and a batch uses each of them
 * hundreds of times. A panel is contiguous, so the processor prefetches it. */
#include "products.h"

enum { PANEL = LANES == 16 ? 64 : 16, BLOCK_ROWS = 96, BLOCK_DEPTH = 256 };

INLINE int64_t at_most(int64_t count, int64_t limit) { return count < limit ? count : limit; }

/* Packs from[depth, width] into as many floats. The width is a multiple of 16. */
INLINE void pack(float *panels, Strided from, int64_t depth, int64_t width) {
    for (int64_t first = 0; first < width; first += PANEL) {
        const int64_t columns = at_most(width - first, PANEL);
        for (int64_t k = 0; k < depth; k++, panels += columns)
            for (int64_t j = 0; j < columns; j += 16) {
                const float *some = from.at + k * from.down + (first + j) * from.across;
                if (from.across == 1) memcpy(panels + j, some, sizeof(float[16]));
                else for (int i = 0; i < 16; i++) panels[j + i] = some[i * from.across];
            }
    }
}

/* Writes left[rows, depth] x panels[depth, width] to out[rows, stride], or adds it if `adds`. */
KERNEL __attribute__((noinline)) void multiply_packed(float *out, int64_t stride, Strided left,
                                                      const float *panels, int64_t rows,
                                                      int64_t depth, int64_t width, int adds) {
    const int64_t blocks = (depth + BLOCK_DEPTH - 1) / BLOCK_DEPTH;
    for (int64_t row = 0; row < rows; row += BLOCK_ROWS)
        for (int64_t block = 0; block < blocks; block++) {
            const int64_t k = depth * block / blocks, some = depth * (block + 1) / blocks - k;
            Strided part = left;
            part.at += row * left.down + k * left.across;
            for (int64_t first = 0; first < width; first += PANEL) {
                const int64_t columns = at_most(width - first, PANEL);
                const float *panel = panels + first * depth + k * columns;
                multiply_runs(out + row * stride + first,
                              &(Product){part, panel, columns, stride, some, 1},
                              at_most(rows - row, BLOCK_ROWS), columns, adds || block);
            }
        }
}
