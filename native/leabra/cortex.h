/* All of Leabra's kernels. */
#include <string.h>
#define SPAN LANES

#include "leabra/neuron.h"

#include "leabra/competition.h"
#include "leabra/sending.h"

#include "leabra/firing.h"
#include "leabra/learning.h"

#define LEABRA_KERNELS \
    {send_changes, tell, hear, fire, run_cycles, learn_synapses, enhance, respond, compete}

#undef ALL
#undef SPAN
