/* Updates the global weights of SIS-SGD from the workers' changes. */
#include "bfloat16.h"

KERNEL void scaled_changes(Changes *out, const GlobalWeights *global, float weight) {
    const int64_t stride = out->stride;
    for (int64_t n = 0; n < out->count; n++) {
        const float *now = global->table + out->rows[n] * stride;
        const float *then = global->base + out->rows[n] * stride;
        for (int64_t at = 0; at < stride; at += LANES)
            store_bfloat16(out->values + n * stride + at,
                           weight * (*(const Floats *)(now + at) - *(const Floats *)(then + at)));
        out->squares[2 * n] = out->squares[2 * n + 1] = 0;
    }
}

KERNEL void apply_momentum(const GlobalWeights *global, const Changes *total, float factor,
                           float momentum, float shrink) {
    const int64_t stride = total->stride;
    for (int64_t row = 0, n = 0; row < global->rows; row++) {
        const int is_given = n < total->count && total->rows[n] == row;
        for (int64_t k = 0, at = row * stride; k < stride; k += LANES, at += LANES) {
            Floats speed = momentum * *(Floats *)(global->velocity + at);
            if (is_given) speed += factor * load_bfloat16(total->values + n * stride + k);
            /* An idle row's velocity would decay to subnormal numbers, which are slow. */
            speed = choose(absolute(speed) < 1e-20f, (Floats){0}, speed);
            *(Floats *)(global->velocity + at) = speed;
            *(Floats *)(global->table + at) = *(Floats *)(global->base + at) =
                shrink * (*(Floats *)(global->base + at) + speed);
        }
        n += is_given;
    }
}
