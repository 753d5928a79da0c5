#include "kernels.h"
#include "random.h"

void shuffle(int32_t *order, int64_t count, uint64_t seed, uint64_t shard, uint64_t step) {
    Stream stream = stream_keyed(seed, shard, step);
    for (int64_t last = count - 1; last > 0; last--) {
        uint64_t drawn = stream_below(&stream, (uint64_t)last + 1);
        int32_t row = order[drawn];
        order[drawn] = order[last];
        order[last] = row;
    }
}
