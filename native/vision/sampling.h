/* Samples binary units, with the same keyed draws as dropout. */
#include "dropout.h"

KERNEL void bernoulli(float *out, const float *chances, int64_t size, uint64_t key) {
    for (int64_t at = 0; at < size; at += LANES)
        VECTOR(out + at) =
            choose(uniform_at(at, key) < VECTOR(chances + at), (Floats){0} + 1, (Floats){0});
}
