/* Stochastic gradient descent on word2vec's loss (Mikolov et al., 2013), over a run of words:
 *
 *   -log sigmoid(input . output of a true neighbour) - sum log sigmoid(-input . output of noise)
 *
 * Everything random has been drawn already, so a kernel can fetch rows long before it needs them.
 * Other ranks may write to the tables meanwhile, which costs an update now and then. */
#include <string.h>

#define SPAN LANES
#include "embedding/rows.h"

#include "embedding/repulsion.h"

#define INPUT(word) (run.inputs + (int64_t)(word) * stride)
#define OUTPUT(word) (run.outputs + (int64_t)(word) * stride)
#define EACH_NEIGHBOUR(j, i) \
    for (int64_t j = i - run.before[i]; j <= i + run.after[i]; j++) if (j != i)

KERNEL double learn_in_batches(float *scratch, const Run *given, int32_t batch, int32_t shared) {
    const Run run = *given;
    const int stride = run.stride;
    float *steps = scratch + batch * stride, weights[MAX_BATCH], *rows[2 * MAX_WINDOW + 3];
    float *inputs[MAX_BATCH], *changes[MAX_BATCH], *negatives[MAX_SHARED];
    float *soon[2 * MAX_BATCH + MAX_SHARED];
    const int32_t *noise = run.noise;
    Losses losses = NO_LOSSES;
    for (int64_t first = 0; first < run.count; first += batch, noise += shared) {
        const int size = run.count - first < batch ? (int)(run.count - first) : batch;
        const int padded = (size + 3) / 4 * 4;
        for (int b = 0; b < padded; b++) {
            int64_t i = first + (b < size ? b : 0);
            inputs[b] = INPUT(run.words[i]), changes[b] = scratch + b * stride;
            weights[b] = (float)((b < size) * (run.before[i] + run.after[i]) * run.negatives) / shared;
        }
        for (int h = 0; h < shared; h++) negatives[h] = OUTPUT(noise[h]);
        int ahead = 0;
        for (int64_t i = first + 8; i < first + 8 + batch && i < run.count; i++)
            soon[ahead++] = OUTPUT(run.words[i]);
        for (int64_t i = first + batch; i < first + 2 * batch && i < run.count; i++)
            soon[ahead++] = INPUT(run.words[i]);
        for (int h = 0; h < shared && first + batch < run.count; h++)
            soon[ahead++] = OUTPUT(noise[shared + h]);

        /* The repulsion is taken before the attraction moves the inputs, which learns better. */
        memset(scratch, 0, sizeof(float) * (size_t)(padded * stride));
        score_negatives(steps, inputs, padded, negatives, shared, stride);
        losses.total += steps_from_scores(steps, weights, padded, shared, run.rate);
        repel(changes, inputs, padded, negatives, shared, steps, (Queue){soon, soon + ahead}, stride);

        for (int b = 0; b < size; b++) {
            const int64_t i = first + b;
            if (i + 9 < run.count)
                claim(OUTPUT(run.words[i + 9]), stride), claim(INPUT(run.words[i + 1]), stride);
            int count = 0;
            EACH_NEIGHBOUR(j, i) rows[count++] = OUTPUT(run.words[j]);
            contrast(changes[b], &losses, inputs[b], rows, count, count, run.rate, stride);
            add_scaled(inputs[b], changes[b], 1, stride);
        }
    }
    return settle(&losses);
}

/* change = the move of `input` toward the word at `i`, and away from its own negatives. */
INLINE void predict_word(float *change, Losses *losses, const float *input, const Run *given,
                         int64_t i, const int32_t *noise) {
    const Run run = *given;
    const int stride = run.stride;
    float *rows[MAX_NEGATIVES + 4];
    int count = 0;
    rows[count++] = OUTPUT(run.words[i]);
    for (int k = 0; k < run.negatives; k++) {
        rows[count] = OUTPUT(noise[k]);
        count += noise[k] != run.words[i];
        const int64_t later = noise - run.noise + 3 * run.negatives + k;
        if (later < run.noise_count) fetch_row(OUTPUT(run.noise[later]), stride);
    }
    for (int at = 0; at < stride; at += LANES) *PART(change, at) = (Floats){0};
    contrast(change, losses, input, rows, count, 1, run.rate, stride);
}

INLINE void fetch_word(const Run *given, int64_t i) {
    const Run run = *given;
    const int stride = run.stride;
    if (i < run.count) fetch_row(INPUT(run.words[i]), stride), fetch_row(OUTPUT(run.words[i]), stride);
}

KERNEL double learn_pairs(float *scratch, const Run *given) {
    const Run run = *given;
    const int stride = run.stride;
    const int32_t *noise = run.noise;
    Losses losses = NO_LOSSES;
    for (int64_t i = 0; i < run.count; i++) {
        fetch_word(&run, i + 12);
        EACH_NEIGHBOUR(j, i) {
            predict_word(scratch, &losses, INPUT(run.words[j]), &run, i, noise);
            add_scaled(INPUT(run.words[j]), scratch, 1, stride);
            noise += run.negatives;
        }
    }
    return settle(&losses);
}

/* As in word2vec.c, the input is the neighbours' mean, and each of them takes its whole move. */
KERNEL double learn_bags(float *scratch, const Run *given) {
    const Run run = *given;
    const int stride = run.stride;
    float *mean = scratch + stride;
    Losses losses = NO_LOSSES;
    for (int64_t i = 0; i < run.count; i++) {
        const float share = 1.0f / (float)(run.before[i] + run.after[i]);
        fetch_word(&run, i + 12);
        for (int at = 0; at < stride; at += LANES) *PART(mean, at) = (Floats){0};
        EACH_NEIGHBOUR(j, i) add_scaled(mean, INPUT(run.words[j]), share, stride);
        predict_word(scratch, &losses, mean, &run, i, run.noise + i * run.negatives);
        EACH_NEIGHBOUR(j, i) add_scaled(INPUT(run.words[j]), scratch, 1, stride);
    }
    return settle(&losses);
}

#undef SPAN
#undef INPUT
#undef OUTPUT
