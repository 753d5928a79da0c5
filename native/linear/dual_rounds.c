/* Repeats passes of dual coordinate descent. Over few rows, one is too short to pay for Python. */
#include <math.h>
#include <string.h>

#include "kernels.h"

static void begin_pass(DualRounds *rounds, Dual *dual) {
    const float highest = rounds->stats.highest[0], lowest = rounds->stats.lowest[0];
    dual->shrink_above[0] = highest > 0 ? rounds->caution * highest : INFINITY;
    dual->shrink_below[0] = lowest < 0 ? rounds->caution * lowest : -INFINITY;
    dual->coupling = dual->keep = 1;
    rounds->stats = (PassStats){0};
    shuffle(rounds->order, rounds->count, rounds->seed, rounds->key, (uint64_t)rounds->round);
}

int dual_rounds(DualRounds *rounds, float *weights, const Examples *examples, Dual *dual,
                int64_t most_visits) {
    /* A call ends only between the same slices, whatever came before it. */
    for (int64_t visits = 0; visits < most_visits;) {
        if (!rounds->visited) begin_pass(rounds, dual);
        int32_t *slice = rounds->order + rounds->visited;
        int64_t size = rounds->count - rounds->visited;
        if (size > most_visits) size = most_visits;
        int64_t kept =
            rounds->kernels->dual_visit(&rounds->stats, weights, slice, size, examples, dual, 1);
        memmove(rounds->order + rounds->kept, slice, (size_t)kept * sizeof *slice);
        rounds->kept += kept, rounds->visited += size, rounds->visits += size, visits += size;
        if (rounds->visited < rounds->count) continue;

        rounds->count = rounds->kept, rounds->visited = rounds->kept = 0;
        rounds->gain += rounds->stats.gain[0];
        if (++rounds->round == rounds->most_rounds || rounds->stats.gap[0] <= rounds->wanted)
            return 1;
    }
    return 0;
}
