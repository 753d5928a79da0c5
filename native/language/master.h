/* The master's side of SIS-SGD, on a table of rows. */
#include "halves.h"

#define SPAN LANES

KERNEL void weigh_changes(Changes *out, const Master *master, float weight) {
    const int64_t stride = out->stride;
    for (int64_t n = 0; n < out->count; n++) {
        const float *now = master->table + out->rows[n] * stride;
        const float *then = master->base + out->rows[n] * stride;
        for (int64_t at = 0; at < stride; at += LANES)
            narrow(out->values + n * stride + at,
                   weight * (*(const Floats *)(now + at) - *(const Floats *)(then + at)));
        out->squares[2 * n] = out->squares[2 * n + 1] = 0;
    }
}

KERNEL void follow_changes(const Master *master, const Changes *total, float factor, float momentum,
                           float shrink) {
    const int64_t stride = total->stride;
    for (int64_t row = 0, n = 0; row < master->rows; row++) {
        const int is_given = n < total->count && total->rows[n] == row;
        for (int64_t k = 0, at = row * stride; k < stride; k += LANES, at += LANES) {
            Floats speed = momentum * *(Floats *)(master->velocity + at);
            if (is_given) speed += factor * widen(total->values + n * stride + k);
            /* An idle row would come to the subnormal numbers, which are slow. */
            speed = choose(size_of(speed) < 1e-20f, (Floats){0}, speed);
            *(Floats *)(master->velocity + at) = speed;
            *(Floats *)(master->table + at) = *(Floats *)(master->base + at) =
                shrink * (*(Floats *)(master->base + at) + speed);
        }
        n += is_given;
    }
}

#undef SPAN
