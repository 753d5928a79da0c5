/* The class-factored output layer (Mikolov et al., 2011):
 *
 *   P(word | state) = softmax(classes . state)[its class] x softmax(that class's words . state) */

INLINE int64_t padded(int64_t count) { return (count + 15) / 16 * 16; }

/* Returns the factor that clips a gradient to the limit. */
INLINE float clipping(float squared, float limit) {
    return squared > limit * limit ? limit / sqrtf(squared) : 1;
}

/* Returns the rate of a layer's rows from `first` on. */
INLINE LayerRate from_row(LayerRate step, int64_t first) {
    if (step.scales) step.scales += first;
    return step;
}

INLINE void step_rows(float *rows, const float *gradients, int64_t count, int64_t width,
                      LayerRate stride) {
    for (int64_t row = 0, at = 0; row < count; row++, at += width) {
        float factor = clipping(squared_length(gradients + at, width), stride.limit);
        if (stride.scales) factor *= stride.scales[row];
        add_scaled(rows + at, gradients + at, stride.rate * factor, width);
    }
}

/* Returns the target's log-probability, and turns the scores into its gradient. */
INLINE float softmax_gradient(float *scores, int32_t count, int32_t target) {
    Floats *first = (Floats *)scores, *stop = (Floats *)(scores + padded(count)), sums = {0};
    for (int32_t k = count; k < padded(count); k++) scores[k] = -INFINITY;
    Floats tops = *first;
    for (Floats *at = first; at < stop; at++) tops = larger_widest(tops, *at);
    float top = tops[0], own = scores[target];
    for (int k = 1; k < LANES; k++) top = tops[k] > top ? tops[k] : top;
    for (Floats *at = first; at < stop; at++) {
        *at = exp_negative(*at - top);
        sums += *at;
    }
    float total = sum_lanes(sums);
    for (Floats *at = first; at < stop; at++) *at *= -1 / total;
    scores[target] += 1;
    return own - top - logf(total);
}

INLINE void predict_classes(const Rnn *net, const Batch *batch, const LearningRates *rates,
                            int64_t count) {
    int64_t width = net->width, stride = padded(net->classes);
    float *rows = net->table + ((int64_t)net->outputs + net->words) * width;
    multiply(batch->scores, (Strided){batch->states, width, 1}, batch->classes_transposed, count,
             net->hidden, stride, 0);
    for (int64_t n = 0; n < count; n++)
        batch->log_probs[n] = softmax_gradient(batch->scores + n * stride, net->classes,
                                               net->class_of[batch->targets[n]]);
    if (!rates) return;
    multiply(batch->deltas, (Strided){batch->scores, stride, 1}, rows, count, net->classes, width,
             0);
    multiply(batch->gradients, (Strided){batch->scores, 1, stride}, batch->states, net->classes,
             count, width, 0);
    step_rows(rows, batch->gradients, net->classes, width, rates->classes);
}

/* Turns errors[count, stride] into the clipped steps of some words. Few gradients can be past the
 * limit, and only those are ever formed. */
INLINE void clip_steps(float *errors, int64_t stride, int64_t words, const float *states,
                       const float *lengths, int64_t count, int64_t width, LayerRate step,
                       float *gradient) {
    for (int64_t first = 0; first < words; first += LANES) {
        Floats bounds = {0}, factors = (Floats){0} + step.rate;
        for (int64_t n = 0; n < count; n++)
            bounds += lengths[n] * absolute(*(Floats *)(errors + n * stride + first));
        for (int k = 0; k < LANES && first + k < words; k++) {
            if (step.scales) factors[k] *= step.scales[first + k];
            if (bounds[k] <= step.limit) continue;
            memset(gradient, 0, (size_t)width * sizeof(float));
            for (int64_t n = 0; n < count; n++)
                add_scaled(gradient, states + n * width, errors[n * stride + first + k], width);
            factors[k] *= clipping(squared_length(gradient, width), step.limit);
        }
        for (int64_t n = 0; n < count; n++) *(Floats *)(errors + n * stride + first) *= factors;
    }
}

/* Predicts the words at members[count] of the batch, whose targets are all in one class. */
INLINE void predict_words(const Rnn *net, const Batch *batch, const LearningRates *rates,
                          int32_t class, const int32_t *members, int64_t count) {
    enum { NEAR = 48 }; /* This many rows stay in the cache from one product to the next. */
    int32_t first = net->class_starts[class], size = net->class_starts[class + 1] - first;
    int64_t width = net->width, stride = padded(size);
    float *rows = net->table + ((int64_t)net->outputs + first) * width, lengths[CLASS_TOKENS];
    float *states = batch->gathered, *deltas = states + CLASS_TOKENS * width;
    for (int64_t n = 0; n < count; n++)
        memcpy(states + n * width, batch->states + members[n] * width,
               (size_t)width * sizeof(float));
    multiply_transposed(batch->scores, stride, states, rows, count, size, width);
    for (int64_t n = 0; n < count; n++)
        batch->log_probs[members[n]] +=
            softmax_gradient(batch->scores + n * stride, size, batch->targets[members[n]] - first);
    if (!rates) return;

    for (int64_t n = 0; n < count; n++)
        lengths[n] = sqrtf(squared_length(states + n * width, width));
    for (int64_t at = 0; at < size; at += NEAR) {
        int64_t some = size - at < NEAR ? size - at : NEAR;
        float *errors = batch->scores + at, *near = rows + at * width;
        multiply(deltas, (Strided){errors, stride, 1}, near, count, some, width, at > 0);
        clip_steps(errors, stride, some, states, lengths, count, width,
                   from_row(rates->words, first + at), batch->gradients);
        multiply(near, (Strided){errors, 1, stride}, states, some, count, width, 1);
    }
    for (int64_t n = 0; n < count; n++)
        add_scaled(batch->deltas + members[n] * width, deltas + n * width, 1, width);
    memset(rates->changed + net->outputs + first, 1, (size_t)size);
}

/* Fills the batch's log-probabilities. Given rates, it also fills its deltas, and updates the
 * output weights. */
INLINE void predict(const Rnn *net, const Batch *batch, const LearningRates *rates,
                    int64_t count) {
    predict_classes(net, batch, rates, count);
    int32_t *ends = batch->class_ends;
    memset(ends, 0, (size_t)(net->classes + 1) * sizeof(int32_t));
    for (int64_t n = 0; n < count; n++) ends[net->class_of[batch->targets[n]] + 1]++;
    for (int32_t class = 0; class < net->classes; class++) ends[class + 1] += ends[class];
    for (int32_t n = 0; n < count; n++)
        batch->by_class[ends[net->class_of[batch->targets[n]]]++] = n;
    for (int32_t class = 0, at = 0; class < net->classes; at = ends[class++]) {
        if (net->class_starts[class + 1] - net->class_starts[class] == 1) continue;
        for (; at < ends[class]; at += CLASS_TOKENS)
            predict_words(net, batch, rates, class, batch->by_class + at,
                          ends[class] - at < CLASS_TOKENS ? ends[class] - at : CLASS_TOKENS);
    }
}
