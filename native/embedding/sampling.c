/* What word2vec leaves to chance: which words are kept, how far each looks, and the noise. */
#include "kernels.h"
#include "random.h"

int64_t draw_windows(int32_t *words, int32_t *before, int32_t *after, const int32_t *tokens,
                     int64_t count, const float *chances, int32_t window, uint64_t seed,
                     uint64_t step) {
    Stream stream = stream_keyed(seed, 0, step);
    int64_t kept = 0;
    for (int64_t at = 0; at < count; at++) {
        const int64_t first = kept;
        for (; at < count && tokens[at] >= 0; at++) {
            words[kept] = tokens[at];
            kept += stream_unit(&stream) < chances[tokens[at]];
        }
        if (kept == first + 1) kept = first; /* it has no neighbour */
        for (int64_t i = first; i < kept; i++) {
            int64_t reach = 1 + (int64_t)stream_below(&stream, (uint64_t)window);
            before[i] = (int32_t)(reach < i - first ? reach : i - first);
            after[i] = (int32_t)(reach < kept - 1 - i ? reach : kept - 1 - i);
        }
    }
    return kept;
}

/* Vose's method (1991), with the small shares stacked from the front of `pending` and the large
 * from its back. */
void build_alias(Alias *table, double *shares, int32_t *pending, int32_t count) {
    int32_t small = 0, large = count;
    for (int32_t i = 0; i < count; i++) {
        pending[shares[i] < 1 ? small++ : --large] = i;
        table[i] = (Alias){0, i};
    }
    while (small > 0 && large < count) {
        int32_t lean = pending[--small], rich = pending[large];
        table[lean] = (Alias){(uint32_t)(shares[lean] * 4294967296.0), rich};
        shares[rich] -= 1 - shares[lean];
        if (shares[rich] < 1) pending[small++] = pending[large++];
    }
}

void draw_noise(int32_t *noise, int64_t count, const Alias *table, int32_t words, uint64_t seed,
                uint64_t step) {
    Stream stream = stream_keyed(seed, 1, step);
    for (int64_t first = 0; first < count; first += 64) { /* so that the misses overlap */
        const int size = count - first < 64 ? (int)(count - first) : 64;
        uint32_t slots[64], coins[64];
        for (int n = 0; n < size; n++) {
            __uint128_t scaled = (__uint128_t)stream_next(&stream) * (uint64_t)words;
            slots[n] = (uint32_t)(scaled >> 64), coins[n] = (uint32_t)(scaled >> 32);
            __builtin_prefetch(table + slots[n]);
        }
        for (int n = 0; n < size; n++) { /* a branch here would be a toss-up */
            const int32_t is_own = -(coins[n] < table[slots[n]].own);
            noise[first + n] = ((int32_t)slots[n] & is_own) | (table[slots[n]].other & ~is_own);
        }
    }
}
