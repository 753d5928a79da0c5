/* These kernels wait on memory, and so are compiled only once. */
#include "kernels.h"
#include "tree/slots.h"

int32_t compact_rows(int32_t *ids, float *values, int32_t *features, int32_t *numbers,
                     UnitRow *rows, int64_t count) {
    int32_t found = 0;
    for (int64_t n = 0; n < count; n++) {
        const UnitRow row = rows[n], later = rows[n + 4 < count ? n + 4 : n];
        for (int32_t at = 0; at < later.size; at += 16) {
            __builtin_prefetch(later.ids + at);
            if (later.values) __builtin_prefetch(later.values + at);
        }
        for (int32_t at = 0; at < row.size; at++) {
            int32_t id = row.ids[at], number = numbers[id], is_new = number < 0;
            features[found] = id;
            ids[at] = numbers[id] = is_new ? found : number;
            found += is_new;
        }
        rows[n].ids = ids, ids += row.size;
        if (!row.values) continue;
        rows[n].values = memcpy(values, row.values, (size_t)row.size * sizeof *values);
        values += row.size;
    }
    for (int32_t at = 0; at < found; at++) numbers[features[at]] = -1;
    return found;
}

void assign_balanced(int32_t *assignment, const float *similarities, const int64_t *order,
                     int64_t count, int32_t clusters, int64_t capacity) {
    int64_t sizes[TREE_WIDTH] = {0};
    for (int64_t n = 0; n < count; n++) {
        const float *own = similarities + order[n] * TREE_WIDTH;
        int32_t best = -1;
        for (int32_t k = 0; k < clusters; k++)
            if (sizes[k] < capacity && (best < 0 || own[k] > own[best])) best = k;
        assignment[order[n]] = best;
        sizes[best]++;
    }
}

void pack_node(FeatureSlot *slots, float *packed, int32_t *sizes, int32_t slot_count,
               const int32_t *features, int32_t rows, const int32_t *row_numbers,
               const float *weights, int64_t count, int32_t children) {
    for (int32_t at = 0; at <= slot_count; at++) slots[at] = (FeatureSlot){-1, 0};
    for (int32_t row = 0; row < rows; row++) {
        if (!sizes[row]) continue;
        int32_t at = first_slot(features[row], slot_count);
        while (slots[at].feature >= 0) at = at + 1 < slot_count ? at + 1 : 0;
        slots[at] = (FeatureSlot){features[row], row};
    }
    /* Each row's size gives way to where its next weight goes, or if it is full to -1 - its start. */
    for (int32_t at = 0, start = 0; at <= slot_count; at++) {
        int32_t row = slots[at].start;
        slots[at].start = start;
        if (slots[at].feature < 0) continue;
        start += sizes[row];
        sizes[row] = sizes[row] == children ? -1 - slots[at].start : slots[at].start;
    }
    for (int64_t n = 0; n < count; n++) {
        int32_t *next = sizes + row_numbers[n];
        packed[*next < 0 ? -1 - *next + child_of(weights[n]) : (*next)++] = weights[n];
    }
}
