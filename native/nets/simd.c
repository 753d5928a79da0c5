/* Compiles the networks' layers for one instruction set. */
#include "isa/target.h"

#ifdef TARGET
#include <math.h>
#include <string.h>

#include "products.h"

#include "nets/activations.h"
#include "nets/contrast.h"
#include "nets/decorrelate.h"
#include "nets/affine.h"
#include "nets/batches.h"
#include "nets/dropout.h"
#include "nets/pooling.h"

const VisionKernels OF_THIS_ISA(nets) = {
    .load_batch = load_batch,
    .affine = affine,
    .affine_backward = affine_backward,
    .affine_update = affine_update,
    .decorrelate = decorrelate,
    .activate = activate,
    .activate_backward = activate_backward,
    .penalise = penalise,
    .pool = pool,
    .pool_backward = pool_backward,
    .normalise = normalise,
    .normalise_backward = normalise_backward,
    .dropout = dropout,
    .bernoulli = bernoulli,
    .softmax = softmax,
    .squared_error = squared_error,
};
#endif
