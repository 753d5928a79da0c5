/* Names the instruction set for which a family's simd.c is being compiled.
 *
 * The build compiles each such file three times, with LANES as 4, 8 and 16: the floats in the
 * widest register. No flag names the instruction set, since a cluster's nodes differ. Each kernel
 * carries TARGET instead, and isa/tables.c offers only what the processor can run. */
#ifndef CHARES_TARGET_H
#define CHARES_TARGET_H

#if LANES == 4 /* Every 64-bit processor has this: SSE2 on x86, NEON on Arm. */
#define TARGET
#define OF_THIS_ISA(name) baseline_##name
#elif LANES == 8 && defined(__x86_64__)
#define TARGET __attribute__((target("avx2,fma,prfchw")))
#define OF_THIS_ISA(name) avx2_##name
#elif LANES == 16 && defined(__x86_64__)
#define TARGET __attribute__((target("avx512f,avx512vl,avx512dq,fma,prfchw")))
#define OF_THIS_ISA(name) avx512_##name
#endif

#include "kernels.h"
#ifdef TARGET
#include "simd.h"
#endif
#endif
