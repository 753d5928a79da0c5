/* The layers of image networks.
 *
 * Activity is laid out as [height, width, channels, batch], so a vector holds one unit of several
 * images, and a row of a receptive field is one run of memory. The batch is a multiple of 16, and
 * only its first `count` images are real. Errors are derivatives of the loss, laid out alike. */

typedef enum {
    AS_LINEAR,
    AS_RELU,
    AS_LEAKY_RELU,
    AS_ELU,
    AS_SIGMOID,
    AS_TANH,
    AS_SOFTPLUS
} Activation;

/* The windows on its input that a layer's places look through. All lie wholly inside it. */
typedef struct {
    int64_t height, width, channels; /* of the input */
    int64_t tall, wide, stride;      /* of a window */
    int64_t rows, columns, units;    /* of the output */
    int64_t batch;
    /* A place's weights are [tall * wide * channels + 1, pitch], with the biases last. */
    int64_t pitch; /* a multiple of 16 */
    int64_t apart; /* from one place's weights to the next's, or 0 if all share them */
} Fields;

/* Images as they are stored, [count, height, width, channels]. */
typedef struct {
    const uint8_t *bytes; /* or NULL */
    const float *floats;  /* or NULL */
    int64_t height, width, channels;
    float gain, offset; /* from a stored value to what the network sees */
} Gallery;

typedef struct {
    /* out[height, width, channels, batch] shows the chosen[count] images, and then zeros. Its pixel
     * (y, x) is the image's at views[n] x (y, x, 1), for views[count, 2, 3], between pixels or at
     * the nearest edge. If `views` is NULL, it is the whole image. */
    void (*present)(float *out, int64_t height, int64_t width, int64_t batch,
                    const Gallery *gallery, const int64_t *chosen, const float *views,
                    int64_t count);

    /* Weighted sums of the windows, then the biases, then the activation. */
    void (*weigh)(float *out, const Fields *fields, const float *weights, const float *in,
                  Activation activation);
    /* The transpose of those sums. */
    void (*weigh_back)(float *in_errors, const Fields *fields, const float *weights,
                       const float *errors);
    /* Adds `factor` times the derivatives by the weights. scratch[columns, batch, pitch] starts as
     * zeros. */
    void (*weigh_step)(float *weights, const Fields *fields, const float *in, const float *errors,
                       int64_t count, float factor, float *scratch);
    /* out[units, batch] = the errors with which a dense layer's step is as if its in[inputs, batch]
     * were nearer to white. */
    void (*decorrelate)(float *out, const float *in, const float *errors, int64_t inputs,
                        int64_t units, int64_t batch, int64_t count);
    /* In place, on values[units, batch]. The biases are added first. */
    void (*activate)(float *values, const float *biases, int64_t units, int64_t batch,
                     Activation activation);
    /* Takes errors back through the activation that gave the values. */
    void (*activate_back)(float *errors, const float *values, int64_t size, Activation activation);
    /* Each weight shrinks by the share `l2`, and then moves towards zero by at most `l1`. */
    void (*penalise)(float *weights, int64_t size, float l1, float l2);

    /* The largest of each window or, if `by_length`, the root of its sum of squares. */
    void (*pool)(float *out, const Fields *fields, const float *in, int by_length);
    void (*pool_back)(float *in_errors, const Fields *fields, const float *in, const float *out,
                      const float *errors, int by_length);

    /* Takes away the mean of the square around each place, and divides by the root of `least` plus
     * its mean square. maps[3, height, width, batch] keeps what the way back needs. */
    void (*normalise)(float *out, float *maps, const Fields *fields, const float *in, float least);
    void (*normalise_back)(float *in_errors, float *maps, const Fields *fields, const float *out,
                           const float *errors);

    /* Each value becomes 0 with that chance, and the rest grow to make up. The key fixes which. */
    void (*drop)(float *out, const float *in, int64_t size, float chance, uint64_t key);
    /* 1 with each of the chances, and otherwise 0. */
    void (*draw_bits)(float *out, const float *chances, int64_t size, uint64_t key);

    /* Turns scores[classes, batch] into probabilities. */
    void (*softmax)(float *scores, int64_t classes, int64_t batch);
    /* errors = found - wanted, over [units, batch]. Returns the sum of the real ones' squares. */
    double (*compare)(float *errors, const float *found, const float *wanted, int64_t units,
                      int64_t batch, int64_t count);
} NetKernels;
