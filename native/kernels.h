/* Declares everything that Python calls. cffi reads this file too, without its preprocessor lines.
 * Outputs come first, shapes are in brackets, and the caller owns all memory. */
#ifndef CHARES_KERNELS_H
#define CHARES_KERNELS_H
#include <stdint.h>

/* Sparse rows in CSR form. Within a row, no id repeats. */
typedef struct {
    int64_t count;
    const int64_t *offsets; /* [count + 1] */
    const int32_t *ids;     /* [offsets[count]] */
    const float *values;    /* [offsets[count]], or NULL when all are 1 */
} Rows;

/* Each header may use the types of those above it. */
#include "lexicon/api.h"
#include "parse/api.h"
#include "features/api.h"
#include "tagging/api.h"
#include "linear/api.h"
#include "linear/solvers.h"
#include "online/api.h"
#include "crf/api.h"
#include "tree/api.h"
#include "embedding/api.h"
#include "language/api.h"
#include "ngram/api.h"
#include "downpour/api.h"
#include "vision/api.h"
#include "leabra/api.h"

/* These kernels are compiled once for each instruction set. */
typedef struct {
    const LinearKernels *linear;
    const OnlineKernels *online;
    const EmbeddingKernels *embedding;
    const LanguageKernels *language;
    const DownpourKernels *downpour;
    const VisionKernels *vision;
    const LeabraKernels *leabra;
    const TreeKernels *tree;
    const CrfKernels *crf;
} Kernels;

/* Each returns NULL if this processor cannot run its instruction set. */
const Kernels *baseline_kernels(void);
const Kernels *avx2_kernels(void);
const Kernels *avx512_kernels(void);

#endif
