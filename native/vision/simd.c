/* Compiles the networks' layers for one instruction set. */
#include "isa/target.h"

#ifdef TARGET
#include <math.h>
#include <string.h>

#include "products.h"

#include "vision/activations.h"
#include "vision/contrast.h"
#include "vision/decorrelate.h"
#include "vision/affine.h"
#include "vision/batches.h"
#include "vision/sampling.h"
#include "vision/pooling.h"

const VisionKernels OF_THIS_ISA(vision) = {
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
