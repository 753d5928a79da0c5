/* Packs smoothed n-grams into segments, and quantises their values. */
#include "ngram/segment.h"

void group_entries(NgramEntry *grouped, int64_t *starts, const NgramEntry *entries, int64_t count,
                   const uint8_t *segment_of, int32_t segments) {
    int64_t next[256] = {0};
    for (int64_t k = 0; k < count; k++) next[segment_of[entries[k].word]]++;
    starts[0] = 0;
    for (int32_t s = 0; s < segments; s++) starts[s + 1] = starts[s] + next[s], next[s] = starts[s];
    for (int64_t k = 0; k < count; k++) grouped[next[segment_of[entries[k].word]]++] = entries[k];
}

void count_entries(int64_t *counts, const NgramEntry *entries, int64_t count, int32_t first_word) {
    for (int64_t k = 0; k < count; k++) counts[entries[k].word - first_word]++;
}

void place_entries(const NgramSegment *out, int64_t *next, const NgramEntry *entries, int64_t count,
                   int64_t first_context) {
    const NgramSegment self = *out;
    for (const NgramEntry *entry = entries; entry < entries + count; entry++) {
        uint64_t key = key_of(&self, entry->word, first_context + entry->context);
        int64_t place = next[entry->word - self.first_word]++, bit = place * self.shift;
        /* Whole, aligned words let the processor forward each store to the next load. */
        uint64_t *words = (uint64_t *)self.remainders + (bit >> 6), low = low_bits(key, self.shift);
        words[0] |= little_endian(low << (bit & 63));
        words[1] |= little_endian(low >> 1 >> (63 - (bit & 63)));
        self.buckets[(key >> self.shift) + 1]++;
        ((float *)self.logs)[place] = entry->log;
    }
}

void quantise_values(uint8_t *codes, const float *values, int64_t count, const float *edges) {
    enum { GROUP = 8 }; /* The searches of a group overlap. */
    for (int64_t start = 0; start < count; start += GROUP) {
        int32_t found[GROUP] = {0}, size = count - start < GROUP ? count - start : GROUP;
        for (int32_t step = NGRAM_CODES / 2; step; step /= 2)
            for (int32_t k = 0; k < size; k++)
                found[k] += step & -!(values[start + k] <= edges[found[k] + step - 1]);
        for (int32_t k = 0; k < size; k++) codes[start + k] = (uint8_t)found[k];
    }
}
