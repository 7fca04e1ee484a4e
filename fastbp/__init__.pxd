# The C interface for Cython. include/fastbp.h holds the contracts; compile with
# fastbp.get_include() among the include folders.

cdef extern from "fastbp.h":
    const char* FASTBP_CAPSULE_NAME

    enum:
        FASTBP_INTERFACE_VERSION
        FASTBP_OK, FASTBP_NOT_FINITE, FASTBP_NO_MEMORY, FASTBP_BAD_ARGUMENT
        FASTBP_DEFAULT_LOSS, FASTBP_SQUARED, FASTBP_HUBER, FASTBP_CROSS_ENTROPY

    ctypedef struct fastbp_model:
        int version
        ptrdiff_t n_inputs, n_outputs, n_weights
        void* state
        int (*predict)(void* state, const double* x, double* y) noexcept nogil
        int (*jacobian)(void* state, const double* x, double* jacobian) noexcept nogil
        int (*gradient)(void* state, const double* weights, ptrdiff_t n_rows, const double* x,
                        const double* y, const double* sample_weight, int kind, double threshold,
                        double* loss, double* gradient) noexcept nogil

    const fastbp_model* fastbp_from_capsule(object capsule) except NULL
