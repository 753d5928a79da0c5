/* Scores examples under a linear model, straight from their terms. */
#include <math.h>

#include "features/terms.h"

/* Each loop prefetches what the next will read, so that the cache misses overlap. */
static void add_output(double *restrict sums, const LinearScorer *model, Evaluator *from,
                       int32_t output) {
    Distinct *restrict distinct = from->distinct.at;
    const GraphOutput *feature = model->graph->outputs + output;
    int64_t known = 0, columns = model->columns;
    double squares = 0, unknown = model->unknown[output];
    for (int64_t n = -AHEAD; n < from->distinct.size; n++) {
        prefetch_slot(&model->table, from, n + AHEAD);
        if (n < 0) continue;
        int64_t id = find_slot(&model->table, distinct[n].hash)->number - 1;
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
