/* Numbers the terms of some examples, and gives them as sparse rows over sorted keys. */
#define _DEFAULT_SOURCE
#include <sys/mman.h>

#include "features/terms.h"
#include "lexicon/sorting.h"

typedef struct {
    KeyTable table;
    VECTOR(int64_t) ends; /* It has where each key stops in `bytes`. */
    VECTOR(uint8_t) bytes;
    VECTOR(int32_t) ids;
    VECTOR(float) values;
    bool keeps_values, has_values;
} Builder;

/* Large arrays that are read at random would otherwise miss the TLB at every turn. */
static void use_huge_pages(void *array, size_t size) {
    uintptr_t huge = 2 << 20, start = ((uintptr_t)array + huge - 1) & -huge;
    if (size >= 2 * huge)
        madvise((void *)start, ((uintptr_t)array + size - start) & -huge, MADV_HUGEPAGE);
}

static bool make_room(Builder *self, int64_t terms) {
    int64_t keys = self->ends.size + terms;
    if (keys >= INT32_MAX) return false;
    if (2 * keys >= self->table.count) {
        KeyTable old = self->table, new = {calloc(4 * keys + 16, sizeof(KeySlot)), 4 * keys + 16};
        if (!new.slots) return false;
        use_huge_pages(new.slots, (size_t)new.count * sizeof(KeySlot));
        for (int64_t n = 0; n < old.count; n++)
            if (old.slots[n].number) *find_slot(&new, hash_in(old.slots + n)) = old.slots[n];
        free(old.slots), self->table = new;
    }
    return RESERVE(self->ends, terms) && RESERVE(self->ids, terms) &&
           RESERVE(self->values, terms * self->keeps_values);
}

static bool add_output(Builder *self, const Evaluator *from, const GraphOutput *output) {
    const Distinct *distinct = from->distinct.at;
    int64_t count = from->distinct.size;
    if (!make_room(self, count)) return false;
    self->has_values |= count && output->total != TOTAL_PRESENCE;
    for (int64_t n = -AHEAD; n < count; n++) {
        prefetch_slot(&self->table, from, n + AHEAD);
        if (n < 0) continue;
        KeySlot *slot = find_slot(&self->table, distinct[n].hash);
        Slice term = distinct[n].term;
        if (!slot->number) {
            if (!RESERVE(self->bytes, output->prefix_size + (int64_t)term.size + PADDING))
                return false;
            uint8_t *key = self->bytes.at + self->bytes.size;
            memcpy(key, output->prefix, (size_t)output->prefix_size);
            memcpy(key + output->prefix_size, from->text.at + term.start, term.size);
            *slot = slot_for(distinct[n].hash, self->ends.size);
            self->ends.at[self->ends.size++] = self->bytes.size += output->prefix_size + term.size;
        }
        if ((float)term.amount == 0 && output->total != TOTAL_MEASUREMENT) continue;
        self->ids.at[self->ids.size++] = slot->number - 1;
        if (self->keeps_values) self->values.at[self->values.size++] = (float)term.amount;
    }
    return true;
}

/* Writes the keys in order, and gives each entry its key's new id. */
static bool sort_keys(BlockArrays *out, Builder *self) {
    int64_t count = out->keys = self->ends.size;
    Word *words = malloc(2 * (size_t)count * sizeof *words + 1);
    out->key_offsets = malloc(((size_t)count + 1) * sizeof *out->key_offsets);
    out->key_bytes = malloc((size_t)self->bytes.size + 1);
    if (!words || !out->key_offsets || !out->key_bytes) return free(words), false;
    use_huge_pages(words, 2 * (size_t)count * sizeof *words);
    for (int64_t n = 0, start = 0; n < count; start = self->ends.at[n++])
        words[n] = (Word){0, self->bytes.at + start, self->ends.at[n] - start, (int32_t)n, 0};
    sort_words(words, words + count, count);
    int32_t *new_ids = (int32_t *)self->table.slots; /* The table is no longer needed. */
    out->key_offsets[0] = 0;
    for (int64_t n = 0; n < count; n++) {
        if (n + AHEAD < count) __builtin_prefetch(words[n + AHEAD].start);
        memcpy(out->key_bytes + out->key_offsets[n], words[n].start, (size_t)words[n].size);
        out->key_offsets[n + 1] = out->key_offsets[n] + words[n].size;
        new_ids[words[n].number] = (int32_t)n;
    }
    for (int64_t at = 0; at < self->ids.size; at++) self->ids.at[at] = new_ids[self->ids.at[at]];
    return free(words), true;
}

/* Sorts the ids within every row, by transposing the rows to columns and back. */
static bool sort_rows(Builder *self, const int64_t *offsets, int64_t rows) {
    int64_t keys = self->ends.size, entries = self->ids.size;
    struct { int32_t row, id; float value; } *columns;
    columns = malloc((size_t)entries * sizeof *columns + 1);
    int64_t *next = calloc((size_t)(keys > rows ? keys : rows) + 1, sizeof *next);
    int32_t *ids = self->ids.at;
    if (columns && next) {
        for (int64_t at = 0; at < entries; at++) next[ids[at] + 1]++;
        for (int64_t id = 0; id < keys; id++) next[id + 1] += next[id];
        for (int32_t row = 0; row < rows; row++)
            for (int64_t at = offsets[row]; at < offsets[row + 1]; at++) {
                int64_t to = next[ids[at]]++;
                columns[to].row = row, columns[to].id = ids[at];
                columns[to].value = self->values.at[at];
            }
        memcpy(next, offsets, (size_t)rows * sizeof *next);
        for (int64_t at = 0; at < entries; at++) {
            int64_t to = next[columns[at].row]++;
            ids[to] = columns[at].id, self->values.at[to] = columns[at].value;
        }
    }
    bool is_done = columns && next;
    return free(columns), free(next), is_done;
}

static bool build(BlockArrays *out, Builder *self, Evaluator *from, int64_t examples) {
    if (!(out->offsets = calloc((size_t)examples + 1, sizeof *out->offsets))) return false;
    if (!make_room(self, (from->end - from->next) / 24 + 1)) return false;
    for (int64_t row = 0; row < examples; row++) {
        if (!evaluate_next(from)) return false;
        for (int32_t n = 0; n < from->graph->output_count; n++)
            if (!total_terms(from, n) || !add_output(self, from, from->graph->outputs + n))
                return false;
        out->offsets[row + 1] = self->ids.size;
    }
    return sort_keys(out, self) &&
           (!from->graph->sorts_rows || sort_rows(self, out->offsets, examples));
}

void extract_block(BlockArrays *out, const TermGraph *graph, const Fields *fields) {
    Evaluator from = open_evaluator(graph, fields);
    Builder builder = {.keeps_values = graph->sorts_rows};
    for (int32_t n = 0; n < graph->output_count; n++)
        builder.keeps_values |= graph->outputs[n].total != TOTAL_PRESENCE;
    if (!build(out, &builder, &from, fields->examples) && !from.fault.kind)
        fail(&from, FAULT_MEMORY);
    out->fault = from.fault, out->ids = builder.ids.at;
    if (builder.has_values) out->values = builder.values.at;
    else free(builder.values.at);
    free(builder.table.slots), free(builder.ends.at), free(builder.bytes.at);
    close_evaluator(&from);
}

static bool copy_terms(BlockArrays *out, Evaluator *from, Run run) {
    const Slice *terms = from->terms.at + run.first;
    int64_t *offsets = out->key_offsets = calloc((size_t)run.count + 1, sizeof *offsets);
    if (!offsets) return false;
    for (int64_t n = 0; n < run.count; n++) offsets[n + 1] = offsets[n] + terms[n].size;
    if (!(out->key_bytes = malloc((size_t)offsets[run.count] + 1))) return false;
    for (int64_t n = 0; n < run.count; n++)
        memcpy(out->key_bytes + offsets[n], from->text.at + terms[n].start, terms[n].size);
    out->keys = run.count;
    return true;
}

void terms_of_example(BlockArrays *out, const TermGraph *graph, const Fields *fields) {
    Evaluator from = open_evaluator(graph, fields);
    if (evaluate_next(&from) && !copy_terms(out, &from, from.runs.at[graph->node_count - 1]))
        fail(&from, FAULT_MEMORY);
    out->fault = from.fault;
    close_evaluator(&from);
}
