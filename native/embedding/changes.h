/* Finds, adds and applies the rows by which a replica's table differs from the agreed base. They
 * travel as bfloat16, so the rounding touches only the change and not the weight. */
#include "bfloat16.h"

/* Splits a change into its length along an axis and its squared length across it. */
INLINE void project(float *along, float *across, const uint16_t *change, const float *axis,
                    int64_t stride) {
    Floats products = {0}, squares = {0};
    for (int64_t at = 0; at < stride; at += LANES) {
        products += load_bfloat16(change + at) * *PART(axis, at);
        squares += load_bfloat16(change + at) * load_bfloat16(change + at);
    }
    *along = sum_lanes(products);
    float rest = sum_lanes(squares) - *along * *along;
    *across = rest > 0 ? rest : 0;
}

KERNEL int64_t find_changes(Changes *out, const Replica *replica, const int64_t *rows,
                            int64_t count) {
    const int64_t stride = out->stride;
    int64_t found = 0;
    for (int64_t n = 0; n < count; n++) {
        const int64_t row = rows[n], later = rows[n + 4 < count ? n + 4 : n];
        const float *now = replica->table + row * stride, *then = replica->base + row * stride;
        fetch_row(replica->table + later * stride, (int)stride);
        fetch_row(replica->base + later * stride, (int)stride);
        uint16_t *values = out->values + found * stride;
        Floats sizes = {0};
        for (int64_t at = 0; at < stride; at += LANES) {
            store_bfloat16(values + at, *PART(now, at) - *PART(then, at));
            sizes += absolute(*PART(now, at) - *PART(then, at));
        }
        float along, *squares = out->squares + 2 * found;
        project(&along, squares + 1, values, replica->axes + row / replica->run * stride, stride);
        squares[0] = along * along, out->rows[found] = row;
        found += sum_lanes(sizes) != 0;
    }
    return found;
}

KERNEL int64_t add_changes(Changes *out, const Changes *a, const Changes *b) {
    const int64_t stride = out->stride;
    int64_t i = 0, j = 0, n = 0;
    for (; i < a->count || j < b->count; n++) {
        const int in_a = j == b->count || (i < a->count && a->rows[i] <= b->rows[j]);
        const int in_b = i == a->count || (j < b->count && b->rows[j] <= a->rows[i]);
        const uint16_t *left = a->values + i * stride, *right = b->values + j * stride;
        uint16_t *sum = out->values + n * stride;
        if (in_a && in_b)
            for (int64_t at = 0; at < stride; at += LANES)
                store_bfloat16(sum + at, load_bfloat16(left + at) + load_bfloat16(right + at));
        else
            memcpy(sum, in_a ? left : right, (size_t)stride * 2);
        out->rows[n] = in_a ? a->rows[i] : b->rows[j];
        for (int k = 0; k < 2; k++)
            out->squares[2 * n + k] =
                (in_a ? a->squares[2 * i + k] : 0) + (in_b ? b->squares[2 * j + k] : 0);
        i += in_a, j += in_b;
    }
    return n;
}

INLINE float at_most(float limit, float apart, float together) {
    return apart < limit * together ? apart / together : limit;
}

KERNEL void apply_changes(const Replica *replica, const Changes *total, const float *shares,
                          float max_gain, const Changes *own) {
    const int64_t stride = total->stride;
    for (int64_t n = 0, mine = 0; n < total->count; n++) {
        const int64_t row = total->rows[n], later = total->rows[n + 4 < total->count ? n + 4 : n];
        float *now = replica->table + row * stride, *then = replica->base + row * stride;
        fetch_row(replica->table + later * stride, (int)stride);
        fetch_row(replica->base + later * stride, (int)stride);
        const uint16_t *sum = total->values + n * stride;
        const float *axis = replica->axes + row / replica->run * stride;
        float along, across;
        project(&along, &across, sum, axis, stride);
        const float share = at_most(shares[row], max_gain * total->squares[2 * n + 1], across);
        const float excess = along * (share - at_most(share, total->squares[2 * n], along * along));
        const int is_mine = own && mine < own->count && own->rows[mine] == row;
        for (int64_t at = 0; at < stride; at += LANES) {
            Floats move = share * load_bfloat16(sum + at) - excess * *PART(axis, at);
            *PART(then, at) += move;
            if (is_mine) move -= load_bfloat16(own->values + mine * stride + at);
            if (own) *PART(now, at) += move;
            else *PART(now, at) = *PART(then, at);
        }
        mine += is_mine;
    }
}
