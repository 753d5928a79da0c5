/* The layers of image networks.
 *
 * Activity is laid out as [height, width, channels, batch], so a vector holds one unit of several
 * images, and a row of a receptive field is one run of memory. The batch is a multiple of 16, and
 * only its first `count` images are real. Errors are derivatives of the loss, laid out alike. */

typedef enum {
    AS_LINEAR, AS_RELU, AS_LEAKY_RELU, AS_ELU, AS_SIGMOID, AS_TANH, AS_SOFTPLUS
} Activation;

/* Describes the windows through which a layer sees its input. All lie wholly inside it. */
typedef struct {
    int64_t height, width, channels; /* These are the input's sizes. */
    int64_t window_rows, window_columns, stride;      /* These are a window's. */
    int64_t rows, columns, units;    /* These are the output's. */
    int64_t batch;
    /* A place's weights are [a window's values + 1, pitch], with the biases last. */
    int64_t pitch; /* It is a multiple of 16. */
    /* It is the step from one place's weights to the next's, or 0 if all share them. */
    int64_t place_step;
} Geometry;

/* Holds images as they are stored, [count, height, width, channels]. */
typedef struct {
    const uint8_t *bytes; /* or NULL */
    const float *floats;  /* or NULL */
    int64_t height, width, channels;
    float gain, offset; /* The network sees gain x a stored value + offset. */
} ImageArray;

typedef struct {
    /* Fills out[height, width, channels, batch] with the chosen[count] images, and then with zeros.
     * Pixel (y, x) is sampled at views[n] x (y, x, 1), for views[count, 2, 3], by bilinear
     * interpolation or from the nearest edge. If `views` is NULL, each image is taken whole. */
    void (*load_batch)(float *out, int64_t height, int64_t width, int64_t batch,
                       const ImageArray *images, const int64_t *chosen, const float *views,
                       int64_t count);

    /* Computes the weighted sums of the windows, adds the biases, and applies the activation. */
    void (*affine)(float *out, const Geometry *geometry, const float *weights, const float *in,
                   Activation activation);
    /* Propagates errors back through those sums. */
    void (*affine_backward)(float *in_errors, const Geometry *geometry, const float *weights,
                            const float *errors);
    /* Adds `factor` times the gradient to the weights. scratch[columns, batch, pitch] starts as
     * zeros. */
    void (*affine_update)(float *weights, const Geometry *geometry, const float *in,
                          const float *errors, int64_t count, float factor, float *scratch);
    /* Writes to out[units, batch] the errors with which a dense layer steps as if its in[inputs,
     * batch] had been partly whitened. */
    void (*decorrelate)(float *out, const float *in, const float *errors, int64_t inputs,
                        int64_t units, int64_t batch, int64_t count);
    /* Adds the biases to values[units, batch], and applies the activation in place. */
    void (*activate)(float *values, const float *biases, int64_t units, int64_t batch,
                     Activation activation);
    /* Propagates errors back through the activation that gave the values. */
    void (*activate_backward)(float *errors, const float *values, int64_t size,
                              Activation activation);
    /* Shrinks each weight by the fraction `l2`, and then moves it towards zero by at most `l1`. */
    void (*penalise)(float *weights, int64_t size, float l1, float l2);

    /* Takes the maximum of each window or, if `by_length`, its L2 norm. */
    void (*pool)(float *out, const Geometry *geometry, const float *in, int by_length);
    void (*pool_backward)(float *in_errors, const Geometry *geometry, const float *in,
                          const float *out, const float *errors, int by_length);

    /* Subtracts the mean of the square around each place, and divides by the root of `least` plus
     * its mean square. maps[3, height, width, batch] keeps what the backward pass needs. */
    void (*normalise)(float *out, float *maps, const Geometry *geometry, const float *in,
                      float least);
    void (*normalise_backward)(float *in_errors, float *maps, const Geometry *geometry,
                               const float *out, const float *errors);

    /* Zeroes each value with that chance, and scales up the rest to compensate. The key is the
     * seed. */
    void (*dropout)(float *out, const float *in, int64_t size, float chance, uint64_t key);
    /* Writes 1 with each of the chances, and otherwise 0. */
    void (*bernoulli)(float *out, const float *chances, int64_t size, uint64_t key);

    /* Turns scores[classes, batch] into probabilities. */
    void (*softmax)(float *scores, int64_t classes, int64_t batch);
    /* Sets errors = found - wanted, over [units, batch]. Returns the real images' squared error. */
    double (*squared_error)(float *errors, const float *found, const float *wanted, int64_t units,
                            int64_t batch, int64_t count);
} VisionKernels;
