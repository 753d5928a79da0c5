/* The activation function and the inhibition, which the cycle and V1's competition share. */

#define ALL(value) ((Floats){0} + (value))

static const float FAST = 1 / 1.4f;       /* This is the rate at which conductances change. */
static const float LEAST_FORWARD = 0.1f;  /* Inhibition sets in at this mean excitation. */
static const float KNEE = 0.01f;          /* From this drive up, the function is a hyperbola. */
static const float LEAST_POWER = -17; /* Below this, the function is under 1e-8 and taken as 0. */

/* Holds the constants that are derived from a `Nxx1`. */
typedef struct {
    float gain, steepness, reach, foot, slope;
} Curve;

/* Applies the gain, which the noise lowers near the threshold. */
INLINE Floats gained(const Curve *c, Floats x) {
    return c->gain * x * (1 - 0.1f * larger_widest(1 - x * c->reach, ALL(0)));
}

INLINE Curve curve_of(const Nxx1 *r) {
    Curve c = {r->gain, 3 / r->noise, 0.1f / r->noise, r->foot, 0};
    const float u = gained(&c, ALL(KNEE))[0];
    c.slope = (u / (u + 1) - c.foot / 2) / KNEE;
    return c;
}

INLINE int responds(const Curve *c, Floats x) {
    return lane_bits(c->steepness * x >= LEAST_POWER) != 0;
}

/* Applies the activation function, which is a logistic curve below the threshold. Its exponential
 * is a power of two times a Pade fraction, so that one division serves for everything. */
INLINE Floats response_to(const Curve *c, Floats x) {
    const float whole = 12582912; /* Adding this, which is 1.5 * 2^23, rounds to a whole number. */
    const Floats power = c->steepness * x, shifted = power * 1.44269504f + whole;
    const Floats r = power - (shifted - whole) * 0.693147181f;
    const Floats even = 120 + 12 * (r * r), odd = r * (60 + r * r);
    const Floats twos = (Floats)((((Mask)shifted + 127) & 0xff) << 23);
    const Mask is_below = x < 0;
    const Floats u = choose(is_below, twos * (even + odd), gained(c, x));
    const Floats share = u / (u + choose(is_below, even - odd, ALL(1)));
    const Floats above = choose(x < KNEE, c->foot / 2 + c->slope * x, share);
    return choose(is_below, choose(power < LEAST_POWER, ALL(0), c->foot * share), above);
}

KERNEL void respond(float *out, const Nxx1 *response, const float *drives, int64_t count) {
    const Curve curve = curve_of(response);
    for (int64_t at = 0; at < count; at += LANES)
        VECTOR(out + at) = response_to(&curve, VECTOR(drives + at));
}
