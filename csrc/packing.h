/* Between the user's rows and tiles: conversion, scaling and transposition in one pass. */
#ifndef FBP_PACKING_H
#define FBP_PACKING_H

#include "simd.h"

#define REAL_TYPE BY_DTYPE(FBP_F32, FBP_F64)
#define OTHER_TYPE BY_DTYPE(FBP_F64, FBP_F32)
#define HALVES (LANES / DOUBLE_LANES)
/* Processors foresee neither partial loads nor many columns at once. So each column is fetched this
 * many rows ahead, and short rows this many bytes past the next tile. */
#define ROWS_AHEAD (2 * LINE)
#define BYTES_AHEAD 1024
#define SHORT_ROW_BYTES 256

/* The address need not exist. */
INLINE void fetch(const char *p, ptrdiff_t bytes)
{
    __builtin_prefetch((const void *)((uintptr_t)p + bytes));
}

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

/* The three ways into a tile return a vector that is NaN somewhere if a value was not finite.
 * Reals are scaled after they are transposed, and only if `rescale`; other types as they load. */
INLINE uvec finish_line(const fbp_columns *from, int rescale, ptrdiff_t c, vec x, real *tile)
{
    if (rescale) x = scaled(x, from->offset[c], from->gain[c]);
    store(tile + c * LINE, x);
    return (uvec)(x - x);
}

/* Each column is contiguous, so nothing is transposed. */
INLINE uvec pack_columns(const fbp_columns *from, int type, int rescale, ptrdiff_t first,
                         ptrdiff_t rows, real *tile)
{
    uvec check = {0};
    for (ptrdiff_t c = 0; c < from->count; c++) {
        const char *column = from->data + c * from->column_bytes + first * float_bytes(type);
        const dvec offset = from->offset[c] - (dvec){0}, gain = from->gain[c] - (dvec){0};
        const dvec offsets[] = {offset, offset}, gains[] = {gain, gain};
        for (ptrdiff_t r = 0; r < rows; r += LANES) {
            const ptrdiff_t n = smaller(rows - r, LANES);
            const char *p = column + r * float_bytes(type);
            const vec x = type == REAL_TYPE ? load_part((const real *)p, n)
                                            : load_scaled(p, type, n, offsets, gains);
            fetch(p, ROWS_AHEAD * float_bytes(type));
            check |= finish_line(from, rescale, c,
                                 n == LANES ? x : choose(first_lanes(n), x, splat(x[0])), tile + r);
        }
    }
    return check;
}

/* Columns c .. c + n of LANES contiguous rows; n is at most `most`, a constant. */
INLINE uvec pack_block(const fbp_columns *from, int type, int rescale, const char *const *row,
                       ptrdiff_t c, ptrdiff_t n, int most, real *tile)
{
    dvec offset[HALVES], gain[HALVES];
    vec v[LANES];
    uvec check = {0};
    n = smaller(n, most);
    load_scaling(from, c, n, offset, gain);
    UNROLL for (int r = 0; r < LANES; r++) {
        const char *p = row[r] + c * float_bytes(type);
        v[r] = type != REAL_TYPE ? load_scaled(p, type, n, offset, gain)
               : n == LANES      ? load((const real *)p)
                                 : load_part((const real *)p, n);
        if (most == LANES) fetch(row[r + LANES], c * float_bytes(type));
    }
    transpose(v);
    UNROLL for (int i = 0; i < most; i++)
        if (i < n) check |= finish_line(from, rescale, c + i, v[i], tile);
    return check;
}

INLINE uvec pack_rows(const fbp_columns *from, int type, int rescale, const char *const *row,
                      ptrdiff_t rows, real *tile)
{
    uvec check = {0};
    for (ptrdiff_t r = 0; r < rows; r += LANES) {
        ptrdiff_t c = 0;
#define BLOCK(n, most) pack_block(from, type, rescale, row + r, c, n, most, tile + r)
        for (; c + LANES <= from->count; c += LANES) check |= BLOCK(LANES, LANES);
        const ptrdiff_t left = from->count - c;
        if (left > LANES / 2) check |= BLOCK(left, LANES);
        else if (left > 1) check |= BLOCK(left, LANES / 2);
        else if (left) check |= BLOCK(1, 1);
#undef BLOCK
    }
    return check;
}

static uvec pack_cells(const fbp_columns *from, const char *const *row, ptrdiff_t rows, real *tile)
{
    uvec check = {0};
    for (ptrdiff_t c = 0; c < from->count; c++)
        for (ptrdiff_t r = 0; r < rows; r += LANES) {
            dvec x[HALVES] = {{0}};
            UNROLL for (int i = 0; i < LANES; i++)
                x[i / DOUBLE_LANES][i % DOUBLE_LANES] =
                    read_cell(row[r + i] + c * from->column_bytes, from->type);
            UNROLL for (int h = 0; h < HALVES; h++) x[h] = (x[h] - from->offset[c]) * from->gain[c];
            check |= finish_line(from, 0, c, narrow(x), tile + r);
        }
    return check;
}

INLINE int is_scaled(const fbp_columns *from)
{
    for (ptrdiff_t c = 0; c < from->count; c++)
        if (from->offset[c] != 0 || from->gain[c] != 1) return 1;
    return 0;
}

/* Whether several whole rows fit in one vector. They are then moved together, as if they had the
 * next power of two of columns. */
INLINE int is_dense_and_narrow(const fbp_columns *columns)
{
    return LANES >= 8 && columns->type == REAL_TYPE && columns->count <= LANES / 2 &&
           columns->column_bytes == sizeof(real) &&
           columns->row_bytes == columns->count * (ptrdiff_t)sizeof(real);
}
#define BY_WIDTH(f, columns, ...)                                       \
    (columns->count <= 2   ? f(columns, 2, __VA_ARGS__)                 \
     : columns->count <= 4 ? f(columns, smaller(4, LANES), __VA_ARGS__) \
                           : f(columns, LANES / 2, __VA_ARGS__))

INLINE uvec pack_narrow(const fbp_columns *from, const int width, const real *values, ptrdiff_t rows,
                        real *tile)
{
    const int group = LANES / width, count = (int)from->count, rescale = is_scaled(from);
    const ivec lane = lane_numbers(), by_columns = lane % group * count + lane / group;
    uvec check = {0};
    for (ptrdiff_t r = 0; r < rows; r += LANES) {
        vec v[LANES];
        UNROLL for (int i = 0; i < width; i++)
            v[i] = permute(load_part(values + (r + i * group) * count, group * count), by_columns);
        transpose_groups(v, width);
        UNROLL for (int c = 0; c < width; c++)
            if (c < count) check |= finish_line(from, rescale, c, v[c], tile + r);
    }
    return check;
}

static int pack(const fbp_columns *given, const int64_t *index, ptrdiff_t first, ptrdiff_t rows,
                void *tile)
{
    const fbp_columns copy = *given, *from = &copy; /* the stores cannot alias a copy */
    const int type = from->type, floating = type <= FBP_F32;
    if (floating && !index && from->row_bytes == float_bytes(type))
        return any_nan((vec)(type == REAL_TYPE ? pack_columns(from, REAL_TYPE, 1, first, rows, tile)
                                               : pack_columns(from, OTHER_TYPE, 0, first, rows, tile)));

    if (!index && from->row_bytes <= SHORT_ROW_BYTES) {
        const char *start = from->data + first * from->row_bytes;
        for (ptrdiff_t at = 0; at < rows * from->row_bytes; at += FBP_ALIGNMENT)
            fetch(start, rows * from->row_bytes + BYTES_AHEAD + at);
        if (is_dense_and_narrow(from) && rows % LANES == 0)
            return any_nan((vec)BY_WIDTH(pack_narrow, from, (const real *)start, rows, tile));
    }

    /* The padding repeats a row. The entries after it are only fetched ahead. */
    const char *row[LINE + LANES];
    if (index) {
        for (ptrdiff_t r = 0; r < rows; r++) row[r] = from->data + index[r] * from->row_bytes;
        for (int r = 0; r < LANES; r++) row[vectors_for(rows) * LANES + r] = row[0];
    } else
        for (ptrdiff_t r = 0; r < LINE + LANES; r++)
            row[r] = (const char *)((uintptr_t)from->data + (first + r) * from->row_bytes);
    for (ptrdiff_t r = rows; r % LANES; r++) row[r] = row[0];

    if (!floating || (from->column_bytes != float_bytes(type) && from->count > 1))
        return any_nan((vec)pack_cells(from, row, rows, tile));
    return any_nan((vec)(type != REAL_TYPE ? pack_rows(from, OTHER_TYPE, 0, row, rows, tile)
                         : is_scaled(from) ? pack_rows(from, REAL_TYPE, 1, row, rows, tile)
                                           : pack_rows(from, REAL_TYPE, 0, row, rows, tile)));
}

INLINE vec unscaled(vec v, const fbp_columns *to, int rescale, ptrdiff_t c)
{
    if (!rescale) return v;
    dvec halves[HALVES];
    UNROLL for (int h = 0; h < HALVES; h++) halves[h] = widen(v, h) * to->gain[c] + to->offset[c];
    return narrow(halves);
}

/* Returns the rows that it wrote: those that fill whole vectors. */
INLINE ptrdiff_t unpack_narrow(const fbp_columns *to, const int width, const real *tile,
                               ptrdiff_t rows, real *values)
{
    const int group = LANES / width, count = (int)to->count, rescale = is_scaled(to);
    /* row = lane / count, for these small numbers */
    const ivec lane = lane_numbers(), row = lane * (255 / count + 1) >> 8;
    const ivec by_rows = (lane - row * count) * group + row;
    ptrdiff_t r = 0;
    for (; r + LANES <= rows; r += LANES) {
        vec v[LANES];
        UNROLL for (int c = 0; c < width; c++)
            v[c] = c < count ? unscaled(load(tile + c * LINE + r), to, rescale, c) : splat(0);
        transpose_groups(v, width);
        UNROLL for (int i = 0; i < width; i++)
            store_part(values + (r + i * group) * count, permute(v[i], by_rows), group * count);
    }
    return r;
}

static void unpack(const void *lines, ptrdiff_t rows, const fbp_columns *to, ptrdiff_t first)
{
    const real *tile = lines;
    const int rescale = is_scaled(to);
    char *data = to->data + first * to->row_bytes;
    ptrdiff_t r = 0;
    if (to->type == REAL_TYPE && to->row_bytes == sizeof(real))
        for (; r + LANES <= rows; r += LANES)
            for (ptrdiff_t c = 0; c < to->count; c++)
                store((real *)(data + c * to->column_bytes) + r,
                      unscaled(load(tile + c * LINE + r), to, rescale, c));
    else if (is_dense_and_narrow(to)) r = BY_WIDTH(unpack_narrow, to, tile, rows, (real *)data);
    else if (to->type == REAL_TYPE && to->column_bytes == sizeof(real))
        for (; r + LANES <= rows; r += LANES)
            for (ptrdiff_t c = 0; c < to->count; c += LANES) {
                const ptrdiff_t n = smaller(to->count - c, LANES);
                vec v[LANES];
                UNROLL for (int i = 0; i < LANES; i++)
                    v[i] = i < n ? unscaled(load(tile + (c + i) * LINE + r), to, rescale, c + i)
                                 : splat(0);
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
