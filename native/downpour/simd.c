/* Compiles Downpour's kernels for one instruction set. */
#include "isa/target.h"
#include "kernels.h"

#ifdef TARGET
#include "simd.h"

#include "downpour/rows.h"

const DownpourKernels OF_THIS_ISA(downpour) = {
    .take_changes = take_changes,
    .apply_push = apply_push,
    .adopt_rows = adopt_rows,
};
#endif
