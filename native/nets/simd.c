/* Compiles the networks' layers for one instruction set. */
#include "isa/target.h"
#include "kernels.h"

#ifdef TARGET
#include "simd.h"

#include "nets/layers.h"

const NetKernels OF_THIS_ISA(nets) = {
    .present = present,
    .weigh = weigh,
    .weigh_back = weigh_back,
    .weigh_step = weigh_step,
    .decorrelate = decorrelate,
    .activate = activate,
    .activate_back = activate_back,
    .penalise = penalise,
    .pool = pool,
    .pool_back = pool_back,
    .normalise = normalise,
    .normalise_back = normalise_back,
    .drop = drop,
    .draw_bits = draw_bits,
    .softmax = softmax,
    .compare = compare,
};
#endif
