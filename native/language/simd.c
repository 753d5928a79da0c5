/* Compiles the language model's kernels for one instruction set. */
#include "isa/target.h"
#include "kernels.h"

#ifdef TARGET
#include "simd.h"

#include "language/master.h"
#include "language/network.h"

const LanguageKernels OF_THIS_ISA(language) = {
    .run_network = run_network,
    .weigh_changes = weigh_changes,
    .follow_changes = follow_changes,
};
#endif
