"""Integrates a pendulum whose acceleration is a fastbp model, without the GIL."""
from fastbp cimport FASTBP_OK, fastbp_from_capsule, fastbp_model


cdef int rate(const fastbp_model* force, const double* x, double* out) noexcept nogil:
    out[0] = x[1]
    return force.predict(force.state, x, &out[1])


def integrate(model, double angle, double speed, double duration, long n_steps):
    """The angle and the speed after `duration`, by the midpoint rule."""
    cdef const fastbp_model* force = fastbp_from_capsule(model.capsule)
    if force.n_inputs != 2 or force.n_outputs != 1:
        raise ValueError("The model must map (angle, speed) to the acceleration.")
    cdef double[2] x = [angle, speed]
    cdef double[2] middle, slope
    cdef double step = duration / n_steps
    cdef int i, status = FASTBP_OK
    with nogil:
        for _ in range(n_steps):
            status |= rate(force, x, slope)
            for i in range(2):
                middle[i] = x[i] + step / 2 * slope[i]
            status |= rate(force, middle, slope)
            for i in range(2):
                x[i] += step * slope[i]
    if status != FASTBP_OK:
        raise ValueError("The state is not finite.")
    return x[0], x[1]
