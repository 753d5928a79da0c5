/* Loads stored images into a batch. */
enum { FETCHED_BYTES = 4096 }; /* This much of each image is prefetched, as they lie far apart. */

INLINE float stored_at(const ImageArray *g, int64_t at) {
    return g->bytes ? g->bytes[at] : g->floats[at];
}

/* Returns the pixel at or before a coordinate, and writes how far past it the coordinate lies. */
INLINE int64_t pixel_before(float *past, float at, int64_t size) {
    at = at > 0 ? at : 0;
    at = at < size - 1 ? at : size - 1;
    *past = at - (int64_t)at;
    return (int64_t)at;
}

INLINE void load_view(float *out, int64_t height, int64_t width, int64_t batch, const ImageArray *g,
                      int64_t first, const float *view) {
    const int64_t channels = g->channels, line = g->width * channels;
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x++) {
            float down, across;
            int64_t at = first;
            at += line * pixel_before(&down, view[0] * y + view[1] * x + view[2], g->height);
            at += channels * pixel_before(&across, view[3] * y + view[4] * x + view[5], g->width);
            const int64_t below = down > 0 ? line : 0, beside = across > 0 ? channels : 0;
            for (int64_t k = 0; k < channels; k++, at++, out += batch) {
                float upper = stored_at(g, at), lower = stored_at(g, at + below);
                upper += across * (stored_at(g, at + beside) - upper);
                lower += across * (stored_at(g, at + below + beside) - lower);
                *out = g->gain * (upper + down * (lower - upper)) + g->offset;
            }
        }
}

KERNEL void load_batch(float *out, int64_t height, int64_t width, int64_t batch,
                       const ImageArray *given, const int64_t *chosen, const float *views,
                       int64_t count) {
    const ImageArray g = *given;
    const int64_t size = g.height * g.width * g.channels, units = height * width * g.channels;
    if (count < batch) memset(out, 0, sizeof(float) * units * batch);
    for (int64_t n = 0; views && n < count; n++)
        load_view(out + n, height, width, batch, &g, chosen[n] * size, views + 6 * n);
    const char *stored = g.bytes ? (const char *)g.bytes : (const char *)g.floats;
    const int64_t bytes = g.bytes ? size : 4 * size;
    for (int64_t n = 0; !views && n < count; n++)
        for (int64_t at = 0; at < bytes && at < FETCHED_BYTES; at += 64)
            __builtin_prefetch(stored + chosen[n] * bytes + at, 0, 2);
    /* It copies in blocks, since a whole image's rows of the batch would not stay in the cache. */
    for (int64_t start = 0; !views && start < size; start += 32) {
        const int64_t stop = start + 32 < size ? start + 32 : size;
        for (int64_t n = 0; n < count; n++)
            for (int64_t at = start, first = chosen[n] * size; at < stop; at++)
                out[at * batch + n] = g.gain * stored_at(&g, first + at) + g.offset;
    }
}
