/* Runs a graph on one example at a time. blocks.c and scoring.c take the terms from here. */
#ifndef CHARES_TERMS_H
#define CHARES_TERMS_H
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

enum { JOINER = 0x1f, PADDING = 16 };

/* An array that grows. */
#define VECTOR(Type) struct { Type *at; int64_t size, room; }
/* Makes room for so many more items, or returns false. */
#define RESERVE(vector, more)                        \
    ((vector).size + (more) <= (vector).room ||      \
     grow(&(vector).at, &(vector).room, (vector).size + (more), sizeof *(vector).at))
bool grow(void *array, int64_t *room, int64_t wanted, size_t item_size);

/* A term's bytes are a slice of the evaluator's text. */
typedef struct {
    uint32_t start, size;
    double amount;
} Slice;

typedef struct {
    uint64_t hash;
    Slice term;
    int32_t id;
} Distinct;

typedef struct {
    int64_t first, count;
} Run;

typedef struct {
    const TermGraph *graph;
    const uint8_t *next, *end; /* These bound the fields that have not been read. */
    const double *amounts;
    Fault fault;
    VECTOR(Run) runs; /* It has each node's terms, and then each field's bytes. */
    VECTOR(uint8_t) text;
    VECTOR(Slice) terms;
    VECTOR(uint32_t) places;
    VECTOR(Distinct) distinct;
} Evaluator;

Evaluator open_evaluator(const TermGraph *graph, const Fields *fields);
void close_evaluator(Evaluator *self);

/* Computes the terms of every node for the next example. Like the rest, it is false on a fault. */
bool evaluate_next(Evaluator *self);

/* Fills `distinct` with one output's terms, in the order first seen, each with its Totalling. */
bool total_terms(Evaluator *self, int32_t output);

/* These append a text's terms. */
bool add_tokens(Evaluator *self, const uint8_t *text, int64_t size);
bool add_char_ngrams(Evaluator *self, const uint8_t *text, int64_t size, int32_t low, int32_t high);
bool reserve_terms(Evaluator *self, int64_t terms, int64_t bytes);

static inline bool fail(Evaluator *self, FaultKind kind) {
    self->fault.kind = kind;
    return false;
}

static inline uint64_t fold_product(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Hashes bytes that are followed by PADDING readable ones. No hash is ever stored in a file. The
 * constants hold VALUE_END, which no term does, so that no term can make a factor 0. */
static inline uint64_t hash_term(const uint8_t *bytes, uint64_t size, int32_t output) {
    static const uint8_t masks[32] = {255, 255, 255, 255, 255, 255, 255, 255,
                                      255, 255, 255, 255, 255, 255, 255, 255};
    const uint64_t first = 0x9e3779b9ff4a7c15u, second = 0xbf58ff6d1ce4e5b9u;
    uint64_t hash = (size << 32 | (uint32_t)output) * 0x94d049bb133111ebu, words[2], kept[2];
    for (; size > 16; size -= 16, bytes += 16) {
        memcpy(words, bytes, 16);
        hash = fold_product(hash ^ fold_product(words[0] ^ first, words[1] ^ second), first);
    }
    memcpy(words, bytes, 16), memcpy(kept, masks + 16 - size, 16);
    hash ^= fold_product((words[0] & kept[0]) ^ first, (words[1] & kept[1]) ^ second);
    return fold_product(hash, second);
}

static inline KeySlot *home_slot(const KeyTable *table, uint64_t hash) {
    return table->slots + (uint64_t)((__uint128_t)hash * (uint64_t)table->count >> 64);
}

/* A table's slots are fetched for the term that is this far ahead. */
enum { AHEAD = 24 };

static inline void prefetch_slot(const KeyTable *table, const Evaluator *from, int64_t n) {
    if (n >= from->distinct.size) return;
    const KeySlot *slot = home_slot(table, from->distinct.at[n].hash);
    __builtin_prefetch(slot), __builtin_prefetch(&slot[1].number);
}

static inline uint64_t hash_in(const KeySlot *slot) {
    return (uint64_t)slot->high << 32 | slot->low;
}

/* Returns the slot that has the hash, or else the empty one where it belongs. */
static inline KeySlot *find_slot(const KeyTable *table, uint64_t hash) {
    KeySlot *slot = home_slot(table, hash);
    while (slot->number && hash_in(slot) != hash)
        if (++slot == table->slots + table->count) slot = table->slots;
    return slot;
}

static inline KeySlot slot_for(uint64_t hash, int64_t id) {
    return (KeySlot){(uint32_t)hash, (uint32_t)(hash >> 32), (int32_t)id + 1};
}

#endif
