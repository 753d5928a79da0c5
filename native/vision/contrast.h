/* Applies local contrast normalisation (Jarrett, Kavukcuoglu, Ranzato and LeCun, 2009) over all the
 * channels of a square, which is cut short at the edges and weighs its places equally. */

INLINE int64_t reach_from(int64_t at, int64_t reach) { return at > reach ? at - reach : 0; }

INLINE int64_t reach_until(int64_t at, int64_t reach, int64_t size) {
    return at + reach < size ? at + reach + 1 : size;
}

/* Box-filters a map[height, width, batch] or, if `backwards`, applies that filter's transpose. */
KERNEL void blur(float *out, const Geometry *f, const float *in, int backwards) {
    const int64_t reach = f->window_rows / 2, batch = f->batch;
    memset(out, 0, sizeof(float) * f->height * f->width * batch);
    for (int64_t row = 0; row < f->height; row++)
        for (int64_t column = 0; column < f->width; column++) {
            const int64_t top = reach_from(row, reach), bottom = reach_until(row, reach, f->height);
            const int64_t left = reach_from(column, reach);
            const int64_t right = reach_until(column, reach, f->width);
            const float share = 1.0f / ((bottom - top) * (right - left) * f->channels);
            const int64_t centre = (row * f->width + column) * batch;
            for (int64_t y = top; y < bottom; y++)
                for (int64_t x = left; x < right; x++) {
                    const int64_t near = (y * f->width + x) * batch;
                    add_scaled(out + (backwards ? near : centre), in + (backwards ? centre : near),
                               share, batch);
                }
        }
}

/* `spot` is a vector of a map, and `at` the same images and place in each channel. */
#define EACH_SPOT                                                 \
    for (int64_t place = 0; place < size; place += batch)         \
        for (int64_t spot = place; spot < place + batch; spot += LANES)
#define EACH_CHANNEL \
    for (int64_t k = 0, at = place * (channels - 1) + spot; k < channels; k++, at += batch)

KERNEL void normalise(float *out, float *maps, const Geometry *f, const float *in, float least) {
    const int64_t batch = f->batch, channels = f->channels, size = f->height * f->width * batch;
    float *spreads = maps, *sums = maps + size, *means = maps + 2 * size;
    EACH_SPOT {
        Floats total = {0};
        EACH_CHANNEL total += VECTOR(in + at);
        VECTOR(sums + spot) = total;
    }
    blur(means, f, sums, 0);
    EACH_SPOT {
        Floats total = {0};
        EACH_CHANNEL {
            const Floats centred = VECTOR(out + at) = VECTOR(in + at) - VECTOR(means + spot);
            total += centred * centred;
        }
        VECTOR(sums + spot) = total;
    }
    blur(means, f, sums, 0);
    EACH_SPOT {
        VECTOR(spreads + spot) = sqrt_widest(least + VECTOR(means + spot));
        const Floats scale = 1 / VECTOR(spreads + spot);
        EACH_CHANNEL VECTOR(out + at) *= scale;
    }
}

KERNEL void normalise_backward(float *in_errors, float *maps, const Geometry *f, const float *out,
                               const float *errors) {
    const int64_t batch = f->batch, channels = f->channels, size = f->height * f->width * batch;
    float *spreads = maps, *sums = maps + size, *means = maps + 2 * size;
    EACH_SPOT {
        Floats total = {0};
        EACH_CHANNEL total += VECTOR(errors + at) * VECTOR(out + at);
        VECTOR(sums + spot) = total / (VECTOR(spreads + spot) * VECTOR(spreads + spot));
    }
    blur(means, f, sums, 1);
    EACH_SPOT {
        const Floats scale = 1 / VECTOR(spreads + spot);
        const Floats pull = VECTOR(means + spot) * VECTOR(spreads + spot);
        Floats total = {0};
        EACH_CHANNEL {
            VECTOR(in_errors + at) = VECTOR(errors + at) * scale - VECTOR(out + at) * pull;
            total += VECTOR(in_errors + at);
        }
        VECTOR(sums + spot) = total;
    }
    blur(means, f, sums, 1);
    EACH_SPOT EACH_CHANNEL VECTOR(in_errors + at) -= VECTOR(means + spot);
}
