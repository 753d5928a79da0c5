/* Finds the character n-grams of words as fastText does (Bojanowski et al., 2017), so that its
 * models can be read. */
#include "kernels.h"

/* Returns a byte of the word as it is written between < and >. */
static inline uint8_t marked(const uint8_t *word, int64_t size, int64_t at) {
    return at == 0 ? '<' : at == size + 1 ? '>' : word[at - 1];
}

static inline int continues(uint8_t byte) { return (byte & 0xC0) == 0x80; }

void hash_subwords(int32_t *hashed, int64_t *offsets, const Keys *words, int32_t shortest,
                   int32_t longest, int32_t buckets) {
    int64_t count = offsets[0] = 0;
    for (int64_t k = 0; k < words->count; offsets[++k] = count) {
        const uint8_t *word = words->bytes + words->offsets[k];
        const int64_t size = words->offsets[k + 1] - words->offsets[k], end = size + 2;
        if (size == 4 && !__builtin_memcmp(word, "</s>", 4)) continue;
        for (int64_t start = 0; start < end; start++) {
            if (continues(marked(word, size, start))) continue;
            uint32_t hash = 2166136261u; /* This is FNV-1a, but on bytes with their signs. */
            for (int64_t at = start, length = 1; at < end && length <= longest; length++) {
                do hash = (hash ^ (uint32_t)(int8_t)marked(word, size, at++)) * 16777619u;
                while (at < end && continues(marked(word, size, at)));
                if (length < shortest || (length == 1 && (start == 0 || at == end))) continue;
                if (hashed) hashed[count] = (int32_t)(hash % (uint32_t)buckets);
                count++;
            }
        }
    }
}

void add_chosen_rows(float *sums, const Rows *chosen, const float *table, int64_t width,
                     int64_t stride) {
    for (int64_t k = 0; k < chosen->count; k++, sums += width)
        for (int64_t at = chosen->offsets[k]; at < chosen->offsets[k + 1]; at++) {
            if (chosen->ids[at] < 0) continue;
            const float *row = table + chosen->ids[at] * stride;
            const float weight = chosen->values ? chosen->values[at] : 1;
            for (int64_t column = 0; column < width; column++) sums[column] += weight * row[column];
        }
}
