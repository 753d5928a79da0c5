/* Joins the families' tables of kernels into one for each instruction set. */
#include "kernels.h"

#define JOIN(isa)                                                                           \
    extern const LinearKernels isa##_linear;                                                \
    extern const OnlineKernels isa##_online;                                                \
    extern const EmbeddingKernels isa##_embedding;                                          \
    extern const LanguageKernels isa##_language;                                            \
    extern const DownpourKernels isa##_downpour;                                            \
    extern const VisionKernels isa##_vision;                                                  \
    extern const LeabraKernels isa##_leabra;                                                \
    extern const TreeKernels isa##_tree;                                                    \
    extern const CrfKernels isa##_crf;                                                      \
    static const Kernels isa = {&isa##_linear,   &isa##_online, &isa##_embedding, &isa##_language, \
                                &isa##_downpour, &isa##_vision,   &isa##_leabra, &isa##_tree,  \
                                &isa##_crf}

JOIN(baseline);

const Kernels *baseline_kernels(void) { return &baseline; }

#ifdef __x86_64__
JOIN(avx2);
JOIN(avx512);

const Kernels *avx2_kernels(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &avx2 : 0;
}

const Kernels *avx512_kernels(void) {
    int usable = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                 __builtin_cpu_supports("avx512dq");
    return usable && avx2_kernels() ? &avx512 : 0;
}
#else
const Kernels *avx2_kernels(void) { return 0; }
const Kernels *avx512_kernels(void) { return 0; }
#endif
