/* Compiles Leabra's kernels for one instruction set. */
#include "isa/target.h"

#ifdef TARGET
#include <string.h>

#include "leabra/activation.h"

#include "leabra/competition.h"
#include "leabra/sending.h"

#include "leabra/firing.h"
#include "leabra/learning.h"

const LeabraKernels OF_THIS_ISA(leabra) = {
    .send = send_changes,
    .pack_message = pack_message,
    .unpack_message = unpack_message,
    .fire = fire,
    .run_cycles = run_cycles,
    .learn = learn_synapses,
    .enhance = enhance,
    .respond = respond,
    .compete = compete,
};
#endif
