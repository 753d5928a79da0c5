/* Computes what a replica pushes, applies that to a shard, and takes the shard's rows back. */
#include "isa/target.h"

#ifdef TARGET
#include "bfloat16.h"

KERNEL int64_t take_changes(Changes *out, float *base, const float *table, int64_t rows) {
    const int64_t width = out->stride;
    int64_t found = 0;
    for (int64_t row = 0; row < rows; row++) {
        const float *now = table + row * width;
        float *then = base + row * width;
        Floats sizes = {0};
        for (int64_t at = 0; at < width; at += LANES) {
            const Floats step = *(const Floats *)(now + at) - *(Floats *)(then + at);
            store_bfloat16(out->values + found * width + at, step);
            sizes += absolute(step);
        }
        if (sum_lanes(sizes) == 0) continue;
        for (int64_t at = 0; at < width; at += LANES)
            *(Floats *)(then + at) = *(const Floats *)(now + at);
        out->squares[2 * found] = out->squares[2 * found + 1] = 0;
        out->rows[found++] = row;
    }
    return found;
}

KERNEL void apply_push(float *weights, float *memory, const Changes *push, float rate,
                       float momentum) {
    const int64_t width = push->stride;
    for (int64_t n = 0; n < push->count; n++)
        for (int64_t k = 0, at = push->rows[n] * width; k < width; k += LANES, at += LANES) {
            Floats step = load_bfloat16(push->values + n * width + k);
            Floats *kept = (Floats *)(memory + at);
            if (momentum < 0) {
                *kept += step * step;
                /* The 1e-16 keeps a rounding error from being a full step. */
                step /= sqrt_widest(*kept + 1e-16f);
            } else if (momentum > 0) {
                step += momentum * *kept;
                /* An idle weight's velocity would decay to subnormal numbers, which are slow. */
                *kept = choose(absolute(step) < 1e-20f, (Floats){0}, step);
            }
            *(Floats *)(weights + at) += rate * step;
        }
}

KERNEL void adopt_rows(float *table, float *base, const float *fresh, const int64_t *rows,
                       int64_t count, int64_t width) {
    for (int64_t n = 0; n < count; n++)
        for (int64_t k = 0, at = rows[n] * width; k < width; k += LANES, at += LANES) {
            const Floats given = *(const Floats *)(fresh + n * width + k);
            *(Floats *)(table + at) = given + (*(Floats *)(table + at) - *(Floats *)(base + at));
            *(Floats *)(base + at) = given;
        }
}

const DownpourKernels OF_THIS_ISA(downpour) = {
    .take_changes = take_changes,
    .apply_push = apply_push,
    .adopt_rows = adopt_rows,
};
#endif
