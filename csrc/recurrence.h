/* Forward sensitivities of a network with feedback, with the weights on the lanes. */
#ifndef FBP_RECURRENCE_H
#define FBP_RECURRENCE_H

#include "simd.h"

static void turn_products(const void *left, const void *right, const ptrdiff_t *pairs, ptrdiff_t n,
                          ptrdiff_t rows, void *out, ptrdiff_t out_step)
{
    for (ptrdiff_t w = 0; w < n; w += LANES)
        for (ptrdiff_t r = 0; r < rows; r += LANES) {
            vec v[LANES];
            UNROLL for (int i = 0; i < LANES; i++) {
                const ptrdiff_t *pair = pairs + 2 * smaller(w + i, n - 1);
                v[i] = load((const real *)left + pair[0] * LINE + r) *
                       load((const real *)right + pair[1] * LINE + r);
            }
            transpose(v);
            UNROLL for (int i = 0; i < LANES; i++)
                store((real *)out + (r + i) * out_step * LINE + w, v[i]);
        }
}

/* nv vectors of every line, a constant, from lane `first` on. */
INLINE ptrdiff_t recur_strip(const fbp_recurrence *restrict p, ptrdiff_t first, const int nv)
{
    real *const ring = (real *)p->ring + first, *const out = (real *)p->out + first;
    ptrdiff_t kept = 0;
    for (ptrdiff_t r = 0; r < p->rows; r++)
        for (ptrdiff_t c = 0; c < p->channels; c++) {
            const real *gains = (const real *)p->gains + c * p->n_taps * LINE + r;
            real *own = ring + (((p->time + r) & p->mask) * p->channels + c) * LINE;
            vec sum[4];
            UNROLL for (int v = 0; v < nv; v++) sum[v] = load(own + v * LANES);
            /* Short lags come first in the list, and their rows are the last to be ready. */
            for (ptrdiff_t j = p->n_taps - 1; j >= 0; j--) {
                const ptrdiff_t row = (p->time + r - p->lags[j]) & p->mask;
                const real *past = ring + (row * p->channels + p->sources[j]) * LINE;
                const vec gain = splat(gains[j * LINE]);
                UNROLL for (int v = 0; v < nv; v++) sum[v] += gain * load(past + v * LANES);
            }
            UNROLL for (int v = 0; v < nv; v++) store(own + v * LANES, sum[v]);
            const real root = c < p->n_scored ? ((const real *)p->roots)[c * LINE + r] : 0;
            if (root == 0) continue;
            UNROLL for (int v = 0; v < nv; v++) store(out + kept * LINE + v * LANES, sum[v] * root);
            kept++;
        }
    return kept;
}

static ptrdiff_t recur(const fbp_recurrence *p)
{
    ptrdiff_t kept = 0;
    for (ptrdiff_t first = 0; first < p->n; first += 4 * LANES)
        switch (smaller(vectors_for(p->n - first), 4)) {
#define CASE(nv) case nv: kept = recur_strip(p, first, nv); break
            CASE(1); CASE(2); CASE(3); CASE(4);
#undef CASE
        }
    return kept;
}

#endif
