/* `maximum`, `minimum` and `some` give what `larger`, `smaller` and `any` do. On x86 each is one
 * instruction and not several, which counts in a step that is a long chain of them. */
#define maximum OWN(maximum)
#define minimum OWN(minimum)
#define some OWN(some)

#if defined(__x86_64__) && SPAN == 1
INLINE Floats maximum(Floats a, Floats b) {
    return (Floats){MAX_4(_mm_set1_ps(a[0]), _mm_set1_ps(b[0]))[0]};
}
INLINE Floats minimum(Floats a, Floats b) {
    return (Floats){MIN_4(_mm_set1_ps(a[0]), _mm_set1_ps(b[0]))[0]};
}
#elif defined(__x86_64__)
INLINE Floats maximum(Floats a, Floats b) { return PASTE(MAX_, SPAN)(a, b); }
INLINE Floats minimum(Floats a, Floats b) { return PASTE(MIN_, SPAN)(a, b); }
#else
INLINE Floats maximum(Floats a, Floats b) { return larger(a, b); }
INLINE Floats minimum(Floats a, Floats b) { return smaller(a, b); }
#endif

INLINE int some(Mask mask) {
#if defined(__x86_64__) && SPAN > 1
    return PASTE(SIGNS_, SPAN)(mask) != 0;
#else
    return any(mask);
#endif
}
