/* Leabra's neurons and synapses (O'Reilly, Munakata, Frank, Hazy and others, Computational
 * Cognitive Neuroscience), for one column of a network. A whole network is a single column.
 *
 * Every column numbers all the units alike: area by area, and pool by pool, with each pool padded to
 * a multiple of 16. It runs some of the pools, and holds some of the synapses from those. */

/* The activation function: gain x / (gain x + 1), as blurred by noise. */
typedef struct {
    float gain, noise;
    float foot; /* twice its value at 0 */
} Response;

typedef struct {
    int64_t start, pools, units, width; /* the last two of a pool, without and with its padding */
    int64_t first, stop;                /* the pools that run here */
    int32_t is_shared;                  /* it runs on every column, and hears even this one by Link */
    float inhibition, pool_inhibition, feedback;
} Area;

/* Of an area or a pool. All but the last two are for an area alone. */
typedef struct {
    double given, heard; /* the sum of its net input from the synapses here, and from Links */
    double active, active_elsewhere; /* the sum of its activity */
    float excitation, inhibition;    /* mean g_e, and g_i */
    float mean, feedback;            /* of the activity, and what inhibition follows from it */
} Group;

/* The synapses of one pathway from one pool, as [units, count, width]: a row for each sender. */
typedef struct {
    int64_t sender, units;
    int64_t targets, count, width; /* the receiving pools start at Sheet.targets[targets + k] */
    int64_t weights, norms;        /* where its own begin */
    int64_t pathway;
} Fan;

/* What a trial starts afresh. Each is [size] unless said otherwise. */
typedef struct {
    float *activity, *sent, *excitation, *potential;
    float *given, *heard;  /* net input, from the synapses here and from Links */
    float *late;           /* [delay, size]; net input on its way */
    double *late_sums;     /* [delay, areas] */
    Group *areas, *pools;  /* [areas]; [size / 16], by where a pool starts */
} Moment;

typedef struct {
    int64_t size, area_count, fan_count;
    const Area *areas; /* the first is the input, and the last has the target */
    const Fan *fans;   /* by sender */
    const int64_t *targets;
    const float *scales; /* [pathways] */
    float *weights;      /* contrast-enhanced */
    Response response;
    float leak;
    int64_t delay; /* of every synapse, in cycles */
    Moment now;
    float *averages;     /* [3, size]: super-short, short and medium; NULL unless it is learning */
    const float *target; /* [size], or NULL in the minus phase */
    int64_t cycle;       /* of this trial */
    int64_t *changed;    /* scratch[size] */
    float *changes;      /* scratch[size] */
} Sheet;

/* The net input that one column gives to another. Its message is the sender's byte, a Tiding for
 * each area, and then the runs of 16 units that begin at `starts`. */
typedef struct {
    int64_t count;
    const int64_t *starts;
    uint8_t sender;
    int32_t is_own; /* it goes from a column to itself */
} Link;

typedef struct {
    double given, active;
} Tiding;

/* XCAL. The units' arrays are [size], and the synapses' are laid out as the weights. */
typedef struct {
    float *linear, *momenta;
    float *norms; /* for each sender of each fan, or NULL to leave the changes unnormalised */
    const float *recent, *slow, *hebbian; /* the short average with some medium; the long; its share */
    float rate, momentum;
} Plasticity;

typedef struct {
    /* A cycle is `send`, any messages, and `fire`. `run_cycles` runs cycles that have no messages. */
    void (*send)(Sheet *sheet);
    void (*tell)(uint8_t *message, const Sheet *sheet, const Link *link);
    void (*hear)(Sheet *sheet, const Link *link, const uint8_t *message);
    void (*fire)(Sheet *sheet);
    void (*run_cycles)(Sheet *sheet, int64_t cycles);

    void (*learn)(Sheet *sheet, const Plasticity *plasticity);
    /* The weights that are used, from linear ones. The count is a multiple of 16. */
    void (*enhance)(float *weights, const float *linear, int64_t count);
    void (*respond)(float *out, const Response *response, const float *drives, int64_t count);

    /* V1's simple cells compete. All three are [places, 4 angles, 16 images], and hold the stronger
     * of two polarities, since the other has no input. `scratch` is [2, places, 16]. */
    void (*compete)(float *activity, const Response *response, const float *strengths,
                    const float *by_neighbours, int64_t places, float *scratch);
} LeabraKernels;
