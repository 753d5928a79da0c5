/* Exponentials and logarithms in SPAN lanes. This file is included once for each SPAN. */

/* Returns e^x for x <= 0. It stops at e^-60, well short of the slow subnormal numbers. */
INLINE Floats exp_negative(Floats x) {
    const float whole = 12582912; /* Adding this, which is 1.5 * 2^23, rounds to a whole number. */
    x = larger(x, (Floats){0} - 60);
    Floats shifted = x * 1.44269504f + whole, twos = shifted - whole;
    Floats r = x - twos * 0.693359375f + twos * 2.12194440e-4f, series = (Floats){0} + 1;
    for (int k = 7; k > 0; k--) series = 1 + series * r * (1.0f / k);
    return series * (Floats)((((Mask)shifted + 127) & 0xff) << 23);
}

/* Returns log(1 + x) for x from -1/2 to 1, as 2 atanh(x / (2 + x)). */
INLINE Floats log_one_plus(Floats x) {
    Floats s = x / (2 + x), series = {0};
    for (int k = 13; k > 0; k -= 2) series = 2.0f / k + series * (s * s);
    return s * series;
}

/* Returns log(x) for a positive x that is not subnormal. */
INLINE Floats logarithm(Floats x) {
    Mask twos = ((Mask)x - 0x3f3504f3) >> 23; /* The rest then lies from sqrt(1/2) to sqrt(2). */
    Floats rest = (Floats)((Mask)x - twos * (1 << 23));
    return __builtin_convertvector(twos, Floats) * 0.693147181f + log_one_plus(rest - 1);
}

#undef SPAN
