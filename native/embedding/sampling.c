/* Draws what word2vec leaves to chance: the words that are kept, their windows, and the
 * negatives. */
#include "kernels.h"
#include "random.h"

int64_t draw_windows(int32_t *words, int32_t *before, int32_t *after, const int32_t *tokens,
                     int64_t count, const float *chances, int32_t window, uint64_t seed,
                     uint64_t step) {
    Rng rng = rng_keyed(seed, 0, step);
    int64_t kept = 0;
    for (int64_t at = 0; at < count; at++) {
        const int64_t first = kept;
        for (; at < count && tokens[at] >= 0; at++) {
            words[kept] = tokens[at];
            kept += rng_uniform(&rng) < chances[tokens[at]];
        }
        if (kept == first + 1) kept = first; /* A lone word has no neighbour. */
        for (int64_t i = first; i < kept; i++) {
            int64_t reach = 1 + (int64_t)rng_below(&rng, (uint64_t)window);
            before[i] = (int32_t)(reach < i - first ? reach : i - first);
            after[i] = (int32_t)(reach < kept - 1 - i ? reach : kept - 1 - i);
        }
    }
    return kept;
}

/* Uses Vose's method (1991), with the small shares stacked from the front of `pending` and the
 * large from its back. */
void build_alias(Alias *table, double *shares, int32_t *pending, int32_t count) {
    int32_t small = 0, large = count;
    for (int32_t i = 0; i < count; i++) {
        pending[shares[i] < 1 ? small++ : --large] = i;
        table[i] = (Alias){0, i};
    }
    while (small > 0 && large < count) {
        int32_t light = pending[--small], heavy = pending[large];
        table[light] = (Alias){(uint32_t)(shares[light] * 4294967296.0), heavy};
        shares[heavy] -= 1 - shares[light];
        if (shares[heavy] < 1) pending[small++] = pending[large++];
    }
}

void draw_noise(int32_t *noise, int64_t count, const Alias *table, int32_t words, uint64_t seed,
                uint64_t step) {
    Rng rng = rng_keyed(seed, 1, step);
    for (int64_t first = 0; first < count; first += 64) { /* In groups, the cache misses overlap. */
        const int size = count - first < 64 ? (int)(count - first) : 64;
        uint32_t slots[64], uniforms[64];
        for (int n = 0; n < size; n++) {
            __uint128_t scaled = (__uint128_t)rng_next(&rng) * (uint64_t)words;
            slots[n] = (uint32_t)(scaled >> 64), uniforms[n] = (uint32_t)(scaled >> 32);
            __builtin_prefetch(table + slots[n]);
        }
        for (int n = 0; n < size; n++) { /* A branch here could not be predicted. */
            const int32_t is_own = -(uniforms[n] < table[slots[n]].own);
            noise[first + n] = ((int32_t)slots[n] & is_own) | (table[slots[n]].other & ~is_own);
        }
    }
}
