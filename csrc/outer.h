/* The weight gradient: every input's line against every delta's. */
#ifndef FBP_OUTER_H
#define FBP_OUTER_H

#include "products.h"

/* Deltas that stay in the level 1 cache while the inputs pass. */
#define CACHED_LINES 96

/* out[i * n_streamed + j] (mode) the dot product of held[i] and streamed[j], over nv vectors. The
 * held line stays in registers, and LANES dots are summed across at once. */
INLINE void dot_lines(const real *held, ptrdiff_t n_held, const real *streamed, ptrdiff_t n_streamed,
                      const int nv, int mode, real *out)
{
    const real *const end = streamed + n_streamed * LINE, *next = end;
    vec line[LINE_VECTORS] = {{0}};
    for (ptrdiff_t left = n_held * n_streamed; left > 0; left -= LANES, out += LANES) {
        vec dots[LANES];
        UNROLL for (int i = 0; i < LANES; i++) {
            dots[i] = splat(0);
            if (i >= left) continue;
            if (next == end) {
                UNROLL for (int v = 0; v < nv; v++) line[v] = load(held + v * LANES);
                held += LINE, next = streamed;
            }
            dots[i] = line[0] * load(next);
            UNROLL for (int v = 1; v < nv; v++) dots[i] += line[v] * load(next + v * LANES);
            next += LINE;
        }
        vec sums = sum_each(dots, LANES);
        if (mode == FBP_ADD) sums += load_part(out, smaller(left, LANES));
        store_part(out, sums, smaller(left, LANES));
    }
}

static __attribute__((noinline)) void dots(const real *held, ptrdiff_t n_held, const real *streamed,
                                           ptrdiff_t n_streamed, ptrdiff_t rows, int mode, real *out)
{
    for (ptrdiff_t r = 0; r < rows; r += 4 * LANES, mode = FBP_ADD)
        switch (smaller(vectors_for(rows - r), 4)) {
#define CASE(nv) case nv: dot_lines(held + r, n_held, streamed + r, n_streamed, nv, mode, out); break
            CASE(1); CASE(2); CASE(3); CASE(4);
#undef CASE
        }
}

/* Turns up to LINE lines of `rows` rows into `rows` lines with the units on the lanes. */
static void transpose_tile(const real *tile, ptrdiff_t units, ptrdiff_t rows, real *out)
{
    for (ptrdiff_t u = 0; u < units; u += LANES)
        for (ptrdiff_t r = 0; r < rows; r += LANES) {
            vec v[LANES];
            UNROLL for (int i = 0; i < LANES; i++)
                v[i] = load(tile + smaller(u + i, units - 1) * LINE + r);
            transpose(v);
            UNROLL for (int i = 0; i < LANES; i++) store(out + (r + i) * LINE + u, v[i]);
        }
}

/* How many of the outputs go through the product, which must transpose their deltas and fills only
 * whole vectors. The others go through dots, which must be summed across. Costs are in tenths of a
 * cycle for one input. */
INLINE ptrdiff_t outputs_by_product(ptrdiff_t n_in, ptrdiff_t n_out, ptrdiff_t rows)
{
    const ptrdiff_t nv = vectors_for(rows), rest = (size_t)n_out % LANES;
    const ptrdiff_t dot = 4 * nv + 9 * ((nv + 3) / 4), call = 200, vector = 11 * rows / 2;
    const ptrdiff_t turn = 7 * STAGES * nv;
    const int spare_rest = n_in * (rest * dot + call) < n_in * vector + LANES * turn;
    const ptrdiff_t n = spare_rest ? n_out - rest : n_out;
    return vectors_for(n) * (n_in * vector + LANES * turn) + (n < n_out) * n_in * call <
                   n_in * n * dot ? n : 0;
}

static void outer(const void *inputs, ptrdiff_t n_in, ptrdiff_t all_inputs, const void *lines,
                  ptrdiff_t n_out, ptrdiff_t rows, int mode, void *result, void *scratch)
{
    const real *deltas = lines;
    real *gradient = result;
    const ptrdiff_t by_product = outputs_by_product(all_inputs, n_out, rows);
    if (by_product == 0 && n_out <= CACHED_LINES) {
        if (n_out == 1) dots(deltas, 1, inputs, n_in, rows, mode, gradient);
        else dots(inputs, n_in, deltas, n_out, rows, mode, gradient);
        return;
    }
    for (ptrdiff_t j = 0; j < by_product; j += LINE) {
        const fbp_product p = {
            .m = n_in, .n = smaller(by_product - j, LINE), .k = rows,
            .a = inputs, .a_row = LINE, .a_step = 1, .b = scratch,
            .c = gradient + j, .c_row = n_out, .mode = mode,
        };
        transpose_tile(deltas + j * LINE, p.n, rows, scratch);
        product(&p);
    }
    for (ptrdiff_t j = by_product; j < n_out; j += CACHED_LINES)
        for (ptrdiff_t i = 0; i < n_in; i++)
            dots((const real *)inputs + i * LINE, 1, deltas + j * LINE,
                 smaller(n_out - j, CACHED_LINES), rows, mode, gradient + i * n_out + j);
}

#endif
