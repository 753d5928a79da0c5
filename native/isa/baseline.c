/* What every 64-bit processor has: SSE2 on x86, NEON on Arm. */
#define LANES 4
#define TARGET
#include "isa/table.h"

const Kernels *baseline_kernels(void) { return &table; }
