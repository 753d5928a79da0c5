/* Compiles the label tree's kernels for one instruction set. */
#include "isa/target.h"

#ifdef TARGET
#include "tree/products.h"
#include "tree/slots.h"

#include "tree/descent.h"
#include "tree/search.h"

const TreeKernels OF_THIS_ISA(tree) = {
    .descend_siblings = descend_siblings,
    .collect_weights = collect_weights,
    .multiply_rows = multiply_rows,
    .add_rows = add_rows,
    .search_forest = search_forest,
};
#endif
