/* Loads and stores vectors as bfloat16, the upper half of a float. */
#ifndef CHARES_BFLOAT16_H
#define CHARES_BFLOAT16_H

typedef uint16_t Bfloat16s __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINE Widest load_bfloat16(const uint16_t *from) {
    return (Widest)(__builtin_convertvector(*(const Bfloat16s *)from, Words32) << 16);
}

INLINE void store_bfloat16(uint16_t *to, Widest values) {
    *(Bfloat16s *)to = __builtin_convertvector(((Words32)values + 0x8000) >> 16, Bfloat16s);
}

#endif
