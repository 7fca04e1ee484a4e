/* Dot products between two lists of pair products: the blocks of the Gauss-Newton matrix. */
#ifndef FBP_GRAM_H
#define FBP_GRAM_H

#include "simd.h"

#define HELD_GROUP (REGISTERS == 32 ? 4 : 3)
#define STREAMED_GROUP (REGISTERS == 32 ? 6 : 4)
#define GROUP_SUMS (HELD_GROUP * STREAMED_GROUP)

typedef struct {
    ptrdiff_t i, j;
} pair_cursor;

INLINE pair_cursor seek_pair(const fbp_pairs *pairs, ptrdiff_t entry)
{
    if (!pairs->triangular) return (pair_cursor){entry / pairs->n_right, entry % pairs->n_right};
    ptrdiff_t i = 0;
    for (; entry >= pairs->n_right - i; i++) entry -= pairs->n_right - i;
    return (pair_cursor){i, i + entry};
}

/* One entry over n vectors of one tile, to every `group`-th vector of out. */
INLINE void build_line(const fbp_pairs *pairs, const vec *left, const vec *right, const int n,
                       int group, vec *restrict out)
{
    const ptrdiff_t channel_vectors = pairs->channel_bytes / VECTOR_BYTES;
    vec sum[4];
    UNROLL for (int v = 0; v < n; v++) sum[v] = left[v] * right[v];
    for (ptrdiff_t c = 1; c < pairs->channels; c++) {
        left += channel_vectors, right += channel_vectors;
        UNROLL for (int v = 0; v < n; v++) sum[v] += left[v] * right[v];
    }
    UNROLL for (int v = 0; v < n; v++) out[v * group] = sum[v];
}

/* Builds the next `group` entries, interleaved vector by vector. Past the list's end it repeats
 * the last entry, whose extra sums nobody reads. */
INLINE void build_group(const fbp_pairs *restrict pairs, pair_cursor *at, const int group,
                        ptrdiff_t vectors, ptrdiff_t tile_bytes, vec *restrict out)
{
    for (int g = 0; g < group; g++) {
        const char *left = pairs->left + at->i * FBP_LINE, *right = pairs->right + at->j * FBP_LINE;
        ptrdiff_t v = 0;
        for (; v + LINE_VECTORS <= vectors; v += LINE_VECTORS) {
            UNROLL for (int part = 0; part < LINE_VECTORS; part += 4)
                build_line(pairs, (const vec *)left + part, (const vec *)right + part, 4, group,
                           out + (v + part) * group + g);
            left += tile_bytes, right += tile_bytes;
        }
        for (int part = 0; v + part < vectors; part++)
            build_line(pairs, (const vec *)left + part, (const vec *)right + part, 1, group,
                       out + (v + part) * group + g);

        if (at->j + 1 < pairs->n_right) at->j++;
        else if (at->i + 1 < pairs->n_left) at->i++, at->j = pairs->triangular ? at->i : 0;
    }
}

INLINE void dot_groups(const vec *held, const vec *streamed, ptrdiff_t vectors, double *sums)
{
    vec dots[GROUP_SUMS];
    UNROLL for (int i = 0; i < GROUP_SUMS; i++) dots[i] = splat(0);
    UNROLL for (int i = 0; i < GROUP_SUMS; i += 8) __builtin_prefetch(sums + i, 1);
    for (ptrdiff_t v = 0; v < vectors; v++, held += HELD_GROUP, streamed += STREAMED_GROUP) {
        vec line[HELD_GROUP];
        UNROLL for (int h = 0; h < HELD_GROUP; h++) line[h] = in_register(held[h]);
        UNROLL for (int s = 0; s < STREAMED_GROUP; s++) {
            const vec other = in_register(streamed[s]);
            UNROLL for (int h = 0; h < HELD_GROUP; h++) dots[s * HELD_GROUP + h] += other * line[h];
        }
    }
    UNROLL for (int i = 0; i < GROUP_SUMS; i += LANES) {
        const int n = GROUP_SUMS - i < LANES ? GROUP_SUMS - i : LANES;
        add_to_doubles(sums + i, sum_each(dots + i, n), n);
    }
}

static __attribute__((noinline)) void sweep_held(const vec *held, ptrdiff_t groups,
                                                 const vec *streamed, ptrdiff_t vectors,
                                                 double *sums)
{
    for (ptrdiff_t g = 0; g < groups; g++)
        dot_groups(held + g * HELD_GROUP * vectors, streamed, vectors, sums + g * GROUP_SUMS);
}

static void gram(const fbp_gram_part *part, ptrdiff_t rows, ptrdiff_t tile_bytes, void *scratch)
{
    const ptrdiff_t vectors = vectors_for(rows);
    const ptrdiff_t groups = (part->n_held + HELD_GROUP - 1) / HELD_GROUP;
    vec *streamed = scratch, *held = streamed + STREAMED_GROUP * vectors;

    pair_cursor at = seek_pair(&part->held, part->first_held);
    for (ptrdiff_t g = 0; g < groups; g++)
        build_group(&part->held, &at, HELD_GROUP, vectors, tile_bytes,
                    held + g * HELD_GROUP * vectors);

    at = seek_pair(&part->streamed, part->first_streamed);
    for (ptrdiff_t s = 0; s < part->n_streamed; s += STREAMED_GROUP) {
        build_group(&part->streamed, &at, STREAMED_GROUP, vectors, tile_bytes, streamed);
        sweep_held(held, groups, streamed, vectors,
                   part->sums + (part->first_streamed + s) * part->padded_held +
                       part->first_held * STREAMED_GROUP);
    }
}

#endif
