/* Compiles the embeddings' kernels for one instruction set. */
#include "isa/target.h"

#ifdef TARGET
#include "embedding/passes.h"

#include "embedding/changes.h"
#include "embedding/composing.h"

const EmbeddingKernels OF_THIS_ISA(embedding) = {
    .learn_in_batches = learn_in_batches,
    .learn_pairs = learn_pairs,
    .learn_bags = learn_bags,
    .learn_with_subwords = learn_with_subwords,
    .find_changes = find_changes,
    .add_changes = add_changes,
    .apply_changes = apply_changes,
};
#endif
