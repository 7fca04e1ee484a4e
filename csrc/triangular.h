/* The diagonal blocks of a Cholesky factorisation; products.h does the rest of the work. */
#ifndef FBP_TRIANGULAR_H
#define FBP_TRIANGULAR_H

#include "products.h"

/* The rows above a band reach it in one product. That pays only in float32's larger blocks. */
#define BAND_ROWS (BY_DTYPE(2 * BLOCK_ROWS, LINE))

static int substitute(const void *upper, void *inverse_diagonal, void *lines)
{
    const real *u = upper;
    real *inverse = inverse_diagonal, *block = lines;
    for (int i = 0; i < LINE; i++) {
        const int band = i - i % BAND_ROWS;
        if (i && i == band)
            product(&(fbp_product){
                .m = smaller(BAND_ROWS, LINE - i), .n = LINE, .k = i,
                .a = u + i, .a_row = 1, .a_step = LINE, .b = block,
                .c = block + i * LINE, .c_row = LINE, .mode = FBP_SUBTRACT,
            });
        vec row[LINE_VECTORS];
        UNROLL for (int v = 0; v < LINE_VECTORS; v++) row[v] = load(block + i * LINE + v * LANES);
        for (int k = band; k < i; k++)
            UNROLL for (int v = 0; v < LINE_VECTORS; v++)
                row[v] -= u[k * LINE + i] * load(block + k * LINE + v * LANES);
        if (u == block) {
            UNROLL for (int v = 0; v < LINE_VECTORS; v++) {
                row[v] = only(~first_lanes(i - v * LANES), row[v]);
                store(block + i * LINE + v * LANES, row[v]);
            }
            const real pivot = block[i * LINE + i];
            if (!(pivot > 0 && pivot - pivot == 0)) return 1;
            inverse[i] = 1 / BY_DTYPE(sqrtf, sqrt)(pivot);
        }
        UNROLL for (int v = 0; v < LINE_VECTORS; v++)
            store(block + i * LINE + v * LANES, row[v] * inverse[i]);
    }
    return 0;
}

#endif
