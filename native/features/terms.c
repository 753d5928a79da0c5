/* Evaluates the nodes of a graph, and totals the terms of its outputs. */
#include "features/terms.h"

#include <float.h>
#include <math.h>

bool grow(void *array, int64_t *room, int64_t wanted, size_t item_size) {
    void *items;
    memcpy(&items, array, sizeof items);
    wanted += wanted / 2 + 16;
    if (!(items = realloc(items, (size_t)wanted * item_size))) return false;
    memcpy(array, &items, sizeof items);
    *room = wanted;
    return true;
}

void free_array(void *array) { free(array); }

Evaluator open_evaluator(const TermGraph *graph, const Fields *fields) {
    const uint8_t *end = fields->bytes + fields->size;
    return (Evaluator){graph, fields->bytes, end, fields->amounts, .fault.example = -1};
}

void close_evaluator(Evaluator *self) {
    free(self->runs.at), free(self->text.at), free(self->terms.at);
    free(self->places.at), free(self->distinct.at);
}

bool reserve_terms(Evaluator *self, int64_t terms, int64_t bytes) {
    if (self->terms.size + terms > MOST_TERMS || self->text.size + bytes > INT32_MAX)
        return fail(self, FAULT_TOO_MANY_TERMS);
    return (RESERVE(self->terms, terms + 1) && RESERVE(self->text, bytes + PADDING)) ||
           fail(self, FAULT_MEMORY);
}

static bool add_values(Evaluator *self, const uint8_t *field, int64_t size, bool is_real) {
    int64_t count = 0;
    for (int64_t at = 0; at < size; at++) count += field[at] == VALUE_END;
    if (!reserve_terms(self, count, size)) return false;
    uint8_t *restrict out = self->text.at;
    Slice *restrict terms = self->terms.at + self->terms.size;
    uint32_t start = (uint32_t)self->text.size;
    for (int64_t at = 0, n = 0; at < size; at++) { /* Each size is first where the value stops. */
        bool ends = field[at] == VALUE_END;
        out[start + at] = ends ? JOINER : field[at];
        terms[n].size = start + (uint32_t)at, n += ends;
    }
    for (int64_t n = 0; n < count; n++) {
        uint32_t stop = terms[n].size;
        terms[n] = (Slice){start, stop - start, is_real ? *self->amounts++ : 1};
        start = stop + 1;
    }
    self->text.size += size, self->terms.size += count;
    return true;
}

/* Appends a term's bytes and a JOINER to the text, which has room. Returns where they start. */
static uint32_t copy_term(Evaluator *self, Slice term) {
    uint8_t *text = self->text.at;
    uint32_t start = (uint32_t)self->text.size;
    memcpy(text + start, text + term.start, term.size);
    text[start + term.size] = JOINER, self->text.size += term.size + 1;
    return start;
}

static int64_t bytes_in(const Evaluator *self, Run run) {
    int64_t size = run.count;
    for (int64_t n = 0; n < run.count; n++) size += self->terms.at[run.first + n].size;
    return size;
}

static bool add_ngrams(Evaluator *self, const Node *node) {
    Run run = self->runs.at[node->left];
    NodeKind kind = self->graph->nodes[node->left].kind;
    if (kind == NODE_NGRAMS || kind == NODE_CHAR_NGRAMS) { /* Their terms overlap. */
        if (!reserve_terms(self, 0, bytes_in(self, run))) return false;
        for (Slice *term = self->terms.at + run.first, *end = term + run.count; term < end; term++)
            term->start = copy_term(self, *term);
    }
    for (int64_t n = node->low; n <= node->high && n <= run.count; n++) {
        if (!reserve_terms(self, run.count - n + 1, 0)) return false;
        const Slice *restrict in = self->terms.at + run.first;
        Slice *restrict out = self->terms.at + self->terms.size;
        for (int64_t at = 0; at + n <= run.count; at++) {
            uint32_t stop = in[at + n - 1].start + in[at + n - 1].size;
            out[at] = (Slice){in[at].start, stop - in[at].start, 1};
        }
        self->terms.size += run.count - n + 1;
    }
    return true;
}

/* Returns the entry that a place has, or the `fresh` one if it is empty. */
static inline uint32_t entry_in(uint32_t place, uint32_t fresh) {
    return place - 1 + ((fresh + 1) & -(uint32_t)!place);
}

/* Fills `distinct` with a run's terms, and adds up the amounts of equal ones. */
static bool add_up(Evaluator *self, Run run, int32_t output) {
    int bits = 2;
    while ((INT64_C(1) << bits) < (run.count < 4096 ? 8 : 2) * run.count) bits++;
    self->places.size = self->distinct.size = 0;
    if (!RESERVE(self->places, INT64_C(1) << bits) || !RESERVE(self->distinct, run.count + 1))
        return fail(self, FAULT_MEMORY);
    uint32_t *restrict places = memset(self->places.at, 0, sizeof *places << bits);
    uint32_t count = 0, mask = (uint32_t)((INT64_C(1) << bits) - 1);
    Distinct *restrict distinct = self->distinct.at;
    const Slice *restrict terms = self->terms.at + run.first;
    /* Each term first has the entry of its own number, which is never before its final one. */
    for (int64_t n = 0; n < run.count; n++)
        distinct[n].hash = hash_term(self->text.at + terms[n].start, terms[n].size, output);
    for (int64_t n = 0; n < run.count; n++) {
        uint64_t hash = distinct[n].hash;
        uint32_t at = (uint32_t)hash & mask;
        distinct[count] = (Distinct){hash, {terms[n].start, terms[n].size, 0}, 0};
        /* Whether a term is new cannot be predicted, so only a collision takes a branch. */
        while (distinct[entry_in(places[at], count)].hash != hash) at = (at + 1) & mask;
        uint32_t own = entry_in(places[at], count);
        distinct[own].term.amount += terms[n].amount;
        places[at] = own + 1, count += own == count;
    }
    self->distinct.size = count;
    return true;
}

/* Gives one side of some pairs. A discrete side has each of its values once. */
static bool side_of(Run *side, Evaluator *self, int32_t node) {
    *side = self->runs.at[node];
    if (self->graph->nodes[node].is_real) return true;
    if (!add_up(self, *side, 0) || !reserve_terms(self, self->distinct.size, 0)) return false;
    *side = (Run){self->terms.size, self->distinct.size};
    for (int64_t n = 0; n < side->count; n++) {
        Slice term = self->distinct.at[n].term;
        self->terms.at[self->terms.size++] = (Slice){term.start, term.size, 1};
    }
    return true;
}

static bool add_pairs(Evaluator *self, const Node *node, int64_t *first) {
    Run left, right;
    if (!side_of(&left, self, node->left) || !side_of(&right, self, node->right)) return false;
    if (left.count * right.count > MOST_TERMS) return fail(self, FAULT_TOO_MANY_TERMS);
    int64_t bytes = bytes_in(self, left) * right.count + bytes_in(self, right) * left.count;
    if (!reserve_terms(self, left.count * right.count, bytes)) return false;
    *first = self->terms.size;
    for (int64_t i = 0; i < left.count; i++)
        for (int64_t j = 0; j < right.count; j++) {
            Slice a = self->terms.at[left.first + i], b = self->terms.at[right.first + j];
            Slice pair = {copy_term(self, a), a.size + 1 + b.size, a.amount * b.amount};
            copy_term(self, b);
            self->terms.at[self->terms.size++] = pair;
            if (fabs(self->fault.amount = pair.amount) > FLT_MAX) return fail(self, FAULT_OVERFLOW);
        }
    return true;
}

bool evaluate_next(Evaluator *self) {
    const TermGraph *graph = self->graph;
    self->fault.example++, self->text.size = self->terms.size = 0;
    if (!RESERVE(self->runs, graph->node_count + graph->fields + 1))
        return fail(self, FAULT_MEMORY);
    Run *fields = self->runs.at + graph->node_count;
    const uint8_t *bytes = self->next;
    for (int32_t n = 0; n < graph->fields; n++) {
        const uint8_t *stop = memchr(self->next, FIELD_END, (size_t)(self->end - self->next));
        fields[n] = (Run){self->next - bytes, (stop ? stop : self->end) - self->next};
        self->next = stop ? stop + 1 : self->end;
    }
    for (int32_t n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes + n;
        int64_t first = self->terms.size;
        bool is_done;
        self->fault.node = n;
        if (node->kind == NODE_NGRAMS) {
            is_done = add_ngrams(self, node);
        } else if (node->kind == NODE_PAIRS) {
            is_done = add_pairs(self, node, &first);
        } else {
            const uint8_t *field = bytes + fields[node->left].first;
            int64_t size = fields[node->left].count;
            if (node->kind == NODE_VALUES) is_done = add_values(self, field, size, node->is_real);
            else if (node->kind == NODE_TOKENS) is_done = add_tokens(self, field, size);
            else is_done = add_char_ngrams(self, field, size, node->low, node->high);
        }
        if (!is_done) return false;
        self->runs.at[n] = (Run){first, self->terms.size - first};
    }
    return true;
}

bool total_terms(Evaluator *self, int32_t output) {
    const GraphOutput *feature = self->graph->outputs + output;
    Totalling total = feature->total;
    if (!add_up(self, self->runs.at[feature->node], output)) return false;
    Distinct *end = self->distinct.at + self->distinct.size;
    for (Distinct *each = self->distinct.at; each < end; each++) {
        double amount = each->term.amount;
        if (total == TOTAL_PRESENCE) amount = 1;
        else if (total == TOTAL_LOG_SUM && fabs(amount) > 1)
            amount = copysign(1 + log(fabs(amount)), amount);
        each->term.amount = fabs(amount) > FLT_MAX ? copysign(FLT_MAX, amount) : amount;
    }
    return true;
}
