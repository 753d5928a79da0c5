/* Finds listed phrases in sentences. A phrase is known by a hash of its words' hashes. */
#include <string.h>

#include "kernels.h"
#include "lexicon/hash.h"

enum { BEGINNING = INT32_MAX }; /* A bucket with this id says that a longer phrase starts so. */

/* Adds the word at `at` to the hash of a phrase, and moves `at` on to the next word. */
static inline uint64_t with_word(uint64_t hash, const uint8_t **at, const uint8_t *end) {
    const uint8_t *start = *at;
    while (*at < end && **at != ' ') ++*at;
    hash = hash_combine(hash, hash_bytes(start, *at - start));
    while (*at < end && **at == ' ') ++*at;
    return hash;
}

static void enter(const PhraseTable *table, uint64_t hash, int32_t id) {
    uint64_t last = (UINT64_C(1) << table->bits) - 1, at = hash & last;
    for (; table->buckets[at].id >= 0; at = (at + 1) & last)
        if (table->buckets[at].hash == hash && table->buckets[at].id == id) return;
    table->buckets[at] = (Bucket){hash, id};
}

void index_phrases(const PhraseTable *table, const Keys *phrases, const int32_t *lists) {
    fill_buckets(table->buckets, table->bits, NULL, NULL, 0);
    for (int64_t n = 0; n < phrases->count; n++) {
        const uint8_t *at = phrases->bytes + phrases->offsets[n];
        const uint8_t *end = phrases->bytes + phrases->offsets[n + 1];
        for (uint64_t hash = 0; at < end;) {
            hash = with_word(hash, &at, end);
            enter(table, hash, at < end ? BEGINNING : lists[n]);
        }
    }
}

static void mark_sentence(uint8_t *roles, const PhraseTable *table, const char *text,
                          const int64_t *edges, int64_t length) {
    const uint64_t mask = (UINT64_C(1) << table->bits) - 1;
    for (int64_t first = 0; first < length; first++) {
        uint64_t hash = 0;
        for (int64_t last = first, goes_on = 1; last < length && goes_on; last++) {
            const uint8_t *at = (const uint8_t *)text + edges[last],
                          *end = (const uint8_t *)text + edges[last + 1] - 1;
            while (at < end && *at == ' ') at++;
            if (at == end) break;
            while (at < end) hash = with_word(hash, &at, end);
            goes_on = 0;
            for (uint64_t slot = hash & mask; table->buckets[slot].id >= 0;
                 slot = (slot + 1) & mask) {
                if (table->buckets[slot].hash != hash) continue;
                int32_t list = table->buckets[slot].id;
                goes_on |= list == BEGINNING;
                for (int64_t t = first; list != BEGINNING && t <= last; t++)
                    roles[t * table->lists + list] |= first == last ? 1
                                                      : t == first  ? 2
                                                      : t < last    ? 4
                                                                    : 8;
            }
        }
    }
}

void mark_phrases(uint8_t *roles, const PhraseTable *table, const char *text, const int64_t *edges,
                  const int64_t *starts, int64_t sentences) {
    memset(roles, 0, (size_t)(starts[sentences] * table->lists));
    for (int64_t s = 0; s < sentences; s++)
        mark_sentence(roles + starts[s] * table->lists, table, text, edges + starts[s],
                      starts[s + 1] - starts[s]);
}
