/* Compiles Leabra's kernels for one instruction set. */
#include "isa/target.h"
#include "kernels.h"

#ifdef TARGET
#include "simd.h"

#include "leabra/cortex.h"

const LeabraKernels OF_THIS_ISA(leabra) = {
    .send = send_changes,
    .tell = tell,
    .hear = hear,
    .fire = fire,
    .run_cycles = run_cycles,
    .learn = learn_synapses,
    .enhance = enhance,
    .respond = respond,
    .compete = compete,
};
#endif
