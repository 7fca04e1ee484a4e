"""Sums over rows of every entry of one list of pair products times every entry of another."""
import numpy as np

cimport cython
cimport numpy as cnp

from .runtime cimport ceiling

cnp.import_array()

cdef enum:
    # Bytes of one entry over a batch of rows. Longer runs are summed across the lanes less often;
    # a streamed group of them must stay in the level 1 cache.
    RUN_BYTES = 2048
    # Entries held at once. More rebuild the streamed ones less often, but must stay in level 2.
    MOST_HELD = 144

# Building an entry's channel costs about this many of the multiply-adds that use it.
cdef double BUILD_WORK = 4


@cython.final
@cython.auto_pickle(False)
cdef class PairSums:
    """The sum for entries (i, j) and (h, k) is sums[first_places[i, j] + second_places[h, k]]."""


cdef ptrdiff_t batch_rows(const fbp_kernels* k) noexcept nogil:
    """The most rows that `add_share` takes."""
    return RUN_BYTES // k.itemsize


cdef ptrdiff_t scratch_bytes(const fbp_kernels* k) noexcept nogil:
    return (MOST_HELD + k.streamed_group) * RUN_BYTES


cdef inline ptrdiff_t count(const fbp_pairs* pairs) noexcept nogil:
    if pairs.triangular:
        return pairs.n_left * (pairs.n_left + 1) // 2
    return pairs.n_left * pairs.n_right


cdef double row_work(const fbp_kernels* k, const fbp_pairs* held,
                     const fbp_pairs* streamed) noexcept:
    cdef double n_held = ceiling(count(held), k.held_group) * k.held_group
    cdef double n_streamed = ceiling(count(streamed), k.streamed_group) * k.streamed_group
    cdef double built = (n_held * held.channels
                         + n_streamed * streamed.channels * ceiling(count(held), MOST_HELD))
    return (n_held * n_streamed + BUILD_WORK * built) * k.itemsize / 4


cdef object places(const fbp_pairs* pairs, ptrdiff_t group, ptrdiff_t group_step, ptrdiff_t step):
    table = np.empty((pairs.n_left, pairs.n_right), np.intp)
    cdef ptrdiff_t* place = <ptrdiff_t*>cnp.PyArray_DATA(table)
    cdef ptrdiff_t i, j, entry = 0, n = pairs.n_right
    for i in range(pairs.n_left):
        for j in range(n):
            if pairs.triangular and j < i:
                place[i * n + j] = place[j * n + i]
            else:
                place[i * n + j] = entry // group * group_step + entry % group * step
                entry += 1
    return table


cdef PairSums pair_sums(const fbp_kernels* k, fbp_pairs first, fbp_pairs second):
    """Zeroed sums for two lists, with whichever is cheaper to hold as the held one."""
    cdef PairSums result = PairSums()
    cdef fbp_gram_part* whole = &result.whole
    cdef bint swapped = row_work(k, &second, &first) < row_work(k, &first, &second)
    cdef ptrdiff_t held_group = k.held_group, streamed_group = k.streamed_group
    whole.held = second if swapped else first
    whole.streamed = first if swapped else second
    whole.n_held, whole.n_streamed = count(&whole.held), count(&whole.streamed)
    whole.padded_held = ceiling(whole.n_held, held_group) * held_group
    result.k = k
    result.row_work = row_work(k, &whole.held, &whole.streamed)
    result.sums = np.zeros(
        whole.padded_held * ceiling(whole.n_streamed, streamed_group) * streamed_group)
    whole.sums = <double*>cnp.PyArray_DATA(result.sums)
    held = places(&whole.held, held_group, held_group * streamed_group, 1)
    streamed = places(&whole.streamed, streamed_group, streamed_group * whole.padded_held,
                      held_group)
    result.first_places, result.second_places = (streamed, held) if swapped else (held, streamed)
    return result


cdef void add_share(const fbp_kernels* k, const fbp_gram_part* whole, ptrdiff_t share,
                    ptrdiff_t shares, ptrdiff_t rows, ptrdiff_t tile_bytes,
                    char* scratch) noexcept nogil:
    """Adds a batch of rows to one share of the sums. No sum depends on how they are shared."""
    cdef fbp_gram_part part = whole[0]
    cdef ptrdiff_t held_groups = whole.padded_held // k.held_group
    cdef ptrdiff_t streamed_groups = ceiling(whole.n_streamed, k.streamed_group)
    cdef ptrdiff_t panels = ceiling(whole.padded_held, MOST_HELD), panel, first, stop
    # The shares cut one sequence: each panel of held entries against each streamed group.
    cdef ptrdiff_t share_first = panels * streamed_groups * share // shares
    cdef ptrdiff_t share_stop = panels * streamed_groups * (share + 1) // shares
    for panel in range(share_first // streamed_groups, ceiling(share_stop, streamed_groups)):
        part.first_held = held_groups * panel // panels * k.held_group
        part.n_held = held_groups * (panel + 1) // panels * k.held_group - part.first_held
        first = max(share_first - panel * streamed_groups, 0)
        stop = min(share_stop - panel * streamed_groups, streamed_groups)
        part.first_streamed = first * k.streamed_group
        part.n_streamed = (stop - first) * k.streamed_group
        if stop > first:
            k.gram(&part, rows, tile_bytes, scratch)
