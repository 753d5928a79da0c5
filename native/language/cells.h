/* Takes one token through a gated cell, forwards or backwards.
 *
 * A token has four slots of `width` floats. They start as the sums that reach the gates, become the
 * gates' values on the way forwards, and end as the deltas of those sums. */

INLINE Floats hyperbolic_tangent(Floats x) { return 2 * sigmoid(2 * x) - 1; }

/* The LSTM (Hochreiter and Schmidhuber, 1997) with a forget gate. Its slots are i, f, g and o:
 *
 *   memory = sigmoid(f) x old memory + sigmoid(i) x tanh(g);  state = sigmoid(o) x tanh(memory) */
INLINE void lstm_forward(float *state, float *memory, float *slots, const float *old_memory,
                         int64_t width) {
    for (int64_t k = 0; k < width; k += LANES) {
        Floats *i = &VECTOR(slots + k), *f = i + width / LANES;
        Floats *g = f + width / LANES, *o = g + width / LANES;
        *i = sigmoid(*i), *f = sigmoid(*f), *g = hyperbolic_tangent(*g), *o = sigmoid(*o);
        VECTOR(memory + k) = *f * VECTOR(old_memory + k) + *i * *g;
        VECTOR(state + k) = *o * hyperbolic_tangent(VECTOR(memory + k));
    }
}

/* `carried` has the deltas of the memory, and gets those of the old memory. */
INLINE void lstm_backward(float *slots, float *carried, const float *deltas,
                          const float *old_memory, int64_t width) {
    for (int64_t k = 0; k < width; k += LANES) {
        Floats *i = &VECTOR(slots + k), *f = i + width / LANES;
        Floats *g = f + width / LANES, *o = g + width / LANES;
        const Floats old = VECTOR(old_memory + k), written = *i * *g;
        const Floats squashed = hyperbolic_tangent(*f * old + written);
        const Floats shown = VECTOR(deltas + k) * *o;
        const Floats delta = VECTOR(carried + k) + shown * (1 - squashed * squashed);
        VECTOR(carried + k) = delta * *f;
        *o = shown * squashed * (1 - *o);
        *f = delta * old * *f * (1 - *f);
        *g = delta * *i * (1 - *g * *g);
        *i = delta * written * (1 - *i);
    }
}

/* The GRU (Cho et al., 2014), with the reset gate after the product, as PyTorch has it. Its slots
 * are n, r, z and u. The input reaches the first three, and the old state the last three:
 *
 *   state = sigmoid(z) x old state + (1 - sigmoid(z)) x tanh(n + sigmoid(r) x u) */
INLINE void gru_forward(float *state, float *slots, const float *old_state, int64_t width) {
    for (int64_t k = 0; k < width; k += LANES) {
        Floats *n = &VECTOR(slots + k), *r = n + width / LANES;
        Floats *z = r + width / LANES, *u = z + width / LANES;
        *r = sigmoid(*r), *z = sigmoid(*z), *n = hyperbolic_tangent(*n + *r * *u);
        VECTOR(state + k) = *n + *z * (VECTOR(old_state + k) - *n);
    }
}

/* `carried` has the part of the state's deltas that went past the gates, and gets the old one's. */
INLINE void gru_backward(float *slots, float *carried, const float *deltas, const float *old_state,
                         int64_t width) {
    for (int64_t k = 0; k < width; k += LANES) {
        Floats *n = &VECTOR(slots + k), *r = n + width / LANES;
        Floats *z = r + width / LANES, *u = z + width / LANES;
        const Floats delta = VECTOR(deltas + k) + VECTOR(carried + k), fresh = delta * (1 - *z);
        const Floats inner = fresh * (1 - *n * *n), reset = inner * *r;
        VECTOR(carried + k) = delta * *z;
        *z = fresh * *z * (VECTOR(old_state + k) - *n);
        *r = reset * *u * (1 - *r);
        *n = inner, *u = reset;
    }
}
