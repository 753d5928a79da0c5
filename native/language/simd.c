/* Compiles the language model's kernels for one instruction set. */
#include "isa/target.h"

#ifdef TARGET
#include "language/global_weights.h"
#include "language/network.h"

#include "language/gated.h"

const LanguageKernels OF_THIS_ISA(language) = {
    .run_network = run_network,
    .run_gated = run_gated,
    .scaled_changes = scaled_changes,
    .apply_momentum = apply_momentum,
};
#endif
