/* A radix sort of byte strings, from their first byte on. It fetches 8 bytes of each at a time. */
#include <stdlib.h>

#include "kernels.h"
#include "lexicon/sorting.h"

enum { FEWEST = 32, DEEPEST = 64 };

static int by_bytes(const void *left, const void *right) {
    const Word *a = left, *b = right;
    if (a->head != b->head) return a->head < b->head ? -1 : 1;
    int order = memcmp(a->start, b->start, (size_t)(a->size < b->size ? a->size : b->size));
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static void sort_from(Word *words, Word *scratch, int64_t count, int64_t depth);

/* Counts the words that come before each, which takes no branches. Ties are then sorted again. */
static void sort_few(Word *words, Word *scratch, int64_t count, int64_t depth) {
    uint64_t heads[FEWEST];
    for (int64_t n = 0; n < count; n++) heads[n] = words[n].head;
    for (int64_t n = 0; n < count; n++) {
        int64_t place = 0;
        for (int64_t other = 0; other < n; other++) place += heads[other] <= heads[n];
        for (int64_t other = n + 1; other < count; other++) place += heads[other] < heads[n];
        scratch[place] = words[n];
    }
    memcpy(words, scratch, (size_t)count * sizeof *words);
    for (int64_t start = 0, stop = 1; start < count; start = stop++) {
        while (stop < count && words[stop].head == words[start].head) stop++;
        if (stop - start > 1) sort_from(words + start, scratch, stop - start, depth);
    }
}

static void load_heads(Word *words, int64_t count, int64_t depth) {
    for (Word *word = words; word < words + count; word++)
        word->head = word->size > depth ? head_of(word->start + depth, word->size - depth) : 0;
}

/* The words agree before their heads, which end at the byte `depth`. */
static void sort_from(Word *words, Word *scratch, int64_t count, int64_t depth) {
    uint64_t differences = 0;
    for (int64_t n = 1; n < count; n++) differences |= words[n].head ^ words[0].head;
    if (!differences) {
        if (depth >= DEEPEST) return qsort(words, (size_t)count, sizeof *words, by_bytes);
        load_heads(words, count, depth);
        return sort_from(words, scratch, count, depth + 8);
    }
    if (count <= FEWEST) return sort_few(words, scratch, count, depth);
    int shift = (63 - __builtin_clzll(differences)) & ~7;
    int32_t ends[257] = {0};
    for (int64_t n = 0; n < count; n++) ends[(words[n].head >> shift & 255) + 1]++;
    for (int byte = 0; byte < 256; byte++) ends[byte + 1] += ends[byte];
    for (int64_t n = 0; n < count; n++) scratch[ends[words[n].head >> shift & 255]++] = words[n];
    memcpy(words, scratch, (size_t)count * sizeof *words);
    for (int32_t byte = 0, start = 0; byte < 256; start = ends[byte++])
        if (ends[byte] - start > 1) sort_from(words + start, scratch, ends[byte] - start, depth);
}

void sort_words(Word *words, Word *scratch, int64_t count) {
    if (count < 2) return;
    load_heads(words, count, 0);
    sort_from(words, scratch, count, 8);
}
