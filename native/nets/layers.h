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
