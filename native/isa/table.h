/* Compiles every kernel for the including file's instruction set. */
#include "kernels.h"
#include "simd.h"

#include "embedding/passes.h"

#include "embedding/changes.h"

#include "downpour/rows.h"
#include "language/master.h"
#include "language/network.h"
#include "leabra/cortex.h"
#include "linear/columns.h"
#include "linear/conjugate.h"
#include "linear/scores.h"
#include "linear/widths.h"
#include "nets/layers.h"
#include "online/examples.h"
#include "online/sentences.h"

static const Kernels table = {
    .linear = {
        .dual_visit = dual_visit,
        .newton_evaluate = newton_evaluate,
        .newton_multiply = newton_multiply,
        .conjugate_begin = conjugate_begin,
        .conjugate_move = conjugate_move,
        .conjugate_turn = conjugate_turn,
        .lasso_expand = lasso_expand,
        .lasso_visit = lasso_visit,
        .lasso_spread = lasso_spread,
        .add_scores = add_scores,
        .squared_norms = squared_norms,
        .column_moments = column_moments,
        .extrapolate = extrapolate,
    },
    .online = {
        .learn_examples = learn_examples,
        .learn_sentences = learn_sentences,
        .tag_sentences = tag_sentences,
    },
    .embedding = {
        .learn_in_batches = learn_in_batches,
        .learn_pairs = learn_pairs,
        .learn_bags = learn_bags,
        .find_changes = find_changes,
        .add_changes = add_changes,
        .apply_changes = apply_changes,
    },
    .language = {
        .run_network = run_network,
        .weigh_changes = weigh_changes,
        .follow_changes = follow_changes,
    },
    .downpour = {
        .take_changes = take_changes,
        .apply_push = apply_push,
        .adopt_rows = adopt_rows,
    },
    .nets = NET_KERNELS,
    .leabra = LEABRA_KERNELS,
};
