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

INLINE int read_typed_row(const fbp_columns *from, int type, ptrdiff_t row, real *values,
                          ptrdiff_t step)
{
    const char *p = from->data + row * from->row_bytes;
    int finite = 1;
    for (ptrdiff_t c = 0; c < from->count; c++, p += from->column_bytes) {
        const real x = (real)((read_cell(p, type) - from->offset[c]) * from->gain[c]);
        values[c * step] = x;
        finite &= x - x == 0;
    }
    return !finite;
}

static int read_row(const fbp_columns *from, ptrdiff_t row, void *values, ptrdiff_t step)
{
    if (from->type == FBP_F64) return read_typed_row(from, FBP_F64, row, values, step);
    if (from->type == FBP_F32) return read_typed_row(from, FBP_F32, row, values, step);
    return read_typed_row(from, from->type, row, values, step);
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

/* Loads n consecutive floats or doubles and scales them. That is done in double, so that a large
 * offset costs no digits and every way in gives the same bits. */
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

/* Each column is contiguous, so nothing is transposed. Returns a vector that is NaN somewhere if a
 * value was not finite, as pack_block does. */
INLINE vec pack_columns(const fbp_columns *from, int type, ptrdiff_t first, ptrdiff_t rows,
                        real *tile)
{
    vec check = splat(0);
    for (ptrdiff_t c = 0; c < from->count; c++) {
        const char *p = from->data + c * from->column_bytes + first * float_bytes(type);
        const dvec offset = from->offset[c] - (dvec){0}, gain = from->gain[c] - (dvec){0};
        const dvec offsets[] = {offset, offset}, gains[] = {gain, gain};
        for (ptrdiff_t r = 0; r < rows; r += LANES) {
            const ptrdiff_t n = smaller(rows - r, LANES);
            const vec x = only(first_lanes(n),
                               load_scaled(p + r * float_bytes(type), type, n, offsets, gains));
            store(tile + c * LINE + r, x);
            check += x - x;
        }
    }
    return check;
}

/* Columns c .. c + n of LANES contiguous rows; n is at most `most`, a constant. */
INLINE vec pack_block(const fbp_columns *from, int type, const char *const *row, ptrdiff_t c,
                      ptrdiff_t n, int most, real *tile)
{
    dvec offset[HALVES], gain[HALVES];
    vec v[LANES], check = splat(0);
    n = smaller(n, most);
    UNROLL for (int h = 0; h < HALVES; h++) {
        const ptrdiff_t done = smaller(h * DOUBLE_LANES, n), count = smaller(n - done, DOUBLE_LANES);
        offset[h] = load_doubles(from->offset + c + done, FBP_F64, count);
        gain[h] = load_doubles(from->gain + c + done, FBP_F64, count);
    }
    UNROLL for (int r = 0; r < LANES; r++)
        v[r] = load_scaled(row[r] + c * float_bytes(type), type, n, offset, gain);
    transpose(v);
    UNROLL for (int i = 0; i < most; i++)
        if (i < n) {
            store(tile + (c + i) * LINE, v[i]);
            check += v[i] - v[i];
        }
    return check;
}

INLINE vec pack_rows(const fbp_columns *from, int type, const int64_t *index, ptrdiff_t first,
                     ptrdiff_t rows, real *tile)
{
    vec check = splat(0);
    for (ptrdiff_t r = 0; r < rows; r += LANES) {
        const char *row[LANES];
        ptrdiff_t c = 0;
        for (int i = 0; i < LANES; i++) {
            const ptrdiff_t at = smaller(r + i, rows - 1); /* padding repeats the last row */
            row[i] = from->data + (index ? index[at] : first + at) * from->row_bytes;
        }
        for (; c + LANES <= from->count; c += LANES)
            check += pack_block(from, type, row, c, LANES, LANES, tile + r);
        if (from->count - c > LANES / 2)
            check += pack_block(from, type, row, c, from->count - c, LANES, tile + r);
        else if (from->count > c)
            check += pack_block(from, type, row, c, from->count - c, LANES / 2, tile + r);
    }
    return check;
}

static int pack(const fbp_columns *from, const int64_t *index, ptrdiff_t first, ptrdiff_t rows,
                void *tile)
{
    const int floating = from->type <= FBP_F32, twice = from->type == FBP_F64;
    vec check;
    if (floating && !index && from->row_bytes == float_bytes(from->type))
        check = twice ? pack_columns(from, FBP_F64, first, rows, tile)
                      : pack_columns(from, FBP_F32, first, rows, tile);
    else if (floating && (from->column_bytes == float_bytes(from->type) || from->count == 1))
        check = twice ? pack_rows(from, FBP_F64, index, first, rows, tile)
                      : pack_rows(from, FBP_F32, index, first, rows, tile);
    else {
        int bad = 0;
        for (ptrdiff_t r = 0; r < vectors_for(rows) * LANES; r++) {
            const ptrdiff_t at = smaller(r, rows - 1);
            bad |= read_row(from, index ? index[at] : first + at, (real *)tile + r, LINE);
        }
        return bad;
    }
    return sum_lanes(check)[0] != 0;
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
