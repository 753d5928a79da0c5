/* Finds words in a model's hash table. A slot holds the first 8 bytes of its word. */
#include "ngram/segment.h"

/* Returns up to 8 bytes of a word, which lies in a text that stops at `end`. */
static inline uint64_t head_before(const uint8_t *start, int64_t size, const uint8_t *end) {
    if (end - start >= 8)
        return size >= 8 ? load_bits(start) : low_bits(load_bits(start), 8 * size);
    uint64_t head = 0;
    for (int64_t k = 0; k < size; k++) head |= (uint64_t)start[k] << 8 * k;
    return head;
}

typedef struct {
    const uint8_t *start;
    int64_t size;
    uint64_t head, home;
} HashedWord;

static inline HashedWord hashed_word(const NgramTables *self, const uint8_t *start, int64_t size,
                                     const uint8_t *end) {
    uint64_t head = head_before(start, size, end), hash = head;
    for (int64_t at = 8; at < size; at += 8)
        hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9u + head_before(start + at, size - at, end);
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
    return (HashedWord){start, size, head, hash >> (64 - self->slot_bits)};
}

/* Returns the slot that holds a word, or else the empty one where it belongs. */
static inline VocabularySlot *slot_of(const NgramTables *self, const HashedWord *word) {
    for (uint64_t at = word->home;; at = low_bits(at + 1, self->slot_bits)) {
        VocabularySlot *slot = self->slots + at;
        if (slot->head == word->head && slot->size == word->size) {
            if (word->size <= 8) return slot;
            const uint8_t *known = self->words.bytes + self->words.offsets[slot->word];
            if (!memcmp(known + 8, word->start + 8, (size_t)word->size - 8)) return slot;
        } else if (!slot->size) {
            return slot;
        }
    }
}

static inline int32_t number_of(const NgramTables *self, const HashedWord *word) {
    const VocabularySlot *slot = slot_of(self, word);
    return slot->size ? slot->word : -1;
}
