/* The micro-kernels and their contracts.
 *
 * kernels.c is compiled once for each instruction set and dtype, and each build exports one
 * fbp_kernels table. "Real" below is that table's dtype. No kernel allocates or keeps state.
 *
 * A *tile* holds up to rows_per_tile data rows with the rows on the SIMD lanes: one *line* of
 * FBP_LINE bytes for each unit, 64-byte aligned. Kernels read and write a line in whole vectors,
 * so the lanes from `rows` to the next vector boundary are padding. `pack` makes the padding
 * finite and `loss` gives it zero weight, which keeps it out of every sum.
 *
 * Strides are counted in reals unless they are named in bytes. Weights need no alignment and are
 * never read or written past their end.
 */
#ifndef FBP_KERNELS_H
#define FBP_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#define FBP_LINE 256
#define FBP_ALIGNMENT 64

/* In the order of OUTPUTS in fastbp/_names.py. activations.h and losses.h number their own kinds. */
enum fbp_output { FBP_OUTPUT_LINEAR, FBP_OUTPUT_LOGISTIC, FBP_OUTPUT_SOFTMAX };
enum fbp_type { FBP_F64, FBP_F32, FBP_I8, FBP_U8, FBP_I16, FBP_U16, FBP_I32, FBP_I64 };

/* What a product does with the values already in its destination. */
enum fbp_mode { FBP_SET, FBP_ADD, FBP_SUBTRACT };

/* A matrix in the user's memory and units. Reading gives (value - offset) * gain; writing stores
 * value * gain + offset, and only to FBP_F64 or FBP_F32. */
typedef struct {
    char *data;
    ptrdiff_t row_bytes, column_bytes, count;
    int type;
    const double *offset, *gain;
} fbp_columns;

/* c[i][j] (mode) (sum over p < k of a[i * a_row + p * a_step] * b[p][j]), for i < m and j < n.
 * b is a run of lines, so n is at most rows_per_tile; or else its rows, padded to whole vectors, are
 * `b_gap` reals further apart than lines. If `slopes` is not NULL, the result is then multiplied by
 * that tile; it may be c itself. Exactly n reals of each row of c are touched. */
typedef struct {
    ptrdiff_t m, n, k;
    const void *a;
    ptrdiff_t a_row, a_step;
    const void *b;
    void *c;
    ptrdiff_t c_row;
    int mode;
    const void *slopes;
    ptrdiff_t b_gap;
} fbp_product;

typedef struct {
    int kind, output;
    double threshold;             /* Huber's */
    const double *output_weights; /* one for each output */
} fbp_loss;

/* A list of pair products: entry (i, j) is the sum over channels of left[i] * right[j], lane by
 * lane. Entries are numbered row by row; a triangular list has only those with j >= i. */
typedef struct {
    const char *left, *right; /* lines of the first tile and channel */
    ptrdiff_t n_left, n_right, channels, channel_bytes;
    int triangular;
} fbp_pairs;

/* Dot products over `rows` data rows between a range of `held` entries, which are built once in
 * the scratch, and a range of `streamed` ones. Each range starts at a multiple of its group size
 * (held_group or streamed_group). The product of entries h and s is added to
 *     sums[s / SG * SG * padded_held + h / HG * HG * SG + s % SG * HG + h % HG].
 * The scratch takes (n_held rounded up to its group + streamed_group) runs of `rows` rows, each
 * rounded up to whole vectors. */
typedef struct {
    fbp_pairs held, streamed;
    ptrdiff_t first_held, n_held, first_streamed, n_streamed, padded_held;
    double *sums;
} fbp_gram_part;

/* One step of SGD or Adam on n weights. The direction is gradient * gradient_scale + penalty *
 * weights, times `trainable`; those two vectors are both given or both NULL. */
typedef struct {
    ptrdiff_t n;
    void *weights, *mean, *square; /* SGD keeps its velocity in `mean`, or NULL for no momentum */
    const void *gradient, *penalty, *trainable;
    double gradient_scale, rate, mean_decay, square_decay, epsilon;
} fbp_update;

/* A linear recurrence on the first n reals of a ring of lines, in which row t of channel c is line
 * (t & mask) * channels + c. For t = time + r, r < rows, and each channel in turn,
 *     ring[t][c] += sum over j < n_taps of gains[c * n_taps + j][r] * ring[t - lags[j]][sources[j]].
 * Then, if c < n_scored and roots[c][r] is not zero, their product is the next line of `out`.
 * `gains` and `roots` are tiles, and every lag is at least 1. */
typedef struct {
    void *ring, *out;
    const void *gains, *roots;
    const ptrdiff_t *lags, *sources;
    ptrdiff_t n, rows, time, mask, channels, n_scored, n_taps;
} fbp_recurrence;

typedef struct {
    const char *isa;
    int itemsize, lanes, rows_per_tile, held_group, streamed_group;

    /* Reads rows index[0..rows), or first..first + rows if index is NULL, into a tile.
     * Returns nonzero if a scaled value is not finite. */
    int (*pack)(const fbp_columns *from, const int64_t *index, ptrdiff_t first, ptrdiff_t rows,
                void *tile);
    void (*unpack)(const void *tile, ptrdiff_t rows, const fbp_columns *to, ptrdiff_t first);
    /* The same for one row, whose values lie `step` reals apart. Reading may overwrite the rest of
     * the last value's vector. */
    int (*read_row)(const fbp_columns *from, ptrdiff_t row, void *values, ptrdiff_t step);
    void (*write_row)(const void *values, ptrdiff_t step, const fbp_columns *to, ptrdiff_t row);
    /* Copies n values into the first vector of n lines, and lane 0 of n lines back. */
    void (*spread)(const void *values, ptrdiff_t n, void *tile);
    void (*collect)(const void *tile, ptrdiff_t n, void *values);
    void (*fill)(void *tile, ptrdiff_t units, double value);
    /* out = a * b over `units` lines; b advances by b_step lines for each (0 or 1). */
    void (*multiply)(const void *a, const void *b, ptrdiff_t b_step, ptrdiff_t units,
                     ptrdiff_t rows, void *out);
    /* sums[i] (mode) values[i] * scale, for any n; the mode is FBP_SET or FBP_ADD. */
    void (*accumulate)(const void *values, ptrdiff_t n, double scale, int mode, double *sums);
    /* Updates five vectors for each unit: its least and greatest value, and the sums of w, w x and
     * w x x. NaN is skipped; `row_weights` is one line, or NULL. */
    void (*moments)(const void *tile, const void *row_weights, ptrdiff_t units, ptrdiff_t rows,
                    void *totals);

    void (*product)(const fbp_product *);
    /* gradient[i][j] (mode) sum over rows of inputs[i] * deltas[j]. Needs rows_per_tile lines of
     * scratch. The inputs may be a share of `all_inputs`: every sharing gives the same bits. */
    void (*outer)(const void *inputs, ptrdiff_t n_in, ptrdiff_t all_inputs, const void *deltas,
                  ptrdiff_t n_out, ptrdiff_t rows, int mode, void *gradient, void *scratch);

    /* One data row, with the units on the lanes. Every vector is contiguous; `out` and `slopes` are
     * padded to whole vectors. `start` (NULL for zero) and `slopes` (NULL for one) may be `out`.
     *   row_forward:  out[j] = start[j] + sum of x[i] * weights[i][j]
     *   row_backward: out[i] = slopes[i] * sum of weights[i][j] * deltas[j]
     *   row_outer:    gradient[i][j] = x[i] * deltas[j], where both are padded and, if `biased`,
     *                 a 1 follows the inputs */
    void (*row_forward)(const void *x, ptrdiff_t n_in, const void *weights, ptrdiff_t n_out,
                        const void *start, void *out);
    void (*row_backward)(const void *weights, ptrdiff_t n_in, const void *deltas, ptrdiff_t n_out,
                         const void *slopes, void *out);
    void (*row_outer)(const void *x, ptrdiff_t n_in, int biased, const void *deltas, ptrdiff_t n_out,
                      void *gradient);

    /* In place, on the first `count` reals of each of `units` lines; one line may be of any
     * length. `slopes` may be NULL. */
    void (*activate)(int activation, void *values, void *slopes, ptrdiff_t units, ptrdiff_t count);

    /* Turns raw outputs into outputs, in place. `roots` (or NULL) receives the d for which their
     * Jacobian is S = diag(d) (I - 1 q'), where q is the outputs for softmax and else zero. */
    void (*output)(int output, void *values, void *roots, ptrdiff_t units, ptrdiff_t rows);
    /* Does the same, and gives the loss's gradient for the raw outputs in `deltas`, and in `roots`
     * (or NULL) the d for which S'S is its curvature. A NaN target has no weight; `row_weights` is
     * one line, or NULL. The loss is added to `sums`, one vector for each output. */
    void (*loss)(const fbp_loss *, void *values, const void *targets, const void *row_weights,
                 ptrdiff_t units, ptrdiff_t rows, void *sums, void *deltas, void *roots);
    /* v = S v or v = S' v, in place. q is NULL for zero. */
    void (*factor)(const void *roots, const void *q, int transposed, ptrdiff_t units,
                   ptrdiff_t rows, void *v);

    /* The lines named by the part recur every tile_bytes, for each further rows_per_tile rows. */
    void (*gram)(const fbp_gram_part *, ptrdiff_t rows, ptrdiff_t tile_bytes, void *scratch);

    /* Solves U' X = block in place, where both are squares of rows_per_tile lines, U is upper
     * triangular and `inverse` holds 1 / diag(U). If `upper` is `block`, it factorises the block as
     * U'U instead, fills `inverse`, and returns nonzero for a pivot that is not positive. */
    int (*substitute)(const void *upper, void *inverse, void *block);

    void (*sgd)(const fbp_update *);
    void (*adam)(const fbp_update *);
    /* iRprop+ on n weights: updates their step sizes and last signs, and writes the step. `rose`
     * says that the last step raised the objective. Returns the largest size with a gradient. */
    double (*rprop)(const void *gradient, ptrdiff_t n, double largest, int rose, void *sizes,
                    void *signs, void *step);

    /* Transposes n <= rows_per_tile products of lines: lane w of line r * out_step of `out` is
     * left[pairs[2 w]][r] * right[pairs[2 w + 1]][r]. Rows and lanes go up to whole vectors. */
    void (*turn_products)(const void *left, const void *right, const ptrdiff_t *pairs, ptrdiff_t n,
                          ptrdiff_t rows, void *out, ptrdiff_t out_step);
    /* Returns how many lines of `out` it wrote. */
    ptrdiff_t (*recur)(const fbp_recurrence *);
} fbp_kernels;

/* Instruction sets that this processor and system can run, best first; NULL past the last. */
const fbp_kernels *fbp_supported(int rank, int itemsize);

/* Denormal numbers slow some processors a hundredfold. Flushes them to zero on this thread and
 * returns the state to restore. */
unsigned fbp_flush_denormals(void);
void fbp_restore_denormals(unsigned state);

#endif
