/* Runs stochastic gradient descent on word2vec's loss (Mikolov et al., 2013) over a chunk:
 *
 *   -log sigmoid(input . output of a true neighbour) - sum log sigmoid(-input . output of noise)
 *
 * Everything random has been drawn already, so a kernel can fetch rows long before it needs them.
 * Other ranks may write to the tables meanwhile, which costs an update now and then. */
#include <string.h>

#include "embedding/rows.h"

#include "embedding/shared_negatives.h"

#define INPUT(i) (chunk.inputs + (int64_t)chunk.sources[i] * stride)
#define OUTPUT(word) (chunk.outputs + (int64_t)(word) * stride)
#define EACH_NEIGHBOUR(j, i) \
    for (int64_t j = i - chunk.before[i]; j <= i + chunk.after[i]; j++) if (j != i)

KERNEL double learn_in_batches(float *scratch, const WordChunk *given, int32_t batch,
                               int32_t shared) {
    const WordChunk chunk = *given;
    const int stride = chunk.stride;
    float *steps = scratch + batch * stride, weights[MAX_BATCH], *rows[2 * MAX_WINDOW + 3];
    float *inputs[MAX_BATCH], *changes[MAX_BATCH], *negatives[MAX_SHARED];
    float *soon[2 * MAX_BATCH + MAX_SHARED];
    const int32_t *noise = chunk.noise;
    Losses losses = NO_LOSSES;
    for (int64_t first = 0; first < chunk.count; first += batch, noise += shared) {
        const int size = chunk.count - first < batch ? (int)(chunk.count - first) : batch;
        const int padded = (size + 3) / 4 * 4;
        for (int b = 0; b < padded; b++) {
            int64_t i = first + (b < size ? b : 0);
            inputs[b] = INPUT(i), changes[b] = scratch + b * stride;
            weights[b] =
                (float)((b < size) * (chunk.before[i] + chunk.after[i]) * chunk.negatives) / shared;
        }
        for (int h = 0; h < shared; h++) negatives[h] = OUTPUT(noise[h]);
        int ahead = 0;
        for (int64_t i = first + 8; i < first + 8 + batch && i < chunk.count; i++)
            soon[ahead++] = OUTPUT(chunk.words[i]);
        for (int64_t i = first + batch; i < first + 2 * batch && i < chunk.count; i++)
            soon[ahead++] = INPUT(i);
        for (int h = 0; h < shared && first + batch < chunk.count; h++)
            soon[ahead++] = OUTPUT(noise[shared + h]);

        /* The repulsion is taken before the attraction moves the inputs, which learns better. */
        memset(scratch, 0, sizeof(float) * (size_t)(padded * stride));
        score_negatives(steps, inputs, padded, negatives, shared, stride);
        losses.total += steps_from_scores(steps, weights, padded, shared, chunk.rate);
        repel(changes, inputs, padded, negatives, shared, steps,
              (PrefetchQueue){soon, soon + ahead}, stride);

        for (int b = 0; b < size; b++) {
            const int64_t i = first + b;
            if (i + 9 < chunk.count) {
                prefetch_write(OUTPUT(chunk.words[i + 9]), stride);
                prefetch_write(INPUT(i + 1), stride);
            }
            int count = 0;
            EACH_NEIGHBOUR(j, i) rows[count++] = OUTPUT(chunk.words[j]);
            logistic_step(changes[b], &losses, inputs[b], rows, count, count, chunk.rate, stride);
            add_scaled(inputs[b], changes[b], 1, stride);
        }
    }
    return flush_losses(&losses);
}

/* Writes to `change` the move of `input` toward the word at `i`, and away from its negatives. */
INLINE void predict_word(float *change, Losses *losses, const float *input, const WordChunk *given,
                         int64_t i, const int32_t *noise) {
    const WordChunk chunk = *given;
    const int stride = chunk.stride;
    float *rows[MAX_NEGATIVES + 4];
    int count = 0;
    rows[count++] = OUTPUT(chunk.words[i]);
    for (int k = 0; k < chunk.negatives; k++) {
        rows[count] = OUTPUT(noise[k]);
        count += noise[k] != chunk.words[i];
        const int64_t later = noise - chunk.noise + 3 * chunk.negatives + k;
        if (later < chunk.noise_count) fetch_row(OUTPUT(chunk.noise[later]), stride);
    }
    for (int at = 0; at < stride; at += LANES) *PART(change, at) = (Floats){0};
    logistic_step(change, losses, input, rows, count, 1, chunk.rate, stride);
}

INLINE void fetch_word(const WordChunk *given, int64_t i) {
    const WordChunk chunk = *given;
    const int stride = chunk.stride;
    if (i < chunk.count)
        fetch_row(INPUT(i), stride), fetch_row(OUTPUT(chunk.words[i]), stride);
}

KERNEL double learn_pairs(float *scratch, const WordChunk *given) {
    const WordChunk chunk = *given;
    const int stride = chunk.stride;
    const int32_t *noise = chunk.noise;
    Losses losses = NO_LOSSES;
    for (int64_t i = 0; i < chunk.count; i++) {
        fetch_word(&chunk, i + 12);
        EACH_NEIGHBOUR(j, i) {
            predict_word(scratch, &losses, INPUT(j), &chunk, i, noise);
            add_scaled(INPUT(j), scratch, 1, stride);
            noise += chunk.negatives;
        }
    }
    return flush_losses(&losses);
}

/* As in word2vec.c, the input is the neighbours' mean, and each of them takes its whole move. */
KERNEL double learn_bags(float *scratch, const WordChunk *given) {
    const WordChunk chunk = *given;
    const int stride = chunk.stride;
    float *mean = scratch + stride;
    Losses losses = NO_LOSSES;
    for (int64_t i = 0; i < chunk.count; i++) {
        const float share = 1.0f / (float)(chunk.before[i] + chunk.after[i]);
        fetch_word(&chunk, i + 12);
        for (int at = 0; at < stride; at += LANES) *PART(mean, at) = (Floats){0};
        EACH_NEIGHBOUR(j, i) add_scaled(mean, INPUT(j), share, stride);
        predict_word(scratch, &losses, mean, &chunk, i, chunk.noise + i * chunk.negatives);
        EACH_NEIGHBOUR(j, i) add_scaled(INPUT(j), scratch, 1, stride);
    }
    return flush_losses(&losses);
}
