/* Beam search. A label's probability in one tree is the product of those along its path, and in the
 * forest it is the mean over the trees.
 *
 * Scaled to length 1, a few features would count for as much as a whole example. So a row that is
 * shorter than usual has its expected number of labels drawn down towards the usual, which keeps
 * their order. One that is shorter than nearly all also has its scores drawn towards those of the
 * labels' frequencies, which are all that an empty row gets. */
#include <math.h>
#include <stdlib.h>

#define LEAST_CHANCE 1e-8f
#define MOST_OVERREAD 32 /* This is two of the widest vectors. */
#define TEMPERING_ROUNDS 4

typedef struct {
    float chance;
    int32_t id;
} Candidate;

/* Holds the likeliest candidates so far, as a heap whose first is the worst of them. */
typedef struct {
    Candidate *at;
    int32_t size, capacity;
} Likeliest;

/* Adds up the labels' probabilities over the trees. It is a hash table with a list of its entries. */
typedef struct {
    int32_t *places; /* [mask + 1]; each is a place in `found` plus 1, or 0 */
    Candidate *found;
    int64_t mask, size, capacity;
} LabelSums;

INLINE int is_worse(Candidate a, Candidate b) {
    return a.chance < b.chance || (a.chance == b.chance && a.id > b.id);
}

INLINE void sift_down(Likeliest *heap, Candidate item) {
    int32_t at = 0;
    for (int32_t child; (child = 2 * at + 1) < heap->size; at = child) {
        child += child + 1 < heap->size && is_worse(heap->at[child + 1], heap->at[child]);
        if (!is_worse(heap->at[child], item)) break;
        heap->at[at] = heap->at[child];
    }
    heap->at[at] = item;
}

INLINE void offer(Likeliest *heap, Candidate item) {
    if (heap->size == heap->capacity) {
        if (is_worse(heap->at[0], item)) sift_down(heap, item);
        return;
    }
    int32_t at = heap->size++;
    for (; at && is_worse(item, heap->at[(at - 1) / 2]); at = (at - 1) / 2)
        heap->at[at] = heap->at[(at - 1) / 2];
    heap->at[at] = item;
}

INLINE int32_t *place_of(LabelSums *sums, int32_t label) {
    int64_t at = label & sums->mask;
    while (sums->places[at] && sums->found[sums->places[at] - 1].id != label)
        at = (at + 4099) & sums->mask; /* Neighbouring labels are often found together. */
    return sums->places + at;
}

INLINE void add_to_label(LabelSums *sums, int32_t label, float chance) {
    int32_t *place = place_of(sums, label);
    if (*place) {
        sums->found[*place - 1].chance += chance;
    } else if (sums->size < sums->capacity) {
        sums->found[sums->size] = (Candidate){chance, label};
        *place = (int32_t)++sums->size;
    }
}

/* Writes the probability of each of a node's children, given the node, to chances[MOST_CHILDREN]. */
INLINE void expand_node(float *chances, const Forest *forest, int32_t node, UnitRow row) {
    const int64_t first = forest->child_offsets[node], *offsets = forest->slot_offsets + node;
    const int32_t children = (int32_t)(forest->child_offsets[node + 1] - first);
    const int32_t slot_count = (int32_t)(offsets[1] - offsets[0] - 1);
    const FeatureSlot *slots = forest->slots + offsets[0];
    const float *weights = forest->weights + forest->weight_offsets[node];
    const int64_t room = forest->weight_offsets[forest->nodes] - forest->weight_offsets[node];
    memset(chances, 0, MOST_CHILDREN * sizeof *chances);
    memcpy(chances, forest->intercepts + first, (size_t)children * sizeof *chances);

    enum { BATCH = 32 }; /* Each loop prefetches for the next, so that the cache misses overlap. */
    for (int32_t from = 0; from < row.size; from += BATCH) {
        const int32_t size = row.size - from < BATCH ? row.size - from : BATCH, *ids = row.ids + from;
        int32_t places[BATCH], found = 0;
        float values[BATCH];
        for (int32_t n = 0; n < size; n++)
            __builtin_prefetch(slots + (places[n] = first_slot(ids[n], slot_count)));
        for (int32_t n = 0; n < size; n++) {
            int32_t at = places[n];
            while (slots[at].feature != ids[n] && slots[at].feature >= 0)
                at = at + 1 < slot_count ? at + 1 : 0;
            __builtin_prefetch(weights + slots[at].start);
            places[found] = at;
            values[found] = row.values ? row.scale * row.values[from + n] : row.scale;
            found += slots[at].feature >= 0;
        }
        const float *full[BATCH];
        int32_t full_count = 0;
        for (int32_t n = 0; n < found; n++) {
            const int32_t start = slots[places[n]].start, count = slots[places[n] + 1].start - start;
            const float *restrict own = weights + start, value = values[n];
            if (count != children)
                for (int32_t k = 0; k < count; k++) chances[child_of(own[k])] += value * own[k];
            else if ((int64_t)start + count + MOST_OVERREAD > room)
                for (int32_t k = 0; k < count; k++) chances[k] += value * own[k];
            else full[full_count] = own, values[full_count++] = value;
        }
        /* Full rows are added in registers. What is read past a row's end lands past the children. */
        for (int32_t k = 0; full_count && k < children; k += 2 * LANES) {
            Widest low = VECTOR(chances + k), high = VECTOR(chances + k + LANES);
            for (int32_t n = 0; n < full_count; n++) {
                low += values[n] * VECTOR(full[n] + k);
                high += values[n] * VECTOR(full[n] + k + LANES);
            }
            VECTOR(chances + k) = low, VECTOR(chances + k + LANES) = high;
        }
    }

    if (row.size < forest->profile.short_size) {
        const float *base = forest->base_scores + first;
        const float trust = row.size / forest->profile.short_size;
        for (int32_t k = 0; k < children; k++) chances[k] = base[k] + trust * (chances[k] - base[k]);
    }
    const float *link = forest->links + 4 * (int64_t)node;
    for (int32_t k = 0; k < children; k += LANES) {
        Widest distance = VECTOR(chances + k) - link[0], zero = {0};
        Widest odds = link[1] + distance * choose(distance < 0, zero + link[2], zero + link[3]);
        Widest rarer = exp_negative(-absolute(odds));
        VECTOR(chances + k) = choose(odds < 0, rarer, zero + 1) / (1 + rarer);
    }
}

INLINE void search_tree(LabelSums *sums, const Forest *forest, int32_t root, UnitRow row,
                        Likeliest level, Likeliest next) {
    float chances[MOST_CHILDREN];
    offer(&level, (Candidate){1.0f / (float)forest->trees, root});
    while (level.size) {
        for (int32_t n = 0; n < level.size; n++) {
            const Candidate node = level.at[n];
            const int64_t *offsets = forest->child_offsets + node.id;
            expand_node(chances, forest, node.id, row);
            for (int32_t k = 0; k < offsets[1] - offsets[0]; k++) {
                int32_t child = forest->children[offsets[0] + k];
                if (child >= 0) offer(&next, (Candidate){node.chance * chances[k], child});
                else add_to_label(sums, -1 - child, node.chance * chances[k]);
            }
        }
        Likeliest spare = {level.at, 0, level.capacity};
        level = next, next = spare;
    }
}

/* Returns the sum of the labels' probabilities, once their odds are multiplied by `factor`. */
INLINE float expected_labels(const LabelSums *sums, float factor) {
    typedef int32_t Cells __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
    Mask is_chance; /* A vector of candidates has their ids in its odd lanes. */
    for (int k = 0; k < LANES; k++) is_chance[k] = k % 2 - 1;
    Widest parts = {0};
    int64_t n = 0;
    for (; n + LANES / 2 <= sums->size; n += LANES / 2) {
        const Widest chances = (Widest)(*(const Cells *)(sums->found + n) & is_chance);
        parts += chances / (absolute(1 - chances) + factor * chances);
    }
    float sum = sum_lanes(parts);
    for (; n < sums->size; n++) {
        const float chance = sums->found[n].chance;
        sum += chance / (fabsf(1 - chance) + factor * chance);
    }
    return factor * sum;
}

/* Returns the factor on a row's odds. Each round comes nearer to the wanted sum from above, and
 * slowly if the labels are nearly certain, so that those keep most of their probability. */
INLINE float tempering(const LabelSums *sums, RowProfile profile, int32_t size) {
    if (size >= profile.usual_size) return 1;
    const float expected = expected_labels(sums, 1);
    if (expected <= profile.usual_labels) return 1;
    float factor = powf(profile.usual_labels / expected, 1 - size / profile.usual_size);
    const float wanted = factor * expected;
    for (int round = 1; round < TEMPERING_ROUNDS; round++)
        factor *= wanted / expected_labels(sums, factor);
    return factor;
}

/* Returns the most labels that a search can reach. A tree's leaves lie at one or two depths. */
INLINE int64_t most_reached(const Forest *forest, int32_t beam, int32_t best) {
    int64_t most = (int64_t)forest->trees * 2 * beam * MOST_CHILDREN + best;
    return most < forest->labels ? most : forest->labels;
}

KERNEL int search_forest(int32_t *labels, float *log_odds, const Forest *forest, const Rows *rows,
                         int32_t beam, int32_t best) {
    LabelSums sums = {.mask = 1, .capacity = most_reached(forest, beam, best)};
    while (sums.mask < sums.capacity) sums.mask = 2 * sums.mask + 1;
    sums.places = calloc((size_t)sums.mask + 1, sizeof *sums.places);
    sums.found = malloc((size_t)(sums.capacity + 2 * beam + best) * sizeof *sums.found);
    for (int64_t r = 0; sums.places && sums.found && r < rows->count; r++) {
        const int64_t start = rows->offsets[r];
        UnitRow row = {rows->ids + start, rows->values ? rows->values + start : 0,
                       (int32_t)(rows->offsets[r + 1] - start), 0};
        double squares = row.values ? 0 : row.size;
        for (int32_t at = 0; row.values && at < row.size; at++)
            squares += (double)row.values[at] * row.values[at];
        row.scale = squares > 1e-60 ? (float)(1 / sqrt(squares)) : 0;
        if (!row.scale) row.size = 0;

        Candidate *room = sums.found + sums.capacity;
        Likeliest level = {room, 0, beam}, next = {room + beam, 0, beam};
        for (int32_t root = 0; root < forest->trees; root++)
            search_tree(&sums, forest, root, row, level, next);
        for (int32_t label = 0; sums.size < best; label++) add_to_label(&sums, label, 0);

        const float factor = tempering(&sums, forest->profile, row.size);
        Likeliest chosen = {room + 2 * beam, 0, best};
        for (int64_t n = 0; n < sums.size; n++) offer(&chosen, sums.found[n]);
        while (chosen.size--) {
            float chance = fminf(fmaxf(chosen.at[0].chance, LEAST_CHANCE), 1 - 1e-7f);
            labels[r * best + chosen.size] = chosen.at[0].id;
            log_odds[r * best + chosen.size] = logf(factor * chance / (1 - chance));
            sift_down(&chosen, chosen.at[chosen.size]);
        }
        /* The last to enter goes first, so that the others can still be found. */
        while (r + 1 < rows->count && sums.size) *place_of(&sums, sums.found[--sums.size].id) = 0;
    }
    int had_memory = sums.places && sums.found;
    free(sums.places), free(sums.found);
    return had_memory;
}
