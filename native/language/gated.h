/* Trains a stack of LSTM or GRU layers by gradient ascent on its log-likelihood.
 *
 * A word's input is the sum of its own vector and its class's. Dropout applies to what enters each
 * layer and to what leaves the last (Zaremba et al., 2014). The layout of a batch, the output layer
 * and the steps of the vectors are those of network.h. */
#include "dropout.h"
#include "language/cells.h"
#include "language/panels.h"
#include "random.h"

enum { LSTM_GATES = 4 };

/* Points to one layer's weights and scratch. Each pair is for the input, and then for the state. */
typedef struct {
    int64_t width, units, stride; /* There are gates x width units, with the padding. */
    int is_lstm;
    float *inputs, *previous, *memory, *slots;
    float *sums[2], *weights[2], *transposed[2], *gradients[2];
} Layer;

/* Returns the row at which the matrices start. */
INLINE int64_t first_matrix(const Rnn *rnn) {
    return (int64_t)rnn->outputs + rnn->words + rnn->classes;
}

INLINE Layer layer_at(const GatedRnn *net, const GatedBatch *cells, int64_t number) {
    const int64_t width = net->rnn.width, units = net->gates * width, row = number * cells->tokens;
    Layer layer = {width, units, cells->stride, net->gates == LSTM_GATES,
                   cells->inputs + row * width, cells->previous + row * width,
                   cells->memory + row * width, cells->gates + row * cells->stride};
    for (int side = 0; side < 2; side++) {
        const int64_t at = (2 * number + side) * units * width;
        layer.sums[side] = layer.slots + (side && !layer.is_lstm ? width : 0);
        layer.weights[side] = net->rnn.table + first_matrix(&net->rnn) * width + at;
        layer.transposed[side] = cells->transposed + at;
        layer.gradients[side] = cells->gradients + at;
    }
    return layer;
}

/* Applies the dropout mask of one level to some rows, and sets the column of the biases. */
INLINE void drop(float *rows, int64_t count, const Rnn *rnn, const GatedRates *rates, int level,
                 float constant) {
    if (rates && rates->dropout > 0)
        dropout(rows, rows, count * rnn->width, rates->dropout,
                hash_combine(rates->key, (uint64_t)level));
    for (int64_t n = 0; n < count; n++) rows[n * rnn->width + rnn->hidden - 1] = constant;
}

/* Fills the states from the layer's inputs. Its rows of `carried` are `jump` floats apart. */
INLINE void layer_forward(float *states, float *carried, int64_t jump, Layer layer,
                          const Batch *batch, int32_t steps, int64_t depth) {
    const int64_t width = layer.width, stride = layer.stride;
    const size_t bytes = (size_t)width * sizeof(float);
    const int32_t *starts = batch->starts;
    multiply_packed(layer.sums[0], stride, (Strided){layer.inputs, width, 1}, layer.transposed[0],
                    starts[steps], depth, layer.units, 0);
    for (int64_t n = 0; !layer.is_lstm && n < starts[steps]; n++)
        memset(layer.slots + n * stride + layer.units, 0, bytes);
    for (int64_t n = 0; n < starts[1]; n++) {
        memcpy(layer.previous + n * width, carried + batch->order[n] * jump, bytes);
        memcpy(layer.memory + n * width, carried + batch->order[n] * jump + width, bytes);
    }
    for (int32_t step = 0; step < steps; step++) {
        const int64_t first = starts[step], now = starts[step + 1] - first;
        multiply_packed(layer.sums[1] + first * stride, stride,
                        (Strided){layer.previous + first * width, width, 1}, layer.transposed[1],
                        now, depth, layer.units, 1);
        for (int64_t run = 0, n = first; run < now; run++, n++) {
            const int goes_on = n + now < starts[step + 2];
            float *last = carried + batch->order[run] * jump;
            float *state = states + n * width, *slots = layer.slots + n * stride;
            float *memory = goes_on ? layer.memory + (n + now) * width : last + width;
            if (layer.is_lstm) lstm_forward(state, memory, slots, layer.memory + n * width, width);
            else gru_forward(state, slots, layer.previous + n * width, width);
            memcpy(goes_on ? layer.previous + (n + now) * width : last, state, bytes);
        }
    }
}

/* Turns the deltas at the layer's states into those at its inputs, and fills its gradients. */
INLINE void layer_backward(Layer layer, const Batch *batch, const GatedBatch *cells,
                           int32_t steps) {
    const int64_t width = layer.width, stride = layer.stride, count = batch->starts[steps];
    const int32_t *starts = batch->starts;
    memset(cells->carried_deltas, 0, (size_t)(starts[1] * width) * sizeof(float));
    pack(cells->panels, (Strided){layer.weights[1], width, 1}, layer.units, width);
    for (int32_t step = steps - 1; step >= 0; step--) {
        const int64_t first = starts[step], now = starts[step + 1] - first;
        for (int64_t run = 0, n = first; run < now; run++, n++) {
            float *slots = layer.slots + n * stride, *deltas = batch->deltas + n * width;
            float *carried = cells->carried_deltas + run * width;
            const float *old = (layer.is_lstm ? layer.memory : layer.previous) + n * width;
            if (layer.is_lstm) lstm_backward(slots, carried, deltas, old, width);
            else gru_backward(slots, carried, deltas, old, width);
        }
        if (step)
            multiply_packed(batch->deltas + starts[step - 1] * width, width,
                            (Strided){layer.sums[1] + first * stride, stride, 1}, cells->panels,
                            now, layer.units, width, 1);
    }
    pack(cells->panels, (Strided){layer.weights[0], width, 1}, layer.units, width);
    multiply_packed(batch->deltas, width, (Strided){layer.sums[0], stride, 1}, cells->panels, count,
                    layer.units, width, 0);
    for (int side = 0; side < 2; side++) {
        const float *factors = side ? layer.previous : layer.inputs;
        pack(cells->panels, (Strided){factors, width, 1}, count, width);
        multiply_packed(layer.gradients[side], width, (Strided){layer.sums[side], 1, stride},
                        cells->panels, layer.units, count, width, 0);
    }
}

/* Moves a matrix along its gradient, with the rows and then the columns of that scaled to a root
 * mean square of 1. Like Adafactor (Shazeer and Stern, 2018), this gives every gate and every input
 * a step of the same size. It keeps no state, so a strategy has only the weights to save. */
INLINE void step_matrix(float *weights, const float *gradients, float *norms, int64_t rows,
                        int64_t width, int64_t used_rows, int64_t used_columns, float rate) {
    const float tiny = 1e-12f; /* A row or a column that has no gradient does not move. */
    float *columns = norms + rows;
    memset(columns, 0, (size_t)width * sizeof(float));
    for (int64_t row = 0; row < rows; row++) {
        const float *own = gradients + row * width;
        norms[row] = 1 / sqrtf(squared_length(own, width) / (float)used_columns + tiny);
        for (int64_t k = 0; k < width; k += LANES) {
            const Floats scaled = norms[row] * VECTOR(own + k);
            VECTOR(columns + k) += scaled * scaled;
        }
    }
    for (int64_t k = 0; k < width; k += LANES)
        VECTOR(columns + k) = rate / sqrt_widest(VECTOR(columns + k) / (float)used_rows + tiny);
    for (int64_t row = 0, at = 0; row < rows; row++)
        for (int64_t k = 0; k < width; k += LANES, at += LANES)
            VECTOR(weights + at) += norms[row] * VECTOR(columns + k) * VECTOR(gradients + at);
}

INLINE void step_input_classes(const Rnn *rnn, const Batch *batch, LayerRate rate, int64_t count) {
    const int64_t width = rnn->width;
    memset(batch->gradients, 0, (size_t)(rnn->classes * width) * sizeof(float));
    for (int64_t n = 0; n < count; n++)
        add_scaled(batch->gradients + rnn->class_of[batch->inputs[n]] * width,
                   batch->deltas + n * width, 1, width);
    step_rows(rnn->table + rnn->words * width, batch->gradients, rnn->classes, width, rate);
}

INLINE void gated_forward(float *carried, const GatedRnn *net, const Batch *batch,
                          const GatedBatch *cells, const GatedRates *rates, int32_t steps,
                          int packs) {
    const Rnn *rnn = &net->rnn;
    const int64_t width = rnn->width, count = batch->starts[steps];
    for (int64_t n = 0; n < count; n++) {
        const int64_t word = batch->inputs[n], class = rnn->words + rnn->class_of[word];
        memcpy(cells->inputs + n * width, rnn->table + word * width, (size_t)width * sizeof(float));
        add_scaled(cells->inputs + n * width, rnn->table + class * width, 1, width);
    }
    for (int number = 0; number < net->layers; number++) {
        const Layer layer = layer_at(net, cells, number);
        for (int side = 0; packs && side < 2; side++)
            pack(layer.transposed[side], (Strided){layer.weights[side], 1, width}, rnn->hidden,
                 layer.units);
        drop(layer.inputs, count, rnn, rates, number, 1);
        float *above = layer.inputs + cells->tokens * width;
        layer_forward(number + 1 < net->layers ? above : batch->states,
                      carried + 2 * number * width, 2 * net->layers * width, layer, batch, steps,
                      rnn->hidden);
    }
    drop(batch->states, count, rnn, rates, net->layers, 1);
}

INLINE void gated_backward(const GatedRnn *net, const Batch *batch, const GatedBatch *cells,
                           const GatedRates *rates, int32_t steps) {
    const Rnn *rnn = &net->rnn;
    const int32_t count = batch->starts[steps], hidden = rnn->hidden - 1;
    drop(batch->deltas, count, rnn, rates, net->layers, 0);
    for (int number = net->layers - 1; number >= 0; number--) {
        const Layer layer = layer_at(net, cells, number);
        layer_backward(layer, batch, cells, steps);
        drop(batch->deltas, count, rnn, rates, number, 0);
        for (int side = 0; side < 2; side++)
            step_matrix(layer.weights[side], layer.gradients[side], cells->norms, layer.units,
                        layer.width, net->gates * hidden, hidden + !side,
                        side ? rates->from_state : rates->from_input);
    }
    step_input_classes(rnn, batch, rates->input_classes, count);
    step_inputs(rnn, batch, &rates->vectors, count);
    uint8_t *changed = rates->vectors.changed;
    memset(changed + rnn->words, 1, (size_t)rnn->classes);
    memset(changed + rnn->outputs + rnn->words, 1,
           (size_t)rnn->classes + (size_t)(2 * net->layers * net->gates) * (size_t)rnn->width);
}

KERNEL double run_gated(float *log_probs, float *carried, const GatedRnn *net, const Batch *batch,
                        const GatedBatch *cells, const GatedRates *rates, const int32_t *tokens,
                        const int64_t *firsts, const int32_t *lengths, int32_t runs, int packs) {
    const Rnn *rnn = &net->rnn;
    const int32_t steps = lay_out(batch, tokens, firsts, lengths, runs);
    if (!steps) return 0;
    for (int32_t n = 0; n < batch->starts[steps]; n++) {
        batch->inputs[n] = net->rows[batch->inputs[n]];
        batch->targets[n] = net->rows[batch->targets[n]];
    }
    const uint32_t mode = flush_subnormals();
    if (packs)
        transpose(batch->classes_transposed, padded(rnn->classes),
                  rnn->table + ((int64_t)rnn->outputs + rnn->words) * rnn->width, rnn->classes,
                  rnn->hidden, rnn->width);
    gated_forward(carried, net, batch, cells, rates, steps, packs);
    predict(rnn, batch, rates ? &rates->vectors : NULL, batch->starts[steps]);
    if (rates) gated_backward(net, batch, cells, rates, steps);
    restore_subnormals(mode);
    return add_log_probs(log_probs, batch, batch->starts[steps], 0);
}
