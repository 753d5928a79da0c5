/* Trains words whose input vectors are the means of several rows: their own, and their subwords'.
 *
 * A block of words at a time, it takes those means, runs a usual pass on them, and adds each mean's
 * move to all of its rows, as fastText does. A block is short enough that words which share rows do
 * not overshoot together, and that its rows are still in the cache when they are moved. */

enum { ROWS_AHEAD = 6 };

/* Writes the mean of each word's rows to both `means` and `before`. */
INLINE void take_means(float *means, float *before, const float *table, const Rows *parts,
                       const int32_t *words, int count, int stride) {
    for (int k = 0; k < count; k++, means += stride, before += stride) {
        const int32_t *rows = parts->ids + parts->offsets[words[k]];
        const int64_t size = parts->offsets[words[k] + 1] - parts->offsets[words[k]];
        const int32_t next = words[k + 1 < count ? k + 1 : k];
        const int32_t *next_rows = parts->ids + parts->offsets[next];
        const int64_t next_size = parts->offsets[next + 1] - parts->offsets[next];
        if (k + 2 < count) __builtin_prefetch(parts->ids + parts->offsets[words[k + 2]]);
        for (int at = 0; at < stride; at += LANES) *PART(means, at) = (Floats){0};
        for (int64_t r = 0; r < size; r++) {
            const int64_t later = r + ROWS_AHEAD;
            if (later < size) fetch_row(table + (int64_t)rows[later] * stride, stride);
            else if (later - size < next_size)
                fetch_row(table + (int64_t)next_rows[later - size] * stride, stride);
            add_scaled(means, table + (int64_t)rows[r] * stride, 1.0f / (float)size, stride);
        }
        for (int at = 0; at < stride; at += LANES) *PART(before, at) = *PART(means, at);
    }
}

INLINE void spread_moves(float *table, float *means, const float *before, const Rows *parts,
                         const int32_t *words, int count, int stride) {
    for (int k = 0; k < count; k++, means += stride, before += stride) {
        add_scaled(means, before, -1, stride);
        const int64_t stop = parts->offsets[words[k] + 1];
        for (int64_t r = parts->offsets[words[k]]; r < stop; r++) {
            if (r + 3 < stop) prefetch_write(table + (int64_t)parts->ids[r + 3] * stride, stride);
            add_scaled(table + (int64_t)parts->ids[r] * stride, means, 1, stride);
        }
    }
}

KERNEL double learn_with_subwords(float *scratch, const WordChunk *whole, const Composing *self) {
    const int stride = whole->stride, halo = self->pass == IN_BATCHES ? 0 : self->window;
    const int64_t room = self->block + 2 * halo;
    float *means = self->means, *before = means + room * stride;
    const int32_t *noise = whole->noise;
    double loss = 0;
    for (int64_t first = 0; first < whole->count; first += self->block) {
        const int64_t stop =
            first + self->block < whole->count ? first + self->block : whole->count;
        const int64_t low = first > halo ? first - halo : 0;
        const int64_t high = stop + halo < whole->count ? stop + halo : whole->count;
        int distinct = 0;
        for (int64_t i = low; i < high; i++) {
            int32_t *place = self->places + whole->words[i];
            if (!*place) self->distinct[distinct] = whole->words[i], *place = ++distinct;
            self->sources[i - low] = *place - 1;
            __builtin_prefetch(self->parts.offsets + whole->words[i]);
        }
        for (int k = 0; k < distinct; k++) self->places[self->distinct[k]] = 0;
        take_means(means, before, whole->inputs, &self->parts, self->distinct, distinct, stride);

        WordChunk chunk = *whole;
        chunk.inputs = means, chunk.sources = self->sources + (first - low);
        chunk.words += first, chunk.before += first, chunk.after += first;
        chunk.count = stop - first;
        chunk.noise = noise, chunk.noise_count -= noise - whole->noise;
        if (self->pass == IN_BATCHES) {
            loss += learn_in_batches(scratch, &chunk, self->batch, self->shared);
            noise += (chunk.count + self->batch - 1) / self->batch * self->shared;
        } else if (self->pass == IN_BAGS) {
            loss += learn_bags(scratch, &chunk);
            noise += chunk.count * chunk.negatives;
        } else {
            loss += learn_pairs(scratch, &chunk);
            for (int64_t i = 0; i < chunk.count; i++)
                noise += (chunk.before[i] + chunk.after[i]) * chunk.negatives;
        }
        spread_moves(whole->inputs, means, before, &self->parts, self->distinct, distinct, stride);
    }
    return loss;
}
