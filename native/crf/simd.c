/* Compiles the conditional random field for one instruction set. */
#include "isa/target.h"

#ifdef TARGET
#include "crf/lattice.h"

#include "crf/gradient.h"
#include "crf/inference.h"

const CrfKernels OF_THIS_ISA(crf) = {
    .add_gradient = add_gradient,
    .find_marginals = find_marginals,
    .find_span_chances = find_span_chances,
    .find_best = find_best,
    .add_and_dot = add_and_dot,
};
#endif
