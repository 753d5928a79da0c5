/* Scores examples under a linear model, straight from their terms. */
#include <math.h>

#include "features/terms.h"

enum { INDEX_BATCH = 64 };

static uint64_t hash_key(const Keys *keys, int64_t id, int32_t skipped, int32_t output) {
    int64_t start = keys->offsets[id] + skipped, size = keys->offsets[id + 1] - start;
    if (size < 0) return 0; /* Only a damaged lexicon is out of order. */
    if (start + size + PADDING <= keys->offsets[keys->count])
        return hash_term(keys->bytes + start, (uint64_t)size, output);
    uint8_t *padded = calloc((size_t)size + PADDING, 1);
    if (!padded) abort();
    uint64_t hash = hash_term(memcpy(padded, keys->bytes + start, (size_t)size), size, output);
    return free(padded), hash;
}

void index_keys(LinearScorer *model, const Keys *keys, int32_t output, int64_t first,
                int64_t stop) {
    int32_t skipped = model->graph->outputs[output].prefix_size;
    for (; first < stop; first += INDEX_BATCH) {
        int64_t count = stop - first < INDEX_BATCH ? stop - first : INDEX_BATCH;
        uint64_t hashes[INDEX_BATCH];
        for (int64_t n = 0; n < count; n++) {
            hashes[n] = hash_key(keys, first + n, skipped, output);
            __builtin_prefetch(home_slot(model->slots, model->slot_count, hashes[n]), 1);
        }
        for (int64_t n = 0; n < count; n++)
            *find_slot(model->slots, model->slot_count, hashes[n]) = slot_for(hashes[n], first + n);
    }
}

/* Each loop prefetches what the next will read, so that the cache misses overlap. */
static void add_output(double *restrict sums, const LinearScorer *model, Evaluator *from,
                       int32_t output) {
    Distinct *restrict distinct = from->distinct.at;
    const GraphOutput *feature = model->graph->outputs + output;
    int64_t known = 0, columns = model->columns;
    double squares = 0, unknown = model->unknown[output];
    for (int64_t n = -AHEAD; n < from->distinct.size; n++) {
        prefetch_slot(model->slots, model->slot_count, from, n + AHEAD);
        if (n < 0) continue;
        int64_t id = find_slot(model->slots, model->slot_count, distinct[n].hash)->number - 1;
        double amount = (float)distinct[n].term.amount;
        if (id < 0) {
            squares += amount * amount * unknown * unknown;
            continue;
        }
        __builtin_prefetch(model->weights + id * columns);
        if (model->scales) __builtin_prefetch(model->scales + id);
        distinct[known].id = (int32_t)id, distinct[known++].term.amount = amount;
    }
    for (int64_t n = 0; model->scales && n < known; n++) {
        double *amount = &distinct[n].term.amount;
        if (model->shifts) *amount -= model->shifts[distinct[n].id];
        *amount *= model->scales[distinct[n].id];
        squares += *amount * *amount;
    }
    double factor = feature->has_unit_length && squares ? 1 / sqrt(squares) : 1;
    if (columns == 1) {
        double sum = 0;
        for (int64_t n = 0; n < known; n++)
            sum += distinct[n].term.amount * model->weights[distinct[n].id];
        *sums += factor * sum;
        return;
    }
    for (int64_t n = 0; n < known; n++) {
        const float *restrict weights = model->weights + distinct[n].id * columns;
        double value = factor * distinct[n].term.amount;
        for (int64_t k = 0; k < columns; k++) sums[k] += value * weights[k];
    }
}

static bool score_next(float *scores, double *sums, const LinearScorer *model, Evaluator *from) {
    if (!evaluate_next(from)) return false;
    for (int32_t k = 0; k < model->columns; k++) sums[k] = model->intercepts[k];
    for (int32_t output = 0; output < model->graph->output_count; output++) {
        if (!total_terms(from, output)) return false;
        add_output(sums, model, from, output);
    }
    for (int32_t k = 0; k < model->columns; k++) scores[k] = (float)sums[k];
    return true;
}

FaultKind score_examples(float *scores, Fault *fault, const LinearScorer *model, int64_t examples,
                         const char *bytes, int64_t size, const double *amounts) {
    Fields fields = {examples, size, (const uint8_t *)bytes, amounts};
    Evaluator from = open_evaluator(model->graph, &fields);
    double *sums = malloc((size_t)model->columns * sizeof *sums);
    if (!sums) fail(&from, FAULT_MEMORY);
    for (int64_t row = 0; sums && row < examples; row++)
        if (!score_next(scores + row * model->columns, sums, model, &from)) break;
    if (fault) *fault = from.fault;
    free(sums), close_evaluator(&from);
    return from.fault.kind;
}
