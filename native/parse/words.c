/* Splits text at ASCII white space, and counts and numbers its words in one pass. */
#include <string.h>

#include "kernels.h"
#include "lexicon/sorting.h"

static inline int is_space(uint8_t c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static inline uint64_t hash_of(const Word *word) {
    uint64_t hash = word->head;
    for (int64_t at = 8; at < word->size; at += 8)
        hash =
            (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9u + head_of(word->start + at, word->size - at);
    return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
}

static inline int is_same(const Word *a, const Word *b) {
    return a->head == b->head && a->size == b->size &&
           (a->size <= 8 || !memcmp(a->start + 8, b->start + 8, (size_t)a->size - 8));
}

/* Returns the slot that holds the word's number, or else the empty one where that belongs. */
static inline int32_t *slot_of(int32_t *slots, int bits, const Word *words, const Word *word) {
    uint64_t at = hash_of(word) >> (64 - bits);
    while (slots[at] >= 0 && !is_same(words + slots[at], word))
        at = (at + 1) & ((UINT64_C(1) << bits) - 1);
    return slots + at;
}

static void fill_slots(int32_t *slots, int bits, const Word *words, int32_t count) {
    memset(slots, -1, sizeof(int32_t) << bits);
    for (int32_t n = 0; n < count; n++) *slot_of(slots, bits, words, words + n) = n;
}

void split_words(Words *out, const uint8_t *text, int64_t size) {
    Word *words = out->words;
    int32_t *slots = out->slots, *tokens = out->tokens, distinct = 0;
    int64_t count = 0;
    int bits = 4;
    fill_slots(slots, bits, words, 0);
    for (const uint8_t *at = text, *end = text + size; at < end;) {
        if (is_space(*at)) {
            if ((*at == '\n' || *at == '\r') && count && tokens[count - 1] != LINE_END)
                tokens[count++] = LINE_END;
            at++;
            continue;
        }
        Word word = {.start = at, .number = distinct};
        while (*at > ' ' || !is_space(*at)) at++;
        word.size = at - word.start, word.head = head_of(word.start, word.size);
        int32_t *slot = slot_of(slots, bits, words, &word);
        if (*slot < 0) words[*slot = distinct++] = word;
        words[tokens[count++] = *slot].count++;
        if (distinct >> (bits - 2)) fill_slots(slots, ++bits, words, distinct);
    }

    sort_words(words, (Word *)slots, distinct); /* A Word is as large as 8 slots. */
    out->offsets[0] = 0;
    for (int32_t n = 0; n < distinct; n++) {
        slots[words[n].number] = n;
        memcpy(out->bytes + out->offsets[n], words[n].start, (size_t)words[n].size);
        out->offsets[n + 1] = out->offsets[n] + words[n].size;
        out->counts[n] = words[n].count;
    }
    for (int64_t at = 0; at < count; at++)
        tokens[at] = tokens[at] < 0 ? LINE_END : slots[tokens[at]];
    out->count = count, out->distinct = distinct;
}
