/* Computes the gradient and the Hessian-vector product that Newton's method needs of a smooth
 * loss. */

INLINE int64_t OWN(evaluate_rows)(double *loss, float *gradient, float *diagonal, float *curvatures,
                                  int32_t *order, int64_t count, const Examples *given,
                                  const float *weights, const float *memory, int ones) {
    const Examples examples = *given;
    const int64_t stride = WIDTH;
    const float bias = examples.bias;
    Floats losses[PARTS] = {0};
    float least = examples.negative[0];
    for (int k = 1; k < examples.classes; k++) least = fminf(least, examples.negative[k]);
    least *= 0.2f; /* A curvature is forgotten once it has faded to a tenth of the usual 2C. */
    int64_t kept = 0;
    for (int64_t n = 0; n < count; n++) {
        int32_t i = order[n];
        Row row = row_at(&examples.rows, i, ones);
        Floats slopes[PARTS], second_order[PARTS];
        OWN(dot)(slopes, weights, stride, row, PREFETCH(2, gradient, diagonal), ones);
        Mask matters = {0};
        EACH_PART {
            Floats score = slopes[p] + bias * AT(weights, examples.features)[p];
            OWN(Label) label = OWN(label_of)(&examples, i, p);
            OWN(Derivatives) here = OWN(derivatives)(&examples, label, score);
            losses[p] += here.loss;
            slopes[p] = here.slope;
            second_order[p] = here.curvature;
            if (memory) {
                Floats recalled = AT(curvatures, i)[p] * AT(memory, 0)[p];
                recalled = choose(recalled > least, recalled, (Floats){0});
                here.curvature = maximum(here.curvature, recalled);
            }
            AT(curvatures, i)[p] = here.curvature;
            matters |= here.curvature != 0;
        }
        if (some(matters)) {
            order[kept++] = i;
#if WIDTH == 1
            if (is_dense(row, stride)) {
                dense_add(gradient, row, slopes[0][0], 0);
                dense_add(diagonal, row, second_order[0][0], 1);
                row.size = 0;
            }
#endif
            for (int64_t at = 0; at < row.size; at++) {
                int32_t id = row.ids[at];
                float value = VALUE(at);
                EACH_PART CELLS(gradient, id)[p] += value * ((Cell *)slopes)[p];
                EACH_PART CELLS(diagonal, id)[p] += value * value * ((Cell *)second_order)[p];
            }
            EACH_PART AT(gradient, examples.features)[p] += bias * slopes[p];
            EACH_PART AT(diagonal, examples.features)[p] += bias * bias * second_order[p];
        }
        if (FLUSH_NOW(n, count)) OWN(flush_sums)(loss, losses);
    }
    return kept;
}

INLINE void OWN(multiply_rows)(double *quadratic, float *product, const int32_t *order,
                               int64_t count, const Examples *given, const float *curvatures,
                               const float *vector, int ones) {
    const Examples examples = *given;
    Floats second_order[PARTS] = {0};
    for (int64_t n = 0; n < count; n++) {
        if (n + 8 < count) {
            __builtin_prefetch(examples.rows.offsets + order[n + 8]);
            __builtin_prefetch(AT(curvatures, order[n + 8]));
        }
        Row row = row_at(&examples.rows, order[n], ones);
        Floats factors[PARTS];
        OWN(dot)(factors, vector, WIDTH, row, PREFETCH(1, product), ones);
        EACH_PART {
            Floats score = factors[p] + examples.bias * AT(vector, examples.features)[p];
            factors[p] = score * AT(curvatures, order[n])[p];
            second_order[p] += score * factors[p];
            AT(product, examples.features)[p] += examples.bias * factors[p];
        }
        OWN(add_row)(product, WIDTH, row, factors, ones);
        if (FLUSH_NOW(n, count)) OWN(flush_sums)(quadratic, second_order);
    }
}

KERNEL int64_t OWN(newton_evaluate)(double *loss, float *gradient, float *diagonal,
                                    float *curvatures, int32_t *order, int64_t count,
                                    const Examples *examples, const float *weights,
                                    const float *memory) {
    return BY_VALUES(evaluate_rows, loss, gradient, diagonal, curvatures, order, count, examples,
                     weights, memory);
}

KERNEL void OWN(newton_multiply)(double *quadratic, float *product, const int32_t *order,
                                 int64_t count, const Examples *examples, const float *curvatures,
                                 const float *vector) {
    BY_VALUES(multiply_rows, quadratic, product, order, count, examples, curvatures, vector);
}
