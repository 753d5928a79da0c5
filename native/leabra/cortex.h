/* All of Leabra's kernels. */
#include <string.h>
#define SPAN LANES

#include "leabra/neuron.h"

#include "leabra/competition.h"
#include "leabra/sending.h"

#include "leabra/firing.h"
#include "leabra/learning.h"

#undef ALL
#undef SPAN
