/* Vectors for kernels that are written once and compiled for each instruction set.
 *
 * isa/target.h explains LANES and TARGET. A kernel never uses a vector wider than LANES, since
 * compilers split those badly. */
#ifndef CHARES_SIMD_H
#define CHARES_SIMD_H
#include <stdint.h>
#ifdef __x86_64__
#include "isa/x86.h"
#endif

#define KERNEL static TARGET
#define INLINE static inline __attribute__((always_inline)) TARGET

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)

/* Floats<n> and Mask<n> hold n lanes, and may be loaded from any address of a float. */
#define DEFINE_VECTORS(n)                                                                 \
    typedef float Floats##n __attribute__((vector_size(4 * n), aligned(4), may_alias));   \
    typedef int32_t Mask##n __attribute__((vector_size(4 * n), aligned(4), may_alias));   \
    INLINE Floats##n choose##n(Mask##n where, Floats##n yes, Floats##n no) {              \
        return (Floats##n)((where & (Mask##n)yes) | (~where & (Mask##n)no));              \
    }                                                                                     \
    INLINE Floats##n larger##n(Floats##n a, Floats##n b) { return choose##n(a > b, a, b); }  \
    INLINE Floats##n smaller##n(Floats##n a, Floats##n b) { return choose##n(a < b, a, b); } \
    INLINE int any##n(Mask##n mask) {                                                     \
        int32_t bits = 0;                                                                 \
        for (int k = 0; k < n; k++) bits |= mask[k];                                      \
        return bits != 0;                                                                 \
    }                                                                                     \
    INLINE Floats##n size##n(Floats##n a) { return (Floats##n)((Mask##n)a & INT32_MAX); }

/* These names stand for the vectors and functions of SPAN lanes, wherever SPAN is defined. */
#define Floats PASTE(Floats, SPAN)
#define Mask PASTE(Mask, SPAN)
#define VECTOR(address) (*(Floats *)(address))
#define choose PASTE(choose, SPAN)
#define larger PASTE(larger, SPAN)
#define smaller PASTE(smaller, SPAN)
#define any PASTE(any, SPAN)
#define absolute PASTE(size, SPAN)
#define exp_negative PASTE(exp_negative, SPAN)
#define log_one_plus PASTE(log_one_plus, SPAN)
#define logarithm PASTE(logarithm, SPAN)

DEFINE_VECTORS(1)
#define SPAN 1
#include "elementary.h"
DEFINE_VECTORS(4)
#define SPAN 4
#include "elementary.h"
#if LANES >= 8
DEFINE_VECTORS(8)
#define SPAN 8
#include "elementary.h"
#endif
#if LANES >= 16
DEFINE_VECTORS(16)
#define SPAN 16
#include "elementary.h"
#endif

/* Only the linear solvers use any other SPAN than the widest. */
#define SPAN LANES
typedef Floats Widest;

/* Does what `larger` does in one instruction, where compilers would use three. */
INLINE Widest larger_widest(Widest a, Widest b) {
#if LANES == 16
    return MAX_16(a, b);
#elif LANES == 8
    return MAX_8(a, b);
#else
    return larger4(a, b);
#endif
}

INLINE Widest sqrt_widest(Widest x) {
#if LANES == 16
    return ROOT_16(x);
#elif LANES == 8
    return ROOT_8(x);
#else
    for (int k = 0; k < LANES; k++) x[k] = __builtin_sqrtf(x[k]);
    return x;
#endif
}

INLINE float sum_lanes(Widest vector) {
    Floats4 quarter = {0};
    for (int k = 0; k < LANES; k += 4)
        quarter += (Floats4){vector[k], vector[k + 1], vector[k + 2], vector[k + 3]};
    return (quarter[0] + quarter[2]) + (quarter[1] + quarter[3]);
}

typedef int32_t WidestMask __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words32 __attribute__((vector_size(4 * LANES)));

/* Returns a bit for each lane of the mask that is set. */
INLINE uint32_t lane_bits(WidestMask mask) {
#if LANES == 16
    return SIGNS_16(mask);
#elif LANES == 8
    return SIGNS_8(mask);
#else
    return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}

/* x86 is slow with subnormal numbers, so between these two calls such results become zero. */
INLINE uint32_t flush_subnormals(void) {
#ifdef __x86_64__
    const uint32_t mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
    return mode;
#else
    return 0;
#endif
}

INLINE void restore_subnormals(uint32_t mode) {
#ifdef __x86_64__
    _mm_setcsr(mode);
#endif
}

/* Computes to += factor x from. The count is a multiple of LANES. */
INLINE void add_scaled(float *to, const float *from, float factor, int64_t count) {
    for (int64_t at = 0; at < count; at += LANES)
        *(Widest *)(to + at) += factor * *(const Widest *)(from + at);
}

#endif
