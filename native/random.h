/* Random streams named by keys, so that no result depends on which rank drew first.
 * The generator is SplitMix64 (Steele, Lea and Flood, 2014). */
#ifndef CHARES_RANDOM_H
#define CHARES_RANDOM_H
#include <stdint.h>

typedef struct {
    uint64_t state;
} Rng;

static inline uint64_t rng_next(Rng *rng) {
    uint64_t bits = rng->state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

/* Combines a hash with one more word. */
static inline uint64_t hash_combine(uint64_t hash, uint64_t word) {
    Rng rng = {hash ^ word};
    return rng_next(&rng);
}

static inline Rng rng_keyed(uint64_t seed, uint64_t shard, uint64_t step) {
    Rng rng = {seed};
    rng.state = rng_next(&rng) ^ shard;
    rng.state = rng_next(&rng) ^ step;
    rng.state = rng_next(&rng);
    return rng;
}

/* Draws a number in [0, limit), with a bias of at most limit / 2^64. */
static inline uint64_t rng_below(Rng *rng, uint64_t limit) {
    return (uint64_t)(((__uint128_t)rng_next(rng) * limit) >> 64);
}

/* Draws a number in [0, 1). */
static inline double rng_uniform(Rng *rng) {
    return (double)(int64_t)(rng_next(rng) >> 11) * 0x1p-53;
}

#endif
