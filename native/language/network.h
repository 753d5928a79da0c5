/* Trains the Elman network of Mikolov et al. (2010) by gradient ascent on its log-likelihood:
 *
 *   state = sigmoid(inputs[the word before] + the state before x recurrent)
 *
 * A batch's tokens lie step by step, with the longest run first. So the runs that go on are always
 * a step's first rows, and each step is one matrix product. */
#include <math.h>
#include <string.h>

#include "language/transposed.h"

#include "language/outputs.h"

/* Lays a batch's tokens out step by step, and returns the number of steps. */
INLINE int32_t lay_out(const Batch *batch, const int32_t *tokens, const int64_t *firsts,
                       const int32_t *lengths, int32_t runs) {
    int32_t *order = batch->order, n = 0, step = 0;
    for (int32_t run = 0; run < runs; run++) {
        int32_t at = run;
        for (; at && lengths[order[at - 1]] < lengths[run]; at--) order[at] = order[at - 1];
        order[at] = run;
    }
    for (batch->starts[0] = 0; step < lengths[order[0]]; batch->starts[++step] = n)
        for (int32_t at = 0; at < runs && lengths[order[at]] > step; at++, n++) {
            int64_t place = batch->places[n] = firsts[order[at]] + step;
            batch->inputs[n] = tokens[place - 1], batch->targets[n] = tokens[place];
        }
    batch->starts[step + 1] = n;
    return step;
}

INLINE Floats sigmoid(Floats x) {
    Floats small = exp_negative(-absolute(x));
    return choose(x > 0, (Floats){0} + 1, small) / (1 + small);
}

INLINE void sigmoid_row(float *row, int32_t hidden, int64_t width) {
    for (Floats *at = (Floats *)row; at < (Floats *)(row + width); at++) *at = sigmoid(*at);
    for (int32_t k = hidden; k < width; k++) row[k] = 0;
}

INLINE void run_forward(const Rnn *net, const Batch *batch, const float *recurrent,
                        float *carried, int32_t steps) {
    int64_t width = net->width;
    size_t bytes = (size_t)width * sizeof(float);
    const int32_t *starts = batch->starts;
    for (int64_t n = 0; n < starts[steps]; n++)
        memcpy(batch->states + n * width, net->table + batch->inputs[n] * width, bytes);
    for (int32_t n = 0; n < starts[1]; n++)
        if (carried) memcpy(batch->previous + n * width, carried + batch->order[n] * width, bytes);
        else memset(batch->previous + n * width, 0, bytes);
    for (int32_t step = 0; step < steps; step++) {
        int32_t now = starts[step + 1] - starts[step], next = starts[step + 2] - starts[step + 1];
        float *states = batch->states + starts[step] * width;
        if (step || carried)
            multiply(states, (Strided){batch->previous + starts[step] * width, width, 1}, recurrent,
                     now, net->hidden, width, 1);
        for (int32_t n = 0; n < now; n++) sigmoid_row(states + n * width, net->hidden, width);
        memcpy(batch->previous + starts[step + 1] * width, states, (size_t)next * bytes);
        for (int32_t n = next; carried && n < now; n++)
            memcpy(carried + batch->order[n] * width, states + n * width, bytes);
    }
}

INLINE void sigmoid_backward(float *deltas, const float *states, int64_t size) {
    for (int64_t at = 0; at < size; at++) deltas[at] *= states[at] * (1 - states[at]);
}

/* Propagates the next step's deltas back to this step, through the sigmoid. If `adds` is set, they
 * are added to this step's own. */
INLINE void backward_step(float *deltas, const Rnn *net, const Batch *batch, int32_t step,
                          int adds) {
    const int32_t *starts = batch->starts + step;
    int64_t width = net->width, now = starts[1] - starts[0], next = starts[2] - starts[1];
    float *own = deltas + starts[0] * width;
    if (!adds) memset(own + next * width, 0, (size_t)((now - next) * width) * sizeof(float));
    multiply(own, (Strided){own + now * width, width, 1}, batch->recurrent_transposed, next,
             net->hidden, width, adds);
    sigmoid_backward(own, batch->states + starts[0] * width, now * width);
}

/* Backpropagates through time, from the deltas at the states to those at the sigmoid's inputs. */
INLINE void run_backward(const Rnn *net, const Batch *batch, int32_t steps, int32_t reach) {
    int64_t size = (int64_t)batch->starts[steps] * net->width;
    if (reach >= steps - 1) {
        for (int32_t step = steps - 1; step >= 0; step--)
            backward_step(batch->deltas, net, batch, step, 1);
        return;
    }
    sigmoid_backward(batch->deltas, batch->states, size);
    memcpy(batch->older_deltas, batch->deltas, (size_t)size * sizeof(float));
    for (int32_t age = 0; age < reach; age++) {
        for (int32_t step = 0; step < steps; step++)
            backward_step(batch->older_deltas, net, batch, step, 0);
        add_scaled(batch->deltas, batch->older_deltas, 1, size);
    }
}

/* Updates the input vectors. The deltas of a word that repeats are added up in its first place. */
INLINE void step_inputs(const Rnn *net, const Batch *batch, const LearningRates *rates,
                        int32_t count) {
    int64_t width = net->width;
    for (int32_t n = 0; n < count; n++) {
        int32_t *first = batch->first_of + batch->inputs[n];
        if (!*first) *first = n + 1;
        else add_scaled(batch->deltas + (*first - 1) * width, batch->deltas + n * width, 1, width);
    }
    for (int32_t n = 0; n < count; n++) {
        int32_t word = batch->inputs[n];
        if (!batch->first_of[word]) continue;
        step_rows(net->table + word * width, batch->deltas + n * width, 1, width,
                  from_row(rates->inputs, word));
        batch->first_of[word] = 0, rates->changed[word] = 1;
    }
}

/* Adds the batch's log-probabilities to a total, and writes them at their places if asked to. */
INLINE double add_log_probs(float *log_probs, const Batch *batch, int32_t count, double total) {
    for (int32_t n = 0; n < count; n++) total += batch->log_probs[n];
    for (int32_t n = 0; log_probs && n < count; n++)
        log_probs[batch->places[n]] = batch->log_probs[n];
    return total;
}

KERNEL double run_network(float *log_probs, float *carried, const Rnn *net, const Batch *batch,
                          const LearningRates *rates, const int32_t *tokens, const int64_t *firsts,
                          const int32_t *lengths, int64_t runs) {
    int64_t width = net->width, shared = 2 * (int64_t)net->words;
    float *classes = net->table + shared * width, *recurrent = classes + net->classes * width;
    double total = 0;
    for (int64_t at = 0; at < runs; at += batch->runs) {
        int32_t some = (int32_t)(runs - at < batch->runs ? runs - at : batch->runs);
        int32_t steps = lay_out(batch, tokens, firsts + at, lengths + at, some);
        int32_t count = batch->starts[steps];
        if (rates || !at)
            transpose(batch->classes_transposed, padded(net->classes), classes, net->classes,
                      net->hidden, width);
        run_forward(net, batch, recurrent, carried, steps);
        predict(net, batch, rates, count);
        total = add_log_probs(log_probs, batch, count, total);
        if (!rates) continue;

        transpose(batch->recurrent_transposed, width, recurrent, net->hidden, net->hidden, width);
        run_backward(net, batch, steps, rates->reach);
        multiply(batch->gradients, (Strided){batch->previous, 1, width}, batch->deltas, net->hidden,
                 count, width, 0);
        step_rows(recurrent, batch->gradients, net->hidden, width, rates->recurrent);
        step_inputs(net, batch, rates, count);
        memset(rates->changed + shared, 1, (size_t)(net->classes + net->hidden));
    }
    return total;
}
