/* The C interface of fastbp's networks and ensembles. There is nothing to link.
 *
 * `model.capsule` holds a fastbp_model, which is valid while the capsule or the model lives. Its
 * functions need no GIL and start no threads. Any number of threads may call them at once, as long
 * as none changes the model meanwhile. Buffers are contiguous, row-major and in the user's units.
 */
#ifndef FASTBP_H
#define FASTBP_H

#include <stddef.h>

/* A later version only adds members at the end of the struct. */
#define FASTBP_INTERFACE_VERSION 1
#define FASTBP_CAPSULE_NAME "fastbp.model"

#ifdef __cplusplus
extern "C" {
#endif

/* What each function returns. On failure, it fills its results with NaN. */
enum fastbp_status {
    FASTBP_OK = 0,
    FASTBP_NOT_FINITE = 1, /* an input is NaN or infinite, or overflows the model's dtype */
    FASTBP_NO_MEMORY = 2,
    FASTBP_BAD_ARGUMENT = 3
};

/* The default is the squared loss for a linear output, and else the cross-entropy. */
enum fastbp_loss { FASTBP_DEFAULT_LOSS, FASTBP_SQUARED, FASTBP_HUBER, FASTBP_CROSS_ENTROPY };

typedef struct {
    int version;
    ptrdiff_t n_inputs, n_outputs;
    ptrdiff_t n_weights; /* zero for an ensemble */
    void *state;

    /* One row. A classifier gives probabilities. y may be x. */
    int (*predict)(void *state, const double *x, double *y);
    /* dy/dx at one row, n_outputs by n_inputs. It must not overlap x. */
    int (*jacobian)(void *state, const double *x, double *jacobian);
    /* The mean loss over n_rows of x and y, and its n_weights derivatives, as Network.gradient
     * gives them. `kind` is an enum fastbp_loss; only Huber's reads `threshold`. NaN in y marks a
     * missing cell. Three pointers may be NULL: `weights` for the network's own, `sample_weight`
     * for equal weights, and `gradient` for the loss alone.
     * An ensemble has NULL in place of this function. */
    int (*gradient)(void *state, const double *weights, ptrdiff_t n_rows, const double *x,
                    const double *y, const double *sample_weight, int kind, double threshold,
                    double *loss, double *gradient);
} fastbp_model;

#ifdef Py_PYTHON_H
/* The struct in `model.capsule`, or NULL with an exception set. Needs the GIL. */
static inline const fastbp_model *fastbp_from_capsule(PyObject *capsule)
{
    const fastbp_model *model =
        (const fastbp_model *)PyCapsule_GetPointer(capsule, FASTBP_CAPSULE_NAME);
    if (model && model->version < FASTBP_INTERFACE_VERSION) {
        PyErr_SetString(PyExc_RuntimeError, "This code was built for a newer fastbp. Upgrade it.");
        return NULL;
    }
    return model;
}
#endif

#ifdef __cplusplus
}
#endif

#endif
