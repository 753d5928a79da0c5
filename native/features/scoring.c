/* Turns examples' terms straight into a model's scores, or into a row for it. */
#include <math.h>

#include "features/terms.h"

/* Moves an output's known terms to the front of `distinct`, and returns their number. Their values
 * are their amounts times `factor`. Each loop prefetches what the next will read, so that the cache
 * misses overlap, and the caller will read `stride` bytes of `table` for each key. */
static inline int64_t look_up_output(double *factor, const TermLookup *model, Evaluator *from,
                                     int32_t output, const void *table, int64_t stride) {
    Distinct *restrict distinct = from->distinct.at;
    const GraphOutput *feature = model->graph->outputs + output;
    int64_t known = 0;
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
        __builtin_prefetch((const char *)table + id * stride);
        if (model->scales) __builtin_prefetch(model->scales + id);
        distinct[known].id = (int32_t)id, distinct[known++].term.amount = amount;
    }
    for (int64_t n = 0; model->scales && n < known; n++) {
        double *amount = &distinct[n].term.amount;
        if (model->shifts) *amount -= model->shifts[distinct[n].id];
        *amount *= model->scales[distinct[n].id];
        squares += *amount * *amount;
    }
    *factor = feature->has_unit_length && squares ? 1 / sqrt(squares) : 1;
    return known;
}

int64_t row_of_example(int32_t *ids, float *values, int64_t room, const TermLookup *lookup,
                       const int32_t *new_ids, const char *bytes, int64_t size,
                       const double *amounts) {
    Fields fields = {1, size, (const uint8_t *)bytes, amounts};
    Evaluator from = open_evaluator(lookup->graph, &fields);
    int64_t count = 0;
    bool is_sound = evaluate_next(&from);
    for (int32_t output = 0; is_sound && output < lookup->graph->output_count; output++) {
        if (!(is_sound = total_terms(&from, output))) break;
        double factor;
        int64_t known = look_up_output(&factor, lookup, &from, output, new_ids, sizeof *new_ids);
        for (int64_t n = 0; n < known && count + n < room; n++) {
            const Distinct *term = (Distinct *)from.distinct.at + n;
            ids[count + n] = new_ids[term->id];
            values[count + n] = (float)(factor * term->term.amount);
        }
        count += known;
    }
    close_evaluator(&from);
    return is_sound ? count : -1;
}

static void add_output(double *restrict sums, const LinearScorer *model, Evaluator *from,
                       int32_t output) {
    const Distinct *restrict distinct = from->distinct.at;
    const int64_t columns = model->columns, stride = columns * (int64_t)sizeof *model->weights;
    double factor;
    int64_t known = look_up_output(&factor, &model->lookup, from, output, model->weights, stride);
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
    for (int32_t output = 0; output < model->lookup.graph->output_count; output++) {
        if (!total_terms(from, output)) return false;
        add_output(sums, model, from, output);
    }
    for (int32_t k = 0; k < model->columns; k++) scores[k] = (float)sums[k];
    return true;
}

FaultKind score_examples(float *scores, Fault *fault, const LinearScorer *model, int64_t examples,
                         const char *bytes, int64_t size, const double *amounts) {
    Fields fields = {examples, size, (const uint8_t *)bytes, amounts};
    Evaluator from = open_evaluator(model->lookup.graph, &fields);
    double *sums = malloc((size_t)model->columns * sizeof *sums);
    if (!sums) fail(&from, FAULT_MEMORY);
    for (int64_t row = 0; sums && row < examples; row++)
        if (!score_next(scores + row * model->columns, sums, model, &from)) break;
    if (fault) *fault = from.fault;
    free(sums), close_evaluator(&from);
    return from.fault.kind;
}
