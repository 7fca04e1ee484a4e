/* Between the user's rows and tiles: conversion, scaling and transposition in one pass. */
#ifndef FBP_PACKING_H
#define FBP_PACKING_H

#include "simd.h"

#define REAL_TYPE BY_DTYPE(FBP_F32, FBP_F64)
#define HALVES (LANES / DOUBLE_LANES)

INLINE ptrdiff_t float_bytes(int type) { return type == FBP_F64 ? 8 : 4; }

INLINE double read_cell(const char *p, int type)
{
    switch (type) {
    case FBP_F64: return *(const double *)p;
    case FBP_F32: return *(const float *)p;
    case FBP_I8: return *(const int8_t *)p;
    case FBP_U8: return *(const uint8_t *)p;
    case FBP_I16: return *(const int16_t *)p;
    case FBP_U16: return *(const uint16_t *)p;
    case FBP_I32: return *(const int32_t *)p;
    default: return (double)*(const int64_t *)p;
    }
}

/* All scaling is done in double, so that a large offset costs no digits and every type and layout
 * of the same numbers gives the same bits. */
INLINE vec scaled(vec v, double offset, double gain)
{
    dvec halves[HALVES];
    UNROLL for (int h = 0; h < HALVES; h++) halves[h] = (widen(v, h) - offset) * gain;
    return narrow(halves);
}

/* Loads n consecutive floats or doubles and scales them. */
INLINE vec load_scaled(const char *p, int type, ptrdiff_t n, const dvec *offset, const dvec *gain)
{
    dvec halves[HALVES] = {{0}};
    UNROLL for (int h = 0; h < HALVES; h++) {
        if (h && n <= DOUBLE_LANES) break;
        const dvec x = load_doubles(p + h * DOUBLE_LANES * float_bytes(type), type,
                                    smaller(n - h * DOUBLE_LANES, DOUBLE_LANES));
        halves[h] = (x - offset[h]) * gain[h];
    }
    return narrow(halves);
}

/* The offsets and gains of columns c .. c + n. */
INLINE void load_scaling(const fbp_columns *from, ptrdiff_t c, ptrdiff_t n, dvec *offset, dvec *gain)
{
    UNROLL for (int h = 0; h < HALVES; h++) {
        const ptrdiff_t done = smaller(h * DOUBLE_LANES, n), count = smaller(n - done, DOUBLE_LANES);
        offset[h] = load_doubles(from->offset + c + done, FBP_F64, count);
        gain[h] = load_doubles(from->gain + c + done, FBP_F64, count);
    }
}

INLINE int read_vectors(const fbp_columns *from, int type, const char *p, real *values)
{
    vec check = splat(0);
    for (ptrdiff_t c = 0; c < from->count; c += LANES) {
        const ptrdiff_t n = smaller(from->count - c, LANES);
        dvec offset[HALVES], gain[HALVES];
        load_scaling(from, c, n, offset, gain);
        const vec x = load_scaled(p + c * float_bytes(type), type, n, offset, gain);
        store(values + c, x);
        check += x - x;
    }
    return any_nan(check);
}

static int read_row(const fbp_columns *from, ptrdiff_t row, void *values, ptrdiff_t step)
{
    const char *p = from->data + row * from->row_bytes;
    if (from->type <= FBP_F32 &&
        (from->count == 1 || (step == 1 && from->column_bytes == float_bytes(from->type))))
        return from->type == FBP_F64 ? read_vectors(from, FBP_F64, p, values)
                                     : read_vectors(from, FBP_F32, p, values);
    int finite = 1;
    for (ptrdiff_t c = 0; c < from->count; c++, p += from->column_bytes) {
        const real x = (real)((read_cell(p, from->type) - from->offset[c]) * from->gain[c]);
        ((real *)values)[c * step] = x;
        finite &= x - x == 0;
    }
    return !finite;
}

static void write_row(const void *values, ptrdiff_t step, const fbp_columns *to, ptrdiff_t row)
{
    char *p = to->data + row * to->row_bytes;
    for (ptrdiff_t c = 0; c < to->count; c++, p += to->column_bytes) {
        const double y = ((const real *)values)[c * step] * to->gain[c] + to->offset[c];
        if (to->type == FBP_F64) *(double *)p = y;
        else *(float *)p = (float)y;
    }
}

/* The three ways into a tile leave reals unscaled, and scale every other type. In this one each
 * column is contiguous, so nothing is transposed. */
INLINE void pack_columns(const fbp_columns *from, int type, ptrdiff_t first, ptrdiff_t rows,
                         real *tile)
{
    for (ptrdiff_t c = 0; c < from->count; c++) {
        const char *column = from->data + c * from->column_bytes + first * float_bytes(type);
        const dvec offset = from->offset[c] - (dvec){0}, gain = from->gain[c] - (dvec){0};
        const dvec offsets[] = {offset, offset}, gains[] = {gain, gain};
        for (ptrdiff_t r = 0; r < rows; r += LANES) {
            const ptrdiff_t n = smaller(rows - r, LANES);
            const char *p = column + r * float_bytes(type);
            const vec x = type == REAL_TYPE ? load_part((const real *)p, n)
                                            : load_scaled(p, type, n, offsets, gains);
            store(tile + c * LINE + r, n == LANES ? x : choose(first_lanes(n), x, splat(x[0])));
        }
    }
}

/* Columns c .. c + n of LANES contiguous rows; n is at most `most`, a constant. */
INLINE void pack_block(const fbp_columns *from, int type, const char *const *row, ptrdiff_t c,
                       ptrdiff_t n, int most, real *tile)
{
    dvec offset[HALVES], gain[HALVES];
    vec v[LANES];
    n = smaller(n, most);
    load_scaling(from, c, n, offset, gain);
    UNROLL for (int r = 0; r < LANES; r++) {
        const char *p = row[r] + c * float_bytes(type);
        v[r] = type != REAL_TYPE ? load_scaled(p, type, n, offset, gain)
               : n == LANES      ? load((const real *)p)
                                 : load_part((const real *)p, n);
    }
    transpose(v);
    UNROLL for (int i = 0; i < most; i++)
        if (i < n) store(tile + (c + i) * LINE, v[i]);
}

INLINE void pack_rows(const fbp_columns *from, int type, const char *const *row, ptrdiff_t rows,
                      real *tile)
{
    for (ptrdiff_t r = 0; r < rows; r += LANES) {
        ptrdiff_t c = 0;
        for (; c + LANES <= from->count; c += LANES)
            pack_block(from, type, row + r, c, LANES, LANES, tile + r);
        const ptrdiff_t left = from->count - c;
        if (left > LANES / 2) pack_block(from, type, row + r, c, left, LANES, tile + r);
        else if (left > 1) pack_block(from, type, row + r, c, left, LANES / 2, tile + r);
        else if (left) pack_block(from, type, row + r, c, 1, 1, tile + r);
    }
}

static void pack_cells(const fbp_columns *from, const char *const *row, ptrdiff_t rows, real *tile)
{
    for (ptrdiff_t c = 0; c < from->count; c++)
        for (ptrdiff_t r = 0; r < vectors_for(rows) * LANES; r++) {
            const double x = read_cell(row[r] + c * from->column_bytes, from->type);
            tile[c * LINE + r] =
                (real)(from->type == REAL_TYPE ? x : (x - from->offset[c]) * from->gain[c]);
        }
}

static int pack(const fbp_columns *given, const int64_t *index, ptrdiff_t first, ptrdiff_t rows,
                void *lines)
{
    const fbp_columns copy = *given, *from = &copy; /* the stores cannot alias a copy */
    const int floating = from->type <= FBP_F32, twice = from->type == FBP_F64;
    real *tile = lines;
    if (floating && !index && from->row_bytes == float_bytes(from->type)) {
        if (twice) pack_columns(from, FBP_F64, first, rows, tile);
        else pack_columns(from, FBP_F32, first, rows, tile);
    } else {
        const char *row[LINE];
        if (index)
            for (ptrdiff_t r = 0; r < rows; r++) row[r] = from->data + index[r] * from->row_bytes;
        else
            for (ptrdiff_t r = 0; r < LINE; r++)
                row[r] = (const char *)((uintptr_t)from->data + (first + r) * from->row_bytes);
        for (ptrdiff_t r = rows; r % LANES; r++) row[r] = row[0]; /* padding repeats a row */
        if (!floating || (from->column_bytes != float_bytes(from->type) && from->count > 1))
            pack_cells(from, row, rows, tile);
        else if (twice) pack_rows(from, FBP_F64, row, rows, tile);
        else pack_rows(from, FBP_F32, row, rows, tile);
    }

    uvec differences = {0}; /* x - x has no bit set unless x is not finite */
    for (ptrdiff_t c = 0; c < from->count; c++) {
        const double offset = from->offset[c], gain = from->gain[c];
        const int pending = from->type == REAL_TYPE && (offset != 0 || gain != 1);
        UNROLL for (int r = 0; r < LINE; r += LANES) {
            if (r >= rows) break;
            real *p = tile + c * LINE + r;
            vec x = load(p);
            if (pending) store(p, x = scaled(x, offset, gain));
            differences |= (uvec)(x - x);
        }
    }
    return any_nan((vec)differences);
}

INLINE vec unscaled(vec v, const fbp_columns *to, ptrdiff_t c)
{
    dvec halves[HALVES];
    UNROLL for (int h = 0; h < HALVES; h++) halves[h] = widen(v, h) * to->gain[c] + to->offset[c];
    return narrow(halves);
}

static void unpack(const void *lines, ptrdiff_t rows, const fbp_columns *to, ptrdiff_t first)
{
    const real *tile = lines;
    char *data = to->data + first * to->row_bytes;
    ptrdiff_t r = 0;
    if (to->type == REAL_TYPE && to->row_bytes == sizeof(real))
        for (; r + LANES <= rows; r += LANES)
            for (ptrdiff_t c = 0; c < to->count; c++)
                store((real *)(data + c * to->column_bytes) + r,
                      unscaled(load(tile + c * LINE + r), to, c));
    else if (to->type == REAL_TYPE && to->column_bytes == sizeof(real))
        for (; r + LANES <= rows; r += LANES)
            for (ptrdiff_t c = 0; c < to->count; c += LANES) {
                const ptrdiff_t n = smaller(to->count - c, LANES);
                vec v[LANES];
                UNROLL for (int i = 0; i < LANES; i++)
                    v[i] = i < n ? unscaled(load(tile + (c + i) * LINE + r), to, c + i) : splat(0);
                transpose(v);
                UNROLL for (int i = 0; i < LANES; i++)
                    store_part((real *)(data + (r + i) * to->row_bytes) + c, v[i], n);
            }
    for (; r < rows; r++) write_row(tile + r, LINE, to, first + r);
}

static void spread(const void *values, ptrdiff_t n, void *tile)
{
    for (ptrdiff_t i = 0; i < n; i++)
        store((real *)tile + i * LINE, splat(((const real *)values)[i]));
}

static void collect(const void *tile, ptrdiff_t n, void *values)
{
    for (ptrdiff_t i = 0; i < n; i++) ((real *)values)[i] = ((const real *)tile)[i * LINE];
}

#endif
