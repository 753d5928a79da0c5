/* V1's simple cells inhibit each other until only a few are active. Each lane is one image. */

enum { ANGLES = 4, MOST_ROUNDS = 20, LEAST_ROUNDS = 4 };
static const float V1_INHIBITION = 1.8f, V1_POOL_INHIBITION = 2.0f, SETTLED = 0.005f;

INLINE Floats forward_of(Floats excitation) {
    return larger_widest(excitation - LEAST_FORWARD, ALL(0));
}

INLINE Floats pool_mean(const float *cells) {
    const Floats sum = VECTOR(cells) + VECTOR(cells + 16) + VECTOR(cells + 32) + VECTOR(cells + 48);
    return sum * (0.5f / ANGLES);
}

INLINE void compete_lanes(float *activity, const Curve *curve, const float *strengths,
                          const float *by_neighbours, int64_t places, float *forward, float *back) {
    Floats excitation = {0}, mean = {0}, feedback = {0};
    Mask is_moving = ALL(0) == 0;
    for (int64_t p = 0; p < places; p++) {
        const Floats own = pool_mean(strengths + p * ANGLES * 16);
        VECTOR(forward + p * 16) = forward_of(own), VECTOR(back + p * 16) = ALL(0);
        excitation += own / (float)places;
        for (int k = 0; k < ANGLES; k++) VECTOR(activity + (p * ANGLES + k) * 16) = ALL(0);
    }
    for (int round = 1; round <= MOST_ROUNDS && lane_bits(is_moving); round++) {
        feedback += FAST * (mean / (float)places - feedback);
        const Floats whole = V1_INHIBITION * (forward_of(excitation) + feedback);
        Floats largest = mean = ALL(0);
        for (int64_t p = 0, at = 0; p < places; p++) {
            VECTOR(back + p * 16) += FAST * (pool_mean(activity + at) - VECTOR(back + p * 16));
            const Floats own = VECTOR(forward + p * 16) + VECTOR(back + p * 16);
            const Floats shared = larger_widest(whole, V1_POOL_INHIBITION * own);
            for (int k = 0; k < ANGLES; k++, at += 16) {
                const Floats inhibition = larger_widest(shared, VECTOR(by_neighbours + at));
                const Floats drive = 0.5f * VECTOR(strengths + at) - 0.4f * inhibition - 0.04f;
                Floats due = {0};
                if (responds(curve, drive)) due = response_to(curve, drive);
                const Floats change = (due - VECTOR(activity + at)) * (1 / 3.0f);
                const Floats now = VECTOR(activity + at) += choose(is_moving, change, ALL(0));
                mean += now * (0.5f / ANGLES);
                largest = larger_widest(largest, absolute(change));
            }
        }
        if (round >= LEAST_ROUNDS) is_moving &= largest >= SETTLED;
    }
}

KERNEL void compete(float *activity, const Nxx1 *response, const float *strengths,
                    const float *by_neighbours, int64_t places, float *scratch) {
    const Curve curve = curve_of(response);
    for (int lane = 0; lane < 16; lane += LANES)
        compete_lanes(activity + lane, &curve, strengths + lane, by_neighbours + lane, places,
                      scratch + lane, scratch + 16 * places + lane);
}
