/* Leabra's neurons and synapses (O'Reilly, Munakata, Frank, Hazy and others, Computational
 * Cognitive Neuroscience), for one column of a network. A whole network is a single column.
 *
 * Every column numbers all the units alike: area by area, and pool by pool, with each pool padded
 * to a multiple of 16. It runs some of the pools, and holds some of the synapses from those. */

/* Describes the activation function, which is gain x / (gain x + 1) blurred by noise. */
typedef struct {
    float gain, noise;
    float foot; /* This is twice its value at 0. */
} Nxx1;

typedef struct {
    /* The last two are a pool's size, without and with padding. */
    int64_t start, pools, units, width;
    int64_t first, stop;                /* These pools run here. */
    /* If so, it runs on every column, and gets even this one's input by a Link. */
    int32_t is_shared;
    float inhibition, pool_inhibition, feedback;
} Area;

/* Holds the totals and the inhibition of an area or a pool. A pool uses only the last two. */
typedef struct {
    double given, remote; /* These sum its net input from the synapses here, and from Links. */
    double active, active_elsewhere; /* These sum its activity. */
    float excitation, inhibition;    /* These are the mean g_e, and g_i. */
    float mean, feedback;            /* These are the mean activity and the feedback inhibition. */
} Group;

/* Locates one pathway's synapses from one pool, which are [units, count, width] by sender. */
typedef struct {
    int64_t sender, units;
    int64_t targets, count, width; /* Receiving pool k starts at targets[targets + k]. */
    int64_t weights, norms;        /* Its own weights and norms start here. */
    int64_t pathway;
} Synapses;

/* Holds the state that each trial starts afresh. Each array is [size] unless it says otherwise. */
typedef struct {
    float *activity, *sent, *excitation, *potential;
    float *given, *remote;  /* This is net input from the synapses here, and from Links. */
    float *late;           /* [delay, size]; net input on its way */
    double *late_sums;     /* [delay, areas] */
    Group *areas, *pools;  /* [areas]; [size / 16], by where a pool starts */
} TrialState;

typedef struct {
    int64_t size, area_count, projection_count;
    const Area *areas; /* The first is the input, and the last has the target. */
    const Synapses *projections;   /* They are sorted by sender. */
    const int64_t *targets;
    const float *scales; /* [pathways] */
    float *weights;      /* They are contrast-enhanced. */
    Nxx1 response;
    float leak;
    int64_t delay; /* Every synapse takes this many cycles. */
    TrialState now;
    float *averages;     /* [3, size]: super-short, short and medium; NULL unless it is learning */
    const float *target; /* [size], or NULL in the minus phase */
    int64_t cycle;       /* It counts this trial's cycles. */
    int64_t *changed;    /* scratch[size] */
    float *changes;      /* scratch[size] */
} ColumnState;

/* Describes the net input that one column gives to another. A message is the sender's byte, a
 * AreaTotals for each area, and then the runs of 16 units that begin at `starts`. */
typedef struct {
    int64_t count;
    const int64_t *starts;
    uint8_t sender;
    int32_t is_own; /* If so, it goes from a column to itself. */
} Link;

typedef struct {
    double given, active;
} AreaTotals;

/* Holds XCAL's state. The units' arrays are [size], and the synapses' are laid out as the
 * weights. */
typedef struct {
    float *linear, *momenta;
    /* There is one for each sender of each projection. With NULL, nothing is normalised. */
    float *norms;
    /* These are the short average mixed with the medium, the long average, and its weight. */
    const float *recent, *slow, *hebbian;
    float rate, momentum;
} Plasticity;

typedef struct {
    /* A cycle is `send`, any messages, and `fire`. `run_cycles` has no messages. */
    void (*send)(ColumnState *state);
    void (*pack_message)(uint8_t *message, const ColumnState *state, const Link *link);
    void (*unpack_message)(ColumnState *state, const Link *link, const uint8_t *message);
    void (*fire)(ColumnState *state);
    void (*run_cycles)(ColumnState *state, int64_t cycles);

    void (*learn)(ColumnState *state, const Plasticity *plasticity);
    /* Computes contrast-enhanced weights from linear ones. The count is a multiple of 16. */
    void (*enhance)(float *weights, const float *linear, int64_t count);
    void (*respond)(float *out, const Nxx1 *response, const float *drives, int64_t count);

    /* Lets V1's simple cells compete. All three arrays are [places, 4 angles, 16 images], and hold
     * the stronger of two polarities, since the other has no input. `scratch` is [2, places,
     * 16]. */
    void (*compete)(float *activity, const Nxx1 *response, const float *strengths,
                    const float *by_neighbours, int64_t places, float *scratch);
} LeabraKernels;
