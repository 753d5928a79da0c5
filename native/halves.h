/* Loads and stores vectors as bfloat16, the upper half of a float. */
#ifndef CHARES_HALVES_H
#define CHARES_HALVES_H

typedef uint16_t Halves __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINE Widest widen(const uint16_t *from) {
    return (Widest)(__builtin_convertvector(*(const Halves *)from, Words32) << 16);
}

INLINE void narrow(uint16_t *to, Widest values) {
    *(Halves *)to = __builtin_convertvector(((Words32)values + 0x8000) >> 16, Halves);
}

#endif
