/* Computes PAR-Word2Vec's repulsion (Moon et al., 2019). A batch shares its negatives, so
 * their gradients are three small matrix products. Both counts are multiples of 4.
 *
 * A batch's scores and steps are kept as [batch / QUADS, shared / 4, QUADS, 4]. */
#define CELL(b, h) (((b) / QUADS * shared + (h) / 4 * 4) * QUADS + (b) % QUADS * 4 + (h) % 4)

/* Lists the rows that the next batch will need. The products prefetch them a cache line at a time,
 * which costs nothing, where a burst of prefetches would stall. */
typedef struct {
    float *const *next, *const *end;
    const float *line, *row_end;
} PrefetchQueue;

INLINE void fetch_line(PrefetchQueue *queue, int stride) {
    if (queue->line == queue->row_end) {
        if (queue->next == queue->end) return;
        queue->line = *queue->next++, queue->row_end = queue->line + stride;
    }
    __builtin_prefetch(queue->line, 0, 2);
    queue->line += 16;
}

KERNEL __attribute__((noinline)) void score_negatives(float *scores, float *const *inputs,
                                                      int batch, float *const *negatives,
                                                      int shared, int stride) {
    for (int b = 0; b < batch; b += QUADS)
        for (int h = 0; h < shared; h += 4, scores += LANES) {
            Floats sums[QUADS][4] = {0}, quads[QUADS];
            for (int at = 0; at < stride; at += LANES)
                for (int i = 0; i < QUADS; i++)
                    for (int j = 0; j < 4; j++)
                        sums[i][j] += *PART(inputs[b + i], at) * *PART(negatives[h + j], at);
            for (int i = 0; i < QUADS; i++) quads[i] = fold_four(sums[i]);
            *PART(scores, 0) = fold_quads(quads);
        }
}

/* Turns each score into -rate x its input's weight x its sigmoid. Returns the weighted losses. */
INLINE float steps_from_scores(float *cells, const float *weights, int batch, int shared,
                               float rate) {
    const Floats zero = {0};
    Floats losses = zero;
    for (int b = 0; b < batch; b += QUADS) {
        /* The product stays under 2^(MAX_SHARED / 4). */
        Floats weight, hinges = zero, product = zero + 1;
        for (int k = 0; k < LANES; k++) weight[k] = weights[b + k / 4];
        for (int h = 0; h < shared; h += 4, cells += LANES) {
            Floats scores = *PART(cells, 0), e = quick_exp(scores);
            hinges += scores + absolute(scores), product *= 1 + e;
            *PART(cells, 0) = -rate * weight * choose(scores > 0, zero + 1, e) / (1 + e);
        }
        losses += weight * (hinges / 2 + logarithm(product));
    }
    return sum_lanes(losses);
}

INLINE void mix_tile(int at, int vectors, float *const *to, int targets, float *const *from,
                     int sources, const float *steps, int to_inputs, PrefetchQueue *queue,
                     int stride) {
    const unsigned shared = (unsigned)(to_inputs ? sources : targets);
    for (unsigned t = 0; t < (unsigned)targets; t += 4) {
        Floats sums[4][TILE] = {0};
        const int is_last = t + 4 == (unsigned)targets;
        for (unsigned i = 0; i < 4 && !to_inputs; i++) /* These are the next tile's rows. */
            prefetch_write(is_last ? to[i] + at + TILE * LANES : to[t + 4 + i] + at,
                           vectors * LANES);
        for (unsigned s = 0; s < (unsigned)sources; s += 4) {
            const float *block = steps + (to_inputs ? CELL(t, s) : CELL(s, t));
#pragma GCC unroll 4
            for (unsigned j = 0; j < 4; j++) {
                if (j % (16 / LANES) == 0) fetch_line(queue, stride);
                for (unsigned i = 0; i < 4; i++)
                    for (int v = 0; v < vectors; v++)
                        sums[i][v] += block[to_inputs ? CELL(i, j) : CELL(j, i)] *
                                      PART(from[s + j], at)[v];
            }
        }
        for (unsigned i = 0; i < 4; i++)
            for (int v = 0; v < vectors; v++) PART(to[t + i], at)[v] += sums[i][v];
    }
}

/* Computes changes += steps x negatives, and then negatives += the steps' transpose x inputs. */
KERNEL __attribute__((noinline)) void repel(float *const *changes, float *const *inputs, int batch,
                                            float *const *negatives, int shared, const float *steps,
                                            PrefetchQueue queue, int stride) {
    OVER_TILES(mix_tile, changes, batch, negatives, shared, steps, 1, &queue, stride);
    OVER_TILES(mix_tile, negatives, shared, inputs, batch, steps, 0, &queue, stride);
}
