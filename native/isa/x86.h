/* Names the few x86 instructions that vector extensions cannot ask for, by their lane counts.
 *
 * gcc needs 0.4 s to read immintrin.h, which is as long as some families take to compile. So under
 * gcc these are the built-in functions that the header would have wrapped. */
#ifndef CHARES_X86_H
#define CHARES_X86_H
#include <xmmintrin.h>

#define MAX_4 _mm_max_ps
#define MIN_4 _mm_min_ps
#define SIGNS_4(mask) _mm_movemask_ps((__m128)(mask))

#if LANES > 4 && defined(__clang__)
#include <immintrin.h>
#define MAX_8 _mm256_max_ps
#define MIN_8 _mm256_min_ps
#define ROOT_8 _mm256_sqrt_ps
#define SIGNS_8(mask) _mm256_movemask_ps((__m256)(mask))
#define MAX_16 _mm512_max_ps
#define MIN_16 _mm512_min_ps
#define ROOT_16 _mm512_sqrt_ps
#define SIGNS_16(mask) _mm512_movepi32_mask((__m512i)(mask))
#elif LANES > 4
enum { EVERY_LANE = 0xffff, USUAL_ROUNDING = 4 };
#define MAX_8 __builtin_ia32_maxps256
#define MIN_8 __builtin_ia32_minps256
#define ROOT_8 __builtin_ia32_sqrtps256
#define SIGNS_8(mask) __builtin_ia32_movmskps256((Floats8)(mask))
#define MAX_16(a, b) __builtin_ia32_maxps512_mask(a, b, (Floats16){0}, EVERY_LANE, USUAL_ROUNDING)
#define MIN_16(a, b) __builtin_ia32_minps512_mask(a, b, (Floats16){0}, EVERY_LANE, USUAL_ROUNDING)
#define ROOT_16(x) __builtin_ia32_sqrtps512_mask(x, (Floats16){0}, EVERY_LANE, USUAL_ROUNDING)
#define SIGNS_16 __builtin_ia32_cvtd2mask512
#endif

#endif
