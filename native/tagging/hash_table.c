/* A hash table from the hashes of features to their ids. */
#include "kernels.h"

enum { AHEAD = 64 };

void fill_buckets(Bucket *buckets, int32_t bits, const uint64_t *hashes, const int32_t *ids,
                  int64_t count) {
    uint64_t last = (UINT64_C(1) << bits) - 1;
    for (uint64_t at = 0; at <= last; at++) buckets[at] = (Bucket){0, -1};
    for (int64_t n = 0; n < count; n++) {
        if (n + AHEAD < count) __builtin_prefetch(buckets + (hashes[n + AHEAD] & last));
        uint64_t at = hashes[n] & last;
        while (buckets[at].id >= 0) at = (at + 1) & last;
        buckets[at] = (Bucket){hashes[n], ids[n]};
    }
}

void find_hashes(int32_t *ids, int64_t *offsets, float *amounts, int64_t rows,
                 const uint64_t *hashes, const Bucket *buckets, int32_t bits) {
    uint64_t last = (UINT64_C(1) << bits) - 1;
    int64_t count = offsets[rows], n = 0, kept = 0;
    for (int64_t at = 0; at < AHEAD && at < count; at++)
        __builtin_prefetch(buckets + (hashes[at] & last));
    for (int64_t row = 1; row <= rows; row++) {
        for (; n < offsets[row]; n++) {
            if (n + AHEAD < count) __builtin_prefetch(buckets + (hashes[n + AHEAD] & last));
            uint64_t at = hashes[n] & last;
            /* The first step has no branch, as whether it is needed cannot be predicted. */
            at = (at + ((buckets[at].id >= 0) & (buckets[at].hash != hashes[n]))) & last;
            while ((buckets[at].id >= 0) & (buckets[at].hash != hashes[n])) at = (at + 1) & last;
            if (amounts) amounts[kept] = amounts[n];
            ids[kept] = buckets[at].id;
            kept += buckets[at].id >= 0;
        }
        offsets[row] = kept;
    }
}

int64_t number_hashes(int32_t *ids, int64_t *firsts, uint64_t *distinct, int32_t *slots,
                      int32_t bits, const uint64_t *hashes, int64_t count) {
    uint64_t last = (UINT64_C(1) << bits) - 1;
    int32_t found = 0;
    for (int64_t n = 0; n < count; n++) {
        if (n + AHEAD < count) __builtin_prefetch(slots + (hashes[n + AHEAD] & last));
        uint64_t at = hashes[n] & last;
        while (slots[at] && distinct[slots[at] - 1] != hashes[n]) at = (at + 1) & last;
        if (!slots[at]) firsts[found] = n, distinct[found] = hashes[n], slots[at] = ++found;
        ids[n] = slots[at] - 1;
    }
    return found;
}
