/* Finds a sentence's best tags. One search serves for all: a beam in which paths that agree in the
 * tags that still matter are merged. At a width of 1 it is greedy, and at full width Viterbi's.
 * The commonest case of that, where one table scores each tag after another, has its own loop. */
#include "online/scoring.h"

INLINE int has_one_table(const Decoder *decoder, int64_t length) {
    int64_t count = decoder->history_ends[1];
    if (decoder->order > 1 || decoder->beam < decoder->labels) return 0;
    for (int64_t t = 1; t < length; t++)
        if (decoder->history_ends[t + 1] != (t + 1) * count ||
            memcmp(decoder->histories, decoder->histories + t * count,
                   (size_t)count * sizeof(History)))
            return 0;
    return 1;
}

/* Sets `now` to the best score of arriving at each tag plus `own`, and `own` to that best score. */
#define BEST_ARRIVALS(Vector, lanes, vectors, greater)                                      \
    {                                                                                       \
        Vector best[vectors];                                                               \
        for (int j = 0; j < vectors; j++) best[j] = (Vector){0} - INFINITY;                 \
        for (int32_t tag = 0; tag < labels; tag++) {                                        \
            const Vector *row = (const Vector *)(steps + tag * width + k);                  \
            for (int j = 0; j < vectors; j++) best[j] = greater(before[tag] + row[j], best[j]); \
        }                                                                                   \
        for (int j = 0; j < vectors; j++) {                                                 \
            ((Vector *)(now + k))[j] = best[j] + ((Vector *)(own + k))[j];                  \
            ((Vector *)(own + k))[j] = best[j];                                             \
        }                                                                                   \
    }

/* Runs Viterbi's algorithm, which overwrites the tokens' scores. */
INLINE int run_viterbi(int32_t *tags, const Decoder *decoder, const WeightTable *table, int64_t length) {
    int32_t width = table->width, labels = decoder->labels, chosen = -1;
    float *lattice = decoder->scores + length * width, *steps = lattice + length * width;
    for (int32_t tag = 0; tag <= labels; tag++)
        score_history(steps + tag * width, decoder, table, 0, &tag);
    for (int32_t k = 0; k < width; k++) lattice[k] = steps[labels * width + k] + decoder->scores[k];
    for (int64_t t = 1; t < length; t++) {
        float *now = lattice + t * width, *own = decoder->scores + t * width;
        const float *before = now - width;
        OVER_A_ROW(BEST_ARRIVALS, width)
    }
    float most = -INFINITY;
    for (int32_t tag = 0; tag < labels; tag++) {
        float score = lattice[(length - 1) * width + tag] + decoder->finishes[tag];
        if (score > most) most = score, chosen = tag;
    }
    for (int64_t t = length - 1; chosen >= 0; t--) {
        tags[t] = chosen;
        if (t <= 0) break;
        const float *before = lattice + (t - 1) * width, *onward = steps + chosen;
        float arrival = decoder->scores[t * width + chosen];
        for (chosen = 0; chosen < labels - 1; chosen++)
            if (before[chosen] + onward[chosen * width] == arrival) break;
    }
    return chosen >= 0;
}

/* Extends paths[count] by a token. Those that differ only in the tag that now ceases to matter
 * form a group, which keeps for each new tag its best score and path. Returns the groups' count. */
INLINE int32_t extend_paths(float *best, int32_t *from, const Decoder *decoder, const WeightTable *table,
                            int64_t t, const Path *paths, int32_t count) {
    int32_t width = table->width, groups = 0;
    int32_t *firsts = from + (int64_t)decoder->beam * width, *nexts = firsts + decoder->beam;
    int32_t *heads = nexts + decoder->beam; /* For each latest tag, they start a list of groups. */
    size_t shared = (size_t)(decoder->order - 1) * sizeof(int32_t);
    float *scores = best + (int64_t)decoder->beam * width;
    for (int32_t n = 0; n < count; n++) heads[shared ? paths[n].tags[0] : 0] = -1;
    for (int32_t n = 0; n < count; n++) {
        int32_t *head = heads + (shared ? paths[n].tags[0] : 0), group = *head;
        while (group >= 0 && shared > 4 && memcmp(paths[firsts[group]].tags, paths[n].tags, shared))
            group = nexts[group];
        int is_new = group < 0;
        if (is_new) group = groups++, firsts[group] = n, nexts[group] = *head, *head = group;
        score_history(scores, decoder, table, t, paths[n].tags);
        for (int64_t k = 0, at = (int64_t)group * width; k < width; k += 4, at += 4) {
            Floats4 score = paths[n].score + *(Floats4 *)(scores + k);
            Floats4 *kept = (Floats4 *)(best + at);
            Mask4 wins = (score > *kept) | -is_new, *origin = (Mask4 *)(from + at);
            *kept = choose4(wins, score, *kept), *origin = (wins & n) | (~wins & *origin);
        }
    }
    return groups;
}

INLINE int run_beam(int32_t *tags, const Decoder *decoder, const WeightTable *table, int64_t length) {
    int32_t width = table->width, labels = decoder->labels, beam = decoder->beam, count = 1;
    int32_t *from = decoder->links;
    float *best = decoder->scores + length * width;
    Path *paths = decoder->paths;
    paths[0] = (Path){0, 0, {labels, labels, labels, labels}};
    for (int64_t t = 0; t < length && count; t++, paths += beam) {
        int32_t groups = extend_paths(best, from, decoder, table, t, paths, count);
        int64_t left = length - 1 - t < decoder->horizon ? length - 1 - t : decoder->horizon - 1;
        const float *own = decoder->scores + t * width, *ends = decoder->finishes + left * width;
        int all_fit = (int64_t)groups * labels <= beam;
        Path *kept = paths + beam;
        float least = -INFINITY;
        count = 0;
        for (int32_t at = 0, k = 0; at < groups * width; at += 4, k = k + 4 < width ? k + 4 : 0) {
            Floats4 scores = *(Floats4 *)(best + at) + *(Floats4 *)(own + k);
            scores += *(Floats4 *)(ends + k);
            if (!any4(scores > least)) continue;
            for (int j = 0; j < 4; j++) {
                if (!(scores[j] > least)) continue;
                const int32_t *earlier = paths[from[at + j]].tags;
                int32_t place = count < beam ? count++ : beam - 1;
                for (; !all_fit && place && kept[place - 1].score < scores[j]; place--)
                    kept[place] = kept[place - 1];
                kept[place] = (Path){scores[j], from[at + j], {k + j}};
                memcpy(kept[place].tags + 1, earlier, (MAX_LAG - 1) * sizeof(int32_t));
                if (count == beam && !all_fit) least = kept[beam - 1].score;
            }
        }
    }
    int32_t chosen = 0;
    for (int32_t n = 1; n < count; n++)
        if (paths[n].score > paths[chosen].score) chosen = n;
    for (int64_t t = length - 1; count && t >= 0; t--, paths -= beam)
        tags[t] = paths[chosen].tags[0], chosen = paths[chosen].back;
    return count > 0;
}

/* Searches after `score_tokens` has run, and returns whether any tags are allowed. */
KERNEL int search_tags(int32_t *tags, const Decoder *decoder, const WeightTable *table, int64_t length) {
    return has_one_table(decoder, length) ? run_viterbi(tags, decoder, table, length)
                                          : run_beam(tags, decoder, table, length);
}
