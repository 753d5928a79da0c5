/* These random draws depend on a key and a position alone, so every instruction set agrees. */

/* Draws numbers in [0, 1), by two keyed rounds of MurmurHash3's finaliser. */
INLINE Floats uniform_at(int64_t at, uint64_t key) {
    Words32 bits;
    for (int k = 0; k < LANES; k++) bits[k] = k;
    bits += (uint32_t)at;
    for (int round = 0; round < 2; round++, key >>= 32) {
        bits ^= (uint32_t)key;
        bits = (bits ^ bits >> 16) * 0x85ebca6bu;
        bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    }
    return __builtin_convertvector((Mask)(bits >> 8), Floats) * 0x1p-24f;
}

KERNEL void dropout(float *out, const float *in, int64_t size, float chance, uint64_t key) {
    const float growth = 1 / (1 - chance);
    for (int64_t at = 0; at < size; at += LANES)
        VECTOR(out + at) =
            choose(uniform_at(at, key) < chance, (Floats){0}, growth * VECTOR(in + at));
}
