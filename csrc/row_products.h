/* Products for one data row, with the units on the lanes. A layer with one output has contiguous
 * weights, so there its inputs go on the lanes instead. */
#ifndef FBP_ROW_PRODUCTS_H
#define FBP_ROW_PRODUCTS_H

#include "simd.h"

/* The lanes sum to the dot product of n reals. */
INLINE vec dot_lanes(const real *a, const real *b, ptrdiff_t n)
{
    vec sum = splat(0);
    ptrdiff_t i = 0;
    if (n >= 8 * LANES) { /* four chains hide the latency */
        vec chains[4] = {{0}};
        for (; i + 4 * LANES <= n; i += 4 * LANES)
            UNROLL for (int c = 0; c < 4; c++)
                chains[c] += load(a + i + c * LANES) * load(b + i + c * LANES);
        sum = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    }
    for (; i + LANES <= n; i += LANES) sum += load(a + i) * load(b + i);
    if (i < n) sum += load_part(a + i, n - i) * load_part(b + i, n - i);
    return sum;
}

INLINE void add_input(real x, const real *w, const int nv, ptrdiff_t tail, vec *sum)
{
    UNROLL for (int v = 0; v < nv; v++)
        sum[v] += x * (v < nv - 1 ? load(w + v * LANES) : load_part(w + v * LANES, tail));
}

/* nv vectors of outputs, a constant; the last has `tail` lanes. Several chains hide the latency. */
INLINE void row_strip(const real *x, ptrdiff_t n_in, const real *w, ptrdiff_t n_out, const int nv,
                      ptrdiff_t tail, const real *start, real *out)
{
    const int chains = nv <= 2 ? 4 : 2;
    vec sum[4][4] = {{{0}}};
    UNROLL for (int v = 0; v < nv; v++)
        if (start) sum[0][v] = load_part(start + v * LANES, v < nv - 1 ? LANES : tail);
    for (; n_in >= chains; n_in -= chains)
        UNROLL for (int c = 0; c < chains; c++, w += n_out) add_input(*x++, w, nv, tail, sum[c]);
    if (n_in > 0) add_input(x[0], w, nv, tail, sum[1]);
    if (n_in > 1) add_input(x[1], w + n_out, nv, tail, sum[2]);
    if (n_in > 2) add_input(x[2], w + 2 * n_out, nv, tail, sum[3]);
    UNROLL for (int v = 0; v < nv; v++)
        store(out + v * LANES, chains == 2 ? sum[0][v] + sum[1][v]
                                           : (sum[0][v] + sum[1][v]) + (sum[2][v] + sum[3][v]));
}

static void row_forward(const void *x, ptrdiff_t n_in, const void *weights, ptrdiff_t n_out,
                        const void *start, void *out)
{
    if (n_out == 1) {
        store(out, sum_lanes(dot_lanes(weights, x, n_in)) + (start ? *(const real *)start : 0));
        return;
    }
    for (ptrdiff_t j = 0; j < n_out; j += 4 * LANES) {
        const ptrdiff_t n = smaller(n_out - j, 4 * LANES), nv = vectors_for(n);
        const real *w = (const real *)weights + j, *first = start ? (const real *)start + j : NULL;
        switch (nv) {
#define CASE(nv) \
    case nv: row_strip(x, n_in, w, n_out, nv, n - (nv - 1) * LANES, first, (real *)out + j); break
            CASE(1); CASE(2); CASE(3); CASE(4);
#undef CASE
        }
    }
}

/* Lane u < n is the dot product of the deltas with row u of w. */
INLINE vec dot_rows(const real *w, ptrdiff_t n, const real *deltas, ptrdiff_t n_out)
{
    const ptrdiff_t last = (vectors_for(n_out) - 1) * LANES, tail = n_out - last;
    vec dots[LANES], delta = load_part(deltas + last, tail);
    UNROLL for (int u = 0; u < LANES; u++)
        dots[u] = u < n ? load_part(w + u * n_out + last, tail) * delta : splat(0);
    for (ptrdiff_t j = 0; j < last; j += LANES) {
        delta = load(deltas + j);
        UNROLL for (int u = 0; u < LANES; u++)
            if (u < n) dots[u] += load(w + u * n_out + j) * delta;
    }
    return sum_each(dots, LANES);
}

static void row_backward(const void *weights, ptrdiff_t n_in, const void *deltas, ptrdiff_t n_out,
                         const void *slopes, void *out)
{
    for (ptrdiff_t i = 0; i < n_in; i += LANES) {
        const real *w = (const real *)weights + i * n_out;
        const ptrdiff_t n = smaller(n_in - i, LANES);
        const vec sums = n_out == 1   ? load_part(w, n) * *(const real *)deltas
                         : n == LANES ? dot_rows(w, LANES, deltas, n_out)
                                      : dot_rows(w, n, deltas, n_out);
        store((real *)out + i, slopes ? sums * load((const real *)slopes + i) : sums);
    }
}

static void row_outer(const void *inputs, ptrdiff_t n_in, int biased, const void *deltas,
                      ptrdiff_t n_out, void *gradient)
{
    const real *x = inputs, *d = deltas;
    real *out = gradient;
    if (n_out == 1) {
        for (ptrdiff_t i = 0; i < n_in; i += LANES)
            store_part(out + i, load(x + i) * d[0], smaller(n_in - i, LANES));
        if (biased) out[n_in] = d[0];
        return;
    }
    const ptrdiff_t last = (vectors_for(n_out) - 1) * LANES, tail = n_out - last;
    const vec end = load(d + last);
    for (ptrdiff_t i = 0; i < n_in + biased; i++, out += n_out) {
        const real scale = i < n_in ? x[i] : 1;
        for (ptrdiff_t j = 0; j < last; j += LANES) store(out + j, scale * load(d + j));
        store_part(out + last, scale * end, tail);
    }
}

#endif
