/* Every kernel of nets/api.h. */
#include <math.h>
#include <string.h>

#include "products.h"

#define SPAN LANES

#include "nets/activations.h"
#include "nets/contrast.h"
#include "nets/decorrelate.h"
#include "nets/fields.h"
#include "nets/gallery.h"
#include "nets/noise.h"
#include "nets/pools.h"

#undef SPAN

#define NET_KERNELS                                                                            \
    {                                                                                          \
        present, weigh, weigh_back, weigh_step, decorrelate, activate, activate_back,          \
            penalise, pool, pool_back, normalise, normalise_back, drop, draw_bits, softmax,    \
            compare                                                                            \
    }
