/* Finds which tags each feature occurs with, and how often. */
#include "kernels.h"

void survey_features(uint8_t *seen, int32_t bytes, float *sums, const CrfData *data,
                     const int32_t *order, int64_t count) {
    const Rows *rows = &data->rows;
    for (int64_t n = 0; n < count; n++)
        for (int64_t row = data->starts[order[n]]; row < data->starts[order[n] + 1]; row++) {
            int32_t tag = data->labels[row];
            for (int64_t at = rows->offsets[row]; at < rows->offsets[row + 1]; at++) {
                int64_t id = rows->ids[at];
                float value = rows->values ? rows->values[at] : 1;
                seen[id * bytes + tag / 8] |= (uint8_t)(1 << tag % 8);
                sums[2 * id] += 1, sums[2 * id + 1] += value * value;
            }
        }
}
