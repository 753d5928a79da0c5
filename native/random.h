/* Random streams named by keys, so that no result depends on which rank drew first.
 * The generator is SplitMix64 (Steele, Lea and Flood, 2014). */
#ifndef CHARES_RANDOM_H
#define CHARES_RANDOM_H
#include <stdint.h>

typedef struct {
    uint64_t state;
} Stream;

static inline uint64_t stream_next(Stream *stream) {
    uint64_t bits = stream->state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

/* A hash of a hash and one more word. */
static inline uint64_t mixed(uint64_t hash, uint64_t word) {
    Stream stream = {hash ^ word};
    return stream_next(&stream);
}

static inline Stream stream_keyed(uint64_t seed, uint64_t shard, uint64_t step) {
    Stream stream = {seed};
    stream.state = stream_next(&stream) ^ shard;
    stream.state = stream_next(&stream) ^ step;
    stream.state = stream_next(&stream);
    return stream;
}

/* A number in [0, limit), biased by at most limit / 2^64. */
static inline uint64_t stream_below(Stream *stream, uint64_t limit) {
    return (uint64_t)(((__uint128_t)stream_next(stream) * limit) >> 64);
}

/* A number in [0, 1). */
static inline double stream_unit(Stream *stream) {
    return (double)(int64_t)(stream_next(stream) >> 11) * 0x1p-53;
}

#endif
