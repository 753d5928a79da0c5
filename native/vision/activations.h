/* The activation functions, weight decay, and the two losses. */
static const float LEAK = 0.01f;

INLINE Floats activated(Floats x, Activation activation) {
    const Floats zero = {0};
    if (activation == AS_LINEAR) return x;
    /* This order of arguments keeps a NaN. */
    if (activation == AS_RELU) return larger_widest(zero, x);
    if (activation == AS_LEAKY_RELU) return larger_widest(LEAK * x, x);
    const Floats small = exp_negative((activation == AS_TANH ? -2.0f : -1.0f) * absolute(x));
    if (activation == AS_ELU) return choose(x > 0, x, small - 1);
    if (activation == AS_SOFTPLUS) return larger_widest(zero, x) + log_one_plus(small);
    if (activation == AS_SIGMOID) return choose(x > 0, zero + 1, small) / (1 + small);
    return choose(x > 0, 1 - small, small - 1) / (1 + small);
}

/* Returns an activation's derivative from its output, so that its input need not be kept. */
INLINE Floats derivative_at(Floats y, Activation activation) {
    const Floats zero = {0}, one = zero + 1;
    if (activation == AS_RELU) return choose(y > 0, one, zero);
    if (activation == AS_LEAKY_RELU) return choose(y > 0, one, zero + LEAK);
    if (activation == AS_ELU) return choose(y > 0, one, y + 1);
    if (activation == AS_SOFTPLUS) return 1 - exp_negative(-y);
    return activation == AS_SIGMOID ? y * (1 - y) : 1 - y * y;
}

/* Flushes tiny values to zero. Saturated units' errors would become slow subnormal numbers. */
INLINE Floats flushed(Floats x) { return choose(absolute(x) < 1e-15f, (Floats){0}, x); }

INLINE void activate_rows(float *values, const float *biases, int64_t units, int64_t batch,
                          Activation activation) {
    for (int64_t unit = 0; unit < units; unit++, values += batch)
        for (int64_t n = 0; n < batch; n += LANES)
            VECTOR(values + n) = activated(VECTOR(values + n) + biases[unit], activation);
}

KERNEL void activate(float *values, const float *biases, int64_t units, int64_t batch,
                     Activation activation) {
    if (activation == AS_RELU) activate_rows(values, biases, units, batch, AS_RELU);
    else if (activation == AS_SIGMOID) activate_rows(values, biases, units, batch, AS_SIGMOID);
    else activate_rows(values, biases, units, batch, activation);
}

KERNEL void activate_backward(float *errors, const float *values, int64_t size,
                              Activation activation) {
    if (activation == AS_RELU)
        for (int64_t at = 0; at < size; at += LANES)
            VECTOR(errors + at) = choose(VECTOR(values + at) > 0, VECTOR(errors + at), (Floats){0});
    else if (activation != AS_LINEAR)
        for (int64_t at = 0; at < size; at += LANES)
            VECTOR(errors + at) =
                flushed(VECTOR(errors + at) * derivative_at(VECTOR(values + at), activation));
}

KERNEL void penalise(float *weights, int64_t size, float l1, float l2) {
    for (int64_t at = 0; at < size; at += LANES) {
        const Floats shrunk = VECTOR(weights + at) * (1 - l2), reach = (Floats){0} + l1;
        VECTOR(weights + at) = flushed(shrunk - smaller(larger_widest(shrunk, -reach), reach));
    }
}

KERNEL void softmax(float *scores, int64_t classes, int64_t batch) {
    for (float *first = scores; first < scores + batch; first += LANES) {
        Floats most = VECTOR(first), total = {0};
        for (int64_t k = 1; k < classes; k++) most = larger_widest(most, VECTOR(first + k * batch));
        for (int64_t k = 0; k < classes; k++) {
            VECTOR(first + k * batch) = exp_negative(VECTOR(first + k * batch) - most);
            total += VECTOR(first + k * batch);
        }
        for (int64_t k = 0; k < classes; k++)
            VECTOR(first + k * batch) = flushed(VECTOR(first + k * batch) / total);
    }
}

KERNEL double squared_error(float *errors, const float *found, const float *wanted, int64_t units,
                            int64_t batch, int64_t count) {
    double total = 0;
    for (int64_t n = 0; n < batch; n += LANES) {
        Floats squares = {0};
        for (int64_t at = n; at < units * batch; at += batch) {
            const Floats error = flushed(VECTOR(found + at) - VECTOR(wanted + at));
            VECTOR(errors + at) = error;
            squares += error * error;
        }
        for (int k = 0; k < LANES && n + k < count; k++) total += squares[k];
    }
    return total;
}
