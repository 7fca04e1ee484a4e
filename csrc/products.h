/* Matrix products with a tile. One register block serves the forward pass, backpropagation, the
 * weight gradient and the Cholesky factorisation. */
#ifndef FBP_PRODUCTS_H
#define FBP_PRODUCTS_H

#include "simd.h"

#define BLOCK_ROWS 6
/* With few data rows the forward pass takes taller blocks, which use more of each cache line of a. */
#define TALL_ROWS 12
/* One row of c alone takes this many vectors at once, or too few sums would be under way. */
#define WIDE_VECTORS (LINE_VECTORS < 8 ? LINE_VECTORS : 8)
#define BLOCK_VECTORS (REGISTERS == 32 ? 4 : 2)
/* Lines of b in one sweep: more would leave the level 1 cache, fewer would reload c more often. */
#define SWEEP_LINES 128

/* m rows by nv vectors of c, both constants; the last vector has `tail` lanes. */
INLINE void product_block(const fbp_product *p, const int m, const int nv, const int tail,
                          const real *a, real *c, const real *slopes)
{
    const ptrdiff_t a_row = m == TALL_ROWS ? 1 : p->a_row, a_step = p->a_step, c_row = p->c_row;
    const ptrdiff_t b_row = LINE + p->b_gap;
    const real *b = p->b, *const end = b + p->k * b_row;
    vec sum[TALL_ROWS][WIDE_VECTORS];
    UNROLL for (int i = 0; i < m; i++)
        UNROLL for (int v = 0; v < nv; v++) sum[i][v] = splat(0);

    for (; b < end; b += b_row, a += a_step) {
        vec line[WIDE_VECTORS];
        UNROLL for (int v = 0; v < nv; v++) line[v] = load(b + v * LANES);
        UNROLL for (int i = 0; i < m; i++) {
            const vec weight = splat(a[i * a_row]);
            UNROLL for (int v = 0; v < nv; v++) sum[i][v] += weight * line[v];
        }
    }

    if (p->mode != FBP_SET) {
        const real sign = p->mode == FBP_ADD ? 1 : -1;
        UNROLL for (int i = 0; i < m; i++)
            UNROLL for (int v = 0; v < nv; v++) {
                const real *old = c + i * c_row + v * LANES;
                sum[i][v] = sum[i][v] * sign + (v < nv - 1 ? load(old) : load_part(old, tail));
            }
    }
    if (slopes)
        UNROLL for (int i = 0; i < m; i++)
            UNROLL for (int v = 0; v < nv; v++) sum[i][v] *= load(slopes + i * LINE + v * LANES);
    UNROLL for (int i = 0; i < m; i++)
        UNROLL for (int v = 0; v < nv; v++) {
            if (v < nv - 1) store(c + i * c_row + v * LANES, sum[i][v]);
            else store_part(c + i * c_row + v * LANES, sum[i][v], tail);
        }
}

/* All m rows of a strip of nv vectors. */
INLINE void product_strip(const fbp_product *p, const int nv, const int tail)
{
    for (ptrdiff_t i = 0, m; i < p->m; i += m) {
        const real *a = (const real *)p->a + i * p->a_row;
        const real *slopes = p->slopes ? (const real *)p->slopes + i * LINE : NULL;
        real *c = (real *)p->c + i * p->c_row;
        /* One or two rows alone cannot hide the latency, so the last two blocks share. */
        const ptrdiff_t left = p->m - i;
        if (2 * nv <= BLOCK_VECTORS && p->a_row == 1 && (left > TALL_ROWS + 2 || left == TALL_ROWS)) {
            product_block(p, TALL_ROWS, nv, tail, a, c, slopes);
            m = TALL_ROWS;
            continue;
        }
        m = left > BLOCK_ROWS + 2 ? BLOCK_ROWS : left > BLOCK_ROWS ? 4 : left;
        switch (m) {
#define CASE(m) case m: product_block(p, m, nv, tail, a, c, slopes); break
            CASE(1); CASE(2); CASE(3); CASE(4); CASE(5); CASE(6);
#undef CASE
        }
    }
}

static __attribute__((noinline)) void product_sweep(const fbp_product *restrict p)
{
    const int nv = (int)vectors_for(p->n), tail = (int)p->n - (nv - 1) * LANES;
    if (nv > BLOCK_VECTORS) product_block(p, 1, WIDE_VECTORS, LANES, p->a, p->c, p->slopes);
    else if (nv == 1) product_strip(p, 1, tail);
#if BLOCK_VECTORS == 4
    else if (nv == 2) product_strip(p, 2, tail);
    else if (nv == 3) product_strip(p, 3, tail);
#endif
    else product_strip(p, BLOCK_VECTORS, tail);
}

static void product(const fbp_product *whole)
{
    const int wide = whole->m == 1 && whole->n % (WIDE_VECTORS * LANES) == 0;
    const ptrdiff_t width = (wide ? WIDE_VECTORS : BLOCK_VECTORS) * LANES;
    if (whole->k <= SWEEP_LINES + 1 && whole->n <= width) {
        product_sweep(whole);
        return;
    }
    fbp_product p = *whole;
    for (ptrdiff_t k = 0; k < whole->k; k += p.k) {
        /* A bias line joins the last sweep. Partial sums must not overwrite the slopes. */
        const int last = whole->k - k <= SWEEP_LINES + 1 || whole->slopes == whole->c;
        p.k = last ? whole->k - k : SWEEP_LINES;
        p.a = (const real *)whole->a + k * whole->a_step;
        if (k && p.mode == FBP_SET) p.mode = FBP_ADD;
        for (ptrdiff_t j = 0; j < whole->n; j += width) {
            p.n = smaller(whole->n - j, width);
            p.b = (const real *)whole->b + k * (LINE + p.b_gap) + j;
            p.c = (real *)whole->c + j;
            p.slopes = whole->slopes && last ? (const real *)whole->slopes + j : NULL;
            product_sweep(&p);
        }
    }
}

#endif
