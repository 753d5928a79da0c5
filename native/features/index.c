/* Fills and searches a hash table of a lexicon's keys. */
#include "features/terms.h"

enum { BATCH = 64 };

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

/* Hashes the next few keys, starts to fetch their slots, and returns how many they were. */
static int64_t hash_batch(uint64_t *hashes, const KeyTable *table, const Keys *keys, int64_t first,
                          int64_t stop, int32_t skipped, int32_t output) {
    int64_t count = stop - first < BATCH ? stop - first : BATCH;
    for (int64_t n = 0; n < count; n++) {
        hashes[n] = hash_key(keys, first + n, skipped, output);
        __builtin_prefetch(home_slot(table, hashes[n]));
    }
    return count;
}

void index_keys(KeyTable *table, const Keys *keys, int64_t first, int64_t stop, int32_t skipped,
                int32_t output) {
    for (uint64_t hashes[BATCH]; first < stop; first += BATCH) {
        int64_t count = hash_batch(hashes, table, keys, first, stop, skipped, output);
        for (int64_t n = 0; n < count; n++)
            *find_slot(table, hashes[n]) = slot_for(hashes[n], first + n);
    }
}

void look_up_keys(int32_t *ids, const KeyTable *table, const Keys *wanted) {
    uint64_t hashes[BATCH];
    for (int64_t first = 0; first < wanted->count; first += BATCH) {
        int64_t count = hash_batch(hashes, table, wanted, first, wanted->count, 0, 0);
        for (int64_t n = 0; n < count; n++)
            ids[first + n] = find_slot(table, hashes[n])->number - 1;
    }
}
