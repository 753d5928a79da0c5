/* Trains skip-gram on a GPU with shared negatives (PAR-Word2Vec; Moon et al., 2019). The loss is
 * that of embedding/passes.h.
 *
 * A block works through a chunk of the text, a batch of words at a time. It brings the batch's
 * inputs, their neighbours' outputs and the shared negatives into shared memory. Three products on
 * the tensor cores then give every score, every output's move and every input's, all from the rows
 * as they were. The moves are added to the table atomically.
 *
 * Many blocks step a common word's row from the same place, and the sum would overshoot. So a row
 * takes at most 1 / (rate x its crowding) of each move.
 *
 * The host defines BATCH, WINDOW, SHARED (negatives), STRIDE (of a row), SLICE (the columns that
 * shared memory holds at a time; both are multiples of 16), THREADS and TILE_BYTES. */

typedef unsigned long long Bits;

constexpr int WARP = 32, WARPS = THREADS / WARP;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr int CONTEXTS = BATCH + 2 * WINDOW;
constexpr int INPUTS = (BATCH + 7) / 8 * 8, OUTPUTS = (CONTEXTS + SHARED + 15) / 16 * 16;
constexpr int ROWS = INPUTS + OUTPUTS;
/* The 4 spare floats in a row spread a tile over the memory banks. */
constexpr int PITCH = SLICE + 4, CELL_PITCH = INPUTS + 4;
constexpr int LAST_SLICE = (STRIDE - 1) / SLICE * SLICE;

struct Chunk {
    Bits number;
    int count; /* It counts the tokens, and after `subsample` the words that are kept. */
    float rate;
};

struct Alias {
    unsigned own; /* The slot gives its own word with a chance of own / 2^32. */
    int other;
};

struct Tile {
    float rows[ROWS][PITCH];          /* These are the inputs, contexts, negatives and zeros. */
    float cells[OUTPUTS][CELL_PITCH]; /* Each holds a pair's score, and later its step. */
    long long ids[ROWS];              /* Each is a row of the table, or -1. */
    float shares[ROWS];
    int before[INPUTS], after[INPUTS]; /* These count each input's neighbours. */
};
static_assert(sizeof(Tile) == TILE_BYTES, "the host has reckoned another size");

extern __shared__ float4 shared_memory[];

#ifdef __CUDACC__
/* Computes sums += a x b, for a warp's tile of 16 x 8 x 8. */
static __device__ __forceinline__ void multiply(float sums[4], const unsigned a[4],
                                                const unsigned b[2]) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
                 "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif

/* Rounds to TF32, since the tensor cores would truncate to 10 bits. The table keeps all bits. */
static __device__ __forceinline__ float rounded(float value) {
    return __uint_as_float((__float_as_uint(value) + 0x1000u) & ~0x1fffu);
}

/* This is SplitMix64's finaliser. A draw depends on its keys alone, and not on its thread. */
static __device__ __forceinline__ Bits mix(Bits hash, Bits word) {
    Bits bits = (hash ^ word) + 0x9e3779b97f4a7c15ull;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
    return bits ^ (bits >> 31);
}

enum Purpose { KEEP, REACH, NOISE };

static __device__ __forceinline__ Bits draw(Bits key, Purpose purpose, int place) {
    return mix(key, (Bits)place * 4 + purpose);
}

static __device__ __forceinline__ int below(Bits bits, int limit) {
    return (int)((bits >> 32) * (Bits)limit >> 32);
}

/* Subsamples each chunk in place with one warp, and numbers the lines of the words that are kept. A
 * token below 0 ends a line. Each chunk has `room` places in `words` and `lines`. */
extern "C" __global__ void subsample(int *words, int *lines, Chunk *chunks, const float *chances,
                                     int room, Bits seed) {
    const int lane = threadIdx.x, count = chunks[blockIdx.x].count;
    const unsigned earlier = (1u << lane) - 1;
    const Bits key = mix(mix(seed, 0), chunks[blockIdx.x].number);
    words += (long long)blockIdx.x * room, lines += (long long)blockIdx.x * room;
    int kept = 0, line = 0;
    for (int first = 0; first < count; first += WARP) {
        const int token = first + lane < count ? words[first + lane] : -1;
        const float uniform = (float)below(draw(key, KEEP, first + lane), 1 << 24) / (1 << 24);
        const bool stays = token >= 0 && uniform < chances[token];
        const unsigned staying = __ballot_sync(ALL_LANES, stays);
        const unsigned ends = __ballot_sync(ALL_LANES, token < 0);
        __syncwarp();
        if (stays) {
            const int place = kept + __popc(staying & earlier);
            words[place] = token, lines[place] = line + __popc(ends & earlier);
        }
        kept += __popc(staying), line += __popc(ends);
    }
    __syncwarp();
    if (lane == 0) chunks[blockIdx.x].count = kept;
}

struct Matrix {
    const float *cells;
    int down, across; /* These are the strides between rows and between columns. */
    __device__ unsigned at(int row, int column) const {
        return __float_as_uint(cells[row * down + column * across]);
    }
};

/* These say where a lane's k-th sum lies in its warp's tile of 16 x 8. */
static __device__ __forceinline__ int row_of(int k) { return threadIdx.x % WARP / 4 + k / 2 * 8; }
static __device__ __forceinline__ int column_of(int k) { return threadIdx.x % 4 * 2 + k % 2; }

/* Computes sums += a x b, where a is 16 x depth and b is depth x 8. */
static __device__ __forceinline__ void add_product(float sums[4], Matrix a, Matrix b, int depth) {
    const int group = threadIdx.x % WARP / 4;
#pragma unroll 4
    for (int first = 0; first < depth; first += 8) {
        const int k = first + threadIdx.x % 4;
        const unsigned left[4] = {a.at(group, k), a.at(group + 8, k), a.at(group, k + 4),
                                  a.at(group + 8, k + 4)};
        const unsigned right[2] = {b.at(k, group), b.at(k + 4, group)};
        multiply(sums, left, right);
    }
}

struct Batch {
    const int *words, *lines; /* They are those of the whole chunk. */
    int count, first;
    Bits key;
    float rate;
};

static __device__ void choose_rows(Tile &tile, const Batch &batch, const Alias *noise,
                                   const float *crowding, int vocabulary) {
    for (int r = threadIdx.x; r < ROWS; r += THREADS) {
        long long id = -1;
        if (r < INPUTS) {
            const int i = batch.first + r;
            int before = 0, after = 0;
            if (r < BATCH && i < batch.count) {
                const int reach = 1 + below(draw(batch.key, REACH, i), WINDOW);
                for (int far = 1; far <= reach; far++) {
                    before += i - far >= 0 && batch.lines[i - far] == batch.lines[i];
                    after += i + far < batch.count && batch.lines[i + far] == batch.lines[i];
                }
                id = batch.words[i];
            }
            tile.before[r] = before, tile.after[r] = after;
        } else if (r < INPUTS + CONTEXTS) {
            const int j = batch.first - WINDOW + r - INPUTS;
            if (j >= 0 && j < batch.count) id = (long long)vocabulary + batch.words[j];
        } else if (r < INPUTS + CONTEXTS + SHARED) {
            const int place = batch.first / BATCH * SHARED + r - INPUTS - CONTEXTS;
            const Bits bits = draw(batch.key, NOISE, place);
            const int slot = below(bits, vocabulary);
            id = (long long)vocabulary +
                 ((unsigned)bits < noise[slot].own ? slot : noise[slot].other);
        }
        tile.ids[r] = id;
        tile.shares[r] = id < 0 ? 0 : 1 / fmaxf(batch.rate * crowding[id], 1);
    }
}

/* Loads a slice of the rows, bypassing the L1 cache, which other blocks' atomics do not reach. */
static __device__ void load_slice(Tile &tile, const float *table, int start, int width) {
    constexpr int QUADS = SLICE / 4;
#pragma unroll 4
    for (int at = threadIdx.x; at < ROWS * QUADS; at += THREADS) {
        const int r = at / QUADS, column = at % QUADS * 4;
        float4 part = {0, 0, 0, 0};
        if (tile.ids[r] >= 0 && column < width)
            part = __ldcg((const float4 *)(table + tile.ids[r] * STRIDE + start + column));
        *(float4 *)&tile.rows[r][column] = {rounded(part.x), rounded(part.y), rounded(part.z),
                                            rounded(part.w)};
    }
}

/* Computes cells += outputs x the transpose of the inputs. */
static __device__ void score_slice(Tile &tile, bool is_first, int width) {
    for (int job = threadIdx.x / WARP; job < OUTPUTS / 16 * (INPUTS / 8); job += WARPS) {
        const int o = job / (INPUTS / 8) * 16, b = job % (INPUTS / 8) * 8;
        float sums[4];
        for (int k = 0; k < 4; k++)
            sums[k] = is_first ? 0 : tile.cells[o + row_of(k)][b + column_of(k)];
        add_product(sums, {tile.rows[INPUTS + o], PITCH, 1}, {tile.rows[b], 1, PITCH}, width);
        for (int k = 0; k < 4; k++) tile.cells[o + row_of(k)][b + column_of(k)] = sums[k];
    }
}

/* Turns scores into steps. A shared negative is weighted to stand for its share of the negatives
 * that each true pair would have had. */
static __device__ void steps_from_scores(Tile &tile, float rate, int negatives, float &loss,
                                         float &pairs) {
    for (int at = threadIdx.x; at < OUTPUTS * INPUTS; at += THREADS) {
        const int o = at / INPUTS, b = at % INPUTS, offset = o - WINDOW - b;
        const bool is_true = o < CONTEXTS;
        float weight = 0;
        if (is_true)
            weight = offset != 0 && -tile.before[b] <= offset && offset <= tile.after[b];
        else if (o < CONTEXTS + SHARED)
            weight = (float)((tile.before[b] + tile.after[b]) * negatives) / SHARED;
        const float sign = is_true ? 1 : -1, margin = sign * tile.cells[o][b];
        const float decay = __expf(-fabsf(margin)), miss = (margin > 0 ? decay : 1) / (1 + decay);
        tile.cells[o][b] = rounded(rate * sign * weight * miss);
        loss += weight * (fmaxf(-margin, 0) + __logf(1 + decay));
        pairs += is_true ? weight : 0;
    }
}

/* Adds the steps to the table. A warp takes 16 columns of 8 rows, so its atomics fill whole
 * sectors. */
static __device__ void move_slice(const Tile &tile, float *table, int start, int width) {
    for (int job = threadIdx.x / WARP; job < ROWS / 8 * (width / 16); job += WARPS) {
        const int first = job / (width / 16) * 8, column = job % (width / 16) * 16;
        float sums[4] = {0, 0, 0, 0};
        if (first < INPUTS)
            add_product(sums, {&tile.rows[INPUTS][column], 1, PITCH},
                        {&tile.cells[0][first], CELL_PITCH, 1}, OUTPUTS);
        else
            add_product(sums, {&tile.rows[0][column], 1, PITCH},
                        {tile.cells[first - INPUTS], 1, CELL_PITCH}, INPUTS);
        for (int k = 0; k < 4; k++) {
            const int r = first + column_of(k);
            if (tile.ids[r] >= 0 && sums[k] != 0)
                atomicAdd(table + tile.ids[r] * STRIDE + start + column + row_of(k),
                          tile.shares[r] * sums[k]);
        }
    }
}

/* Trains table[2 x vocabulary, STRIDE], which holds the inputs and then the outputs, and adds the
 * loss and the number of true pairs to `totals`. `words`, `lines` and `chunks` are as `subsample`
 * left them. */
extern "C" __global__ void __launch_bounds__(THREADS)
    train(float *table, double *totals, const int *words, const int *lines, const Chunk *chunks,
          const Alias *noise, const float *crowding, int chunk_count, int room, int vocabulary,
          int negatives, Bits seed) {
    Tile &tile = *(Tile *)shared_memory;
    for (int c = blockIdx.x; c < chunk_count; c += gridDim.x) {
        const long long offset = (long long)c * room;
        const Bits key = mix(mix(seed, 0), chunks[c].number);
        Batch batch = {words + offset, lines + offset, chunks[c].count, 0, key, chunks[c].rate};
        float loss = 0, pairs = 0;
        for (; batch.first < batch.count; batch.first += BATCH) {
            choose_rows(tile, batch, noise, crowding, vocabulary);
            for (int start = 0; start < STRIDE; start += SLICE) {
                const int width = min(SLICE, STRIDE - start);
                __syncthreads();
                load_slice(tile, table, start, width);
                __syncthreads();
                score_slice(tile, start == 0, width);
            }
            __syncthreads();
            steps_from_scores(tile, batch.rate, negatives, loss, pairs);
            for (int start = LAST_SLICE; start >= 0; start -= SLICE) {
                const int width = min(SLICE, STRIDE - start);
                if (start != LAST_SLICE) load_slice(tile, table, start, width);
                __syncthreads();
                move_slice(tile, table, start, width);
                __syncthreads();
            }
        }
        for (int far = WARP / 2; far > 0; far /= 2) {
            loss += __shfl_xor_sync(ALL_LANES, loss, far);
            pairs += __shfl_xor_sync(ALL_LANES, pairs, far);
        }
        if (threadIdx.x % WARP == 0)
            atomicAdd(totals, (double)loss), atomicAdd(totals + 1, (double)pairs);
    }
}
