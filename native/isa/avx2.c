#include "kernels.h"

#ifdef __x86_64__
#define LANES 8
#define TARGET __attribute__((target("avx2,fma,prfchw")))
#include "isa/table.h"

const Kernels *avx2_kernels(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &table : 0;
}
#else
const Kernels *avx2_kernels(void) { return 0; }
#endif
