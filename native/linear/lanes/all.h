/* This file is included once for each WIDTH. A row of a table is PARTS vectors of SPAN lanes. */
#define PARTS (WIDTH / SPAN)
#define EACH_PART for (int p = 0; p < PARTS; p++)

/* Appends the width to a name, so that each width has its own copy. */
#define OWN(name) PASTE(name, WIDTH)
/* Points to row `i` of a table. */
#define AT(table, i) ((Floats *)((table) + (int64_t)(i) * WIDTH))
/* Calls a kernel's body, which is compiled separately for values that are all 1. */
#define BY_VALUES(body, ...) \
    (examples->rows.values ? OWN(body)(__VA_ARGS__, 0) : OWN(body)(__VA_ARGS__, 1))

#include "linear/lanes/compare.h"
#include "linear/lanes/products.h"

#include "linear/lanes/losses.h"

#include "linear/lanes/dual_step.h"

#include "linear/lanes/dual.h"
#include "linear/lanes/lasso.h"
#include "linear/lanes/newton.h"

#undef WIDTH
#undef SPAN
#undef Cell
