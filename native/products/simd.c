/* Compiles the matrix product for one instruction set, once for all the families that call it. */
#include "isa/target.h"

#ifdef TARGET
#include "products.h"

enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, TILE_DEPTH = 256, PACKED_ROWS = 48 };

INLINE void multiply_tile(float *out, Product p, int adds, int rows, int vectors) {
    Widest sums[TILE_ROWS][TILE_VECTORS];
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < vectors; j++)
            sums[i][j] = adds ? ((Widest *)(out + i * p.out_down))[j] : (Widest){0};
    do {
        const float *left = p.left.at, *right = p.right;
        int64_t depth = p.depth;
        do {
            for (int i = 0; i < rows; i++)
                for (int j = 0; j < vectors; j++)
                    sums[i][j] += left[i * p.left.down] * ((const Widest *)right)[j];
            left += p.left.across, right += p.right_down;
        } while (--depth);
        p.left.at += p.left_jump, p.right += p.right_jump;
    } while (--p.runs);
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < vectors; j++) ((Widest *)(out + i * p.out_down))[j] = sums[i][j];
}

INLINE void multiply_panel(float *out, Product p, int64_t rows, int adds, int vectors) {
    for (; rows >= TILE_ROWS && rows != 8; rows -= TILE_ROWS) {
        multiply_tile(out, p, adds, TILE_ROWS, vectors);
        out += TILE_ROWS * p.out_down, p.left.at += TILE_ROWS * p.left.down;
    }
    /* A tile of 2 rows would leave the multipliers idle. */
    for (; rows == 8 || rows == 4; rows -= 4) {
        multiply_tile(out, p, adds, 4, vectors);
        out += 4 * p.out_down, p.left.at += 4 * p.left.down;
    }
    if (rows == 5) multiply_tile(out, p, adds, 5, vectors);
    if (rows == 3) multiply_tile(out, p, adds, 3, vectors);
    if (rows == 2) multiply_tile(out, p, adds, 2, vectors);
    if (rows == 1) multiply_tile(out, p, adds, 1, vectors);
}

INLINE void multiply_block(float *out, Product p, int64_t rows, int64_t width, int adds) {
    const float *end = out + width;
    enum { WIDE = TILE_VECTORS * LANES };
    /* Rows that lie far apart would crowd into a few sets of the cache. */
    const int packs = rows >= PACKED_ROWS && p.right_down > WIDE && p.right_down % 32 == 0;
    _Alignas(64) float packed[TILE_DEPTH * WIDE];
    for (; out + WIDE <= end; out += WIDE, p.right += WIDE) {
        Product panel = p;
        if (packs) {
            for (int64_t run = 0; run < p.runs; run++)
                for (int64_t k = 0; k < p.depth; k++)
                    __builtin_memcpy(packed + (run * p.depth + k) * WIDE,
                                     p.right + run * p.right_jump + k * p.right_down,
                                     sizeof(float[WIDE]));
            panel.right = packed, panel.right_down = WIDE, panel.right_jump = p.depth * WIDE;
        }
        multiply_panel(out, panel, rows, adds, TILE_VECTORS);
    }
    if (LANES == 16 && out + 2 * LANES <= end) {
        multiply_panel(out, p, rows, adds, 2);
        out += 2 * LANES, p.right += 2 * LANES;
    }
    if (LANES == 16 && out < end) multiply_panel(out, p, rows, adds, 1);
}

TARGET void multiply_runs(float *out, const Product *whole, int64_t rows, int64_t width, int adds) {
    if (whole->depth <= 0) return;
    const int64_t runs = whole->depth < TILE_DEPTH ? TILE_DEPTH / whole->depth : 1;
    for (int64_t run = 0; run < whole->runs; run += runs)
        for (int64_t k = 0; k < whole->depth; k += TILE_DEPTH, adds = 1) {
            Product p = *whole;
            p.left.at += run * p.left_jump + k * p.left.across;
            p.right += run * p.right_jump + k * p.right_down;
            p.runs = p.runs - run < runs ? p.runs - run : runs;
            p.depth = p.depth - k < TILE_DEPTH ? p.depth - k : TILE_DEPTH;
            multiply_block(out, p, rows, width, adds);
        }
}
#endif
