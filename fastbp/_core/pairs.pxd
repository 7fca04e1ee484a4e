from .kernels cimport fbp_gram_part, fbp_kernels, fbp_pairs


cdef class PairSums:
    cdef const fbp_kernels* k
    cdef fbp_gram_part whole
    cdef object sums, first_places, second_places
    cdef double row_work


cdef ptrdiff_t batch_rows(const fbp_kernels* k) noexcept nogil
cdef ptrdiff_t scratch_bytes(const fbp_kernels* k) noexcept nogil
cdef PairSums pair_sums(const fbp_kernels* k, fbp_pairs first, fbp_pairs second)
cdef void add_share(const fbp_kernels* k, const fbp_gram_part* whole, ptrdiff_t share,
                    ptrdiff_t shares, ptrdiff_t rows, ptrdiff_t tile_bytes,
                    char* scratch) noexcept nogil
