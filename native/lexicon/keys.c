/* Merges and searches sorted sets of byte strings, which is how a lexicon is built and read. */
#include <string.h>

#include "kernels.h"
#include "lexicon/sorting.h"
#include "lexicon/hash.h"

/* Returns a key's first 16 bytes as a number. All 16 must be readable. */
static inline __uint128_t start_of(const uint8_t *bytes, int64_t size) {
    __uint128_t start = (__uint128_t)head_of(bytes, 8) << 64 | head_of(bytes + 8, 8);
    return size >= 16 ? start : start & ~(~(__uint128_t)0 >> 8 * size);
}

static inline int compare(const Keys *a, int64_t i, const Keys *b, int64_t j) {
    int64_t a_size = a->offsets[i + 1] - a->offsets[i], b_size = b->offsets[j + 1] - b->offsets[j];
    int64_t room = a->offsets[a->count] - a->offsets[i];
    if (room > b->offsets[b->count] - b->offsets[j]) room = b->offsets[b->count] - b->offsets[j];
    for (int64_t at = 0; at + 16 <= room && at <= a_size && at <= b_size; at += 16) {
        __uint128_t left = start_of(a->bytes + a->offsets[i] + at, a_size - at);
        __uint128_t right = start_of(b->bytes + b->offsets[j] + at, b_size - at);
        if (left != right) return (left > right) - (left < right);
        if (a_size == b_size && a_size <= at + 16) return 0;
    }
    size_t shared = (size_t)(a_size < b_size ? a_size : b_size);
    int order = shared ? memcmp(a->bytes + a->offsets[i], b->bytes + b->offsets[j], shared) : 0;
    return order ? order : (a_size > b_size) - (a_size < b_size);
}

int64_t merge_keys(int64_t *offsets, uint8_t *bytes, int64_t *counts, const Keys *a,
                   const int64_t *a_counts, const Keys *b, const int64_t *b_counts) {
    int64_t i = 0, j = 0, n = 0;
    offsets[0] = 0;
    for (; i < a->count || j < b->count; n++) {
        int order = i == a->count ? 1 : j == b->count ? -1 : compare(a, i, b, j);
        const Keys *from = order <= 0 ? a : b;
        const int64_t *start = from->offsets + (order <= 0 ? i : j);
        int64_t size = start[1] - start[0];
        if (size) memcpy(bytes + offsets[n], from->bytes + start[0], (size_t)size);
        offsets[n + 1] = offsets[n] + size;
        counts[n] = 0;
        if (order <= 0) counts[n] += a_counts[i++];
        if (order >= 0) counts[n] += b_counts[j++];
    }
    return n;
}

void find_keys(int64_t *places, const Keys *sorted, const Keys *wanted) {
    int64_t low = 0;
    for (int64_t j = 0; j < wanted->count; j++) {
        /* Wanted keys mostly ascend, so gallop on from the last answer. */
        int64_t high = sorted->count;
        if (j > 0 && compare(wanted, j - 1, wanted, j) <= 0) {
            int64_t stride = sorted->count / wanted->count + 1;
            for (; low + stride < high && compare(sorted, low + stride, wanted, j) < 0; stride *= 2)
                low += stride;
            if (low + stride < high) high = low + stride;
        } else {
            low = 0;
        }
        while (low < high) {
            int64_t middle = low + (high - low) / 2;
            if (compare(sorted, middle, wanted, j) < 0) low = middle + 1;
            else high = middle;
        }
        places[j] = low < sorted->count && !compare(sorted, low, wanted, j) ? low : -1 - low;
    }
}

void match_keys(int32_t *ids, const Keys *sorted, const Keys *wanted) {
    int64_t i = 0, j = 0;
    while (i < sorted->count && j < wanted->count) {
        int order = compare(sorted, i, wanted, j);
        ids[j] = order ? -1 : (int32_t)i;
        i += order <= 0, j += order >= 0;
    }
    while (j < wanted->count) ids[j++] = -1;
}

void take_keys(uint8_t *bytes, const int64_t *offsets, const Keys *keys, const int64_t *chosen,
               int64_t count) {
    for (int64_t n = 0; n < count; n++) {
        size_t size = (size_t)(offsets[n + 1] - offsets[n]);
        if (size) memcpy(bytes + offsets[n], keys->bytes + keys->offsets[chosen[n]], size);
    }
}

void hash_keys(uint64_t *hashes, const Keys *keys) {
    for (int64_t n = 0; n < keys->count; n++)
        hashes[n] =
            hash_bytes(keys->bytes + keys->offsets[n], keys->offsets[n + 1] - keys->offsets[n]);
}
