#include "kernels.h"

#ifdef __x86_64__
#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512vl,avx512dq,fma,prfchw")))
#include "isa/table.h"

const Kernels *avx512_kernels(void) {
    int usable = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                 __builtin_cpu_supports("avx512dq");
    return usable ? &table : 0;
}
#else
const Kernels *avx512_kernels(void) { return 0; }
#endif
