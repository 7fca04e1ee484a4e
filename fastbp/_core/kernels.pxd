# The declarations of csrc/kernels.h, which holds the contracts.
from libc.stdint cimport int64_t


cdef extern from "kernels.h" nogil:
    enum:
        FBP_LINE, FBP_ALIGNMENT
        FBP_OUTPUT_LINEAR, FBP_OUTPUT_SOFTMAX
        FBP_F64, FBP_F32, FBP_I8, FBP_U8, FBP_I16, FBP_U16, FBP_I32, FBP_I64
        FBP_SET, FBP_ADD, FBP_SUBTRACT

    ctypedef struct fbp_columns:
        char* data
        ptrdiff_t row_bytes, column_bytes, count
        int type
        const double* offset
        const double* gain

    ctypedef struct fbp_product:
        ptrdiff_t m, n, k
        const void* a
        ptrdiff_t a_row, a_step
        const void* b
        void* c
        ptrdiff_t c_row
        int mode
        const void* slopes
        ptrdiff_t b_gap

    ctypedef struct fbp_loss:
        int kind, output
        double threshold
        const double* output_weights

    ctypedef struct fbp_pairs:
        const char* left
        const char* right
        ptrdiff_t n_left, n_right, channels, channel_bytes
        int triangular

    ctypedef struct fbp_gram_part:
        fbp_pairs held, streamed
        ptrdiff_t first_held, n_held, first_streamed, n_streamed, padded_held
        double* sums

    ctypedef struct fbp_update:
        ptrdiff_t n
        void* weights
        void* mean
        void* square
        const void* gradient
        const void* penalty
        const void* trainable
        double gradient_scale, rate, mean_decay, square_decay, epsilon

    ctypedef struct fbp_recurrence:
        void* ring
        void* out
        const void* gains
        const void* roots
        const ptrdiff_t* lags
        const ptrdiff_t* sources
        ptrdiff_t n, rows, time, mask, channels, n_scored, n_taps

    ctypedef struct fbp_kernels:
        const char* isa
        int itemsize, lanes, rows_per_tile, held_group, streamed_group
        int (*pack)(const fbp_columns*, const int64_t*, ptrdiff_t, ptrdiff_t, void*) nogil
        void (*unpack)(const void*, ptrdiff_t, const fbp_columns*, ptrdiff_t) nogil
        int (*read_row)(const fbp_columns*, ptrdiff_t, void*, ptrdiff_t) nogil
        void (*write_row)(const void*, ptrdiff_t, const fbp_columns*, ptrdiff_t) nogil
        void (*spread)(const void*, ptrdiff_t, void*) nogil
        void (*collect)(const void*, ptrdiff_t, void*) nogil
        void (*fill)(void*, ptrdiff_t, double) nogil
        void (*multiply)(const void*, const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, void*) nogil
        void (*accumulate)(const void*, ptrdiff_t, double, int, double*) nogil
        void (*moments)(const void*, const void*, ptrdiff_t, ptrdiff_t, void*) nogil
        void (*product)(const fbp_product*) nogil
        void (*outer)(const void*, ptrdiff_t, ptrdiff_t, const void*, ptrdiff_t, ptrdiff_t, int,
                      void*, void*) nogil
        void (*row_forward)(const void*, ptrdiff_t, const void*, ptrdiff_t, const void*,
                            void*) nogil
        void (*row_backward)(const void*, ptrdiff_t, const void*, ptrdiff_t, const void*,
                             void*) nogil
        void (*row_outer)(const void*, ptrdiff_t, int, const void*, ptrdiff_t, void*) nogil
        void (*activate)(int, void*, void*, ptrdiff_t, ptrdiff_t) nogil
        void (*output)(int, void*, void*, ptrdiff_t, ptrdiff_t) nogil
        void (*loss)(const fbp_loss*, void*, const void*, const void*, ptrdiff_t, ptrdiff_t,
                     void*, void*, void*) nogil
        void (*factor)(const void*, const void*, int, ptrdiff_t, ptrdiff_t, void*) nogil
        void (*gram)(const fbp_gram_part*, ptrdiff_t, ptrdiff_t, void*) nogil
        int (*substitute)(const void*, void*, void*) nogil
        void (*sgd)(const fbp_update*) nogil
        void (*adam)(const fbp_update*) nogil
        double (*rprop)(const void*, ptrdiff_t, double, int, void*, void*, void*) nogil
        void (*turn_products)(const void*, const void*, const ptrdiff_t*, ptrdiff_t, ptrdiff_t,
                              void*, ptrdiff_t) nogil
        ptrdiff_t (*recur)(const fbp_recurrence*) nogil
