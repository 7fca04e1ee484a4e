/* Loops over lines and flat vectors. */
#ifndef FBP_ELEMENTWISE_H
#define FBP_ELEMENTWISE_H

#include "simd.h"

static void fill(void *tile, ptrdiff_t units, double value)
{
    for (ptrdiff_t i = 0; i < units * LINE; i += LANES) store((real *)tile + i, splat((real)value));
}

static void multiply(const void *a, const void *b, ptrdiff_t b_step, ptrdiff_t units,
                     ptrdiff_t rows, void *out)
{
    for (ptrdiff_t u = 0; u < units; u++)
        for (ptrdiff_t r = 0; r < rows; r += LANES)
            store((real *)out + u * LINE + r, load((const real *)a + u * LINE + r) *
                                                  load((const real *)b + u * b_step * LINE + r));
}

static void accumulate(const void *values, ptrdiff_t n, double scale, int mode, double *sums)
{
    if (mode == FBP_SET)
        for (ptrdiff_t i = 0; i < n; i++) sums[i] = ((const real *)values)[i] * scale;
    else
        for (ptrdiff_t i = 0; i < n; i++) sums[i] += ((const real *)values)[i] * scale;
}

static void moments(const void *tile, const void *row_weights, ptrdiff_t units, ptrdiff_t rows,
                    void *totals)
{
    unaligned_vec *restrict total = totals;
    for (ptrdiff_t u = 0; u < units; u++, total += 5)
        for (ptrdiff_t r = 0; r < rows; r += LANES) {
            const vec value = load((const real *)tile + u * LINE + r);
            const ivec present = (value == value) & first_lanes(rows - r);
            const vec x = only(present, value);
            const vec w = only(present, row_weights ? load((const real *)row_weights + r) : splat(1));
            total[0] = choose(present, at_most(x, total[0]), total[0]);
            total[1] = choose(present, at_least(x, total[1]), total[1]);
            total[2] += w;
            total[3] += w * x;
            total[4] += w * x * x;
        }
}

#endif
