/* Output functions, and each loss with its gradient and curvature factor. The helpers take one
 * vector of rows: their pointers name its place in the first line. */
#ifndef FBP_LOSSES_H
#define FBP_LOSSES_H

#include "activations.h"

/* In the order of LOSSES in fastbp/_names.py. */
enum loss_kind { FBP_SQUARED, FBP_HUBER, FBP_CROSS_ENTROPY };

/* Replaces raw outputs by probabilities. If `surprise` is not NULL it receives -log(p). */
INLINE void softmax(real *values, ptrdiff_t units, real *surprise)
{
    vec largest = load(values), at_top = splat(0), below = splat(0);
    for (ptrdiff_t k = 1; k < units; k++) largest = at_least(largest, load(values + k * LINE));
    for (ptrdiff_t k = 0; k < units; k++) {
        const vec gap = largest - load(values + k * LINE), e = exp_negative(-gap);
        /* Summed apart from the ones, so that a confident row's loss keeps its digits. */
        at_top += only(gap == 0, e);
        below += only(gap != 0, e);
        store(values + k * LINE, e);
        if (surprise) store(surprise + k * LINE, gap);
    }
    const vec scale = 1 / (at_top + below), log_total = log1p_positive(at_top - 1 + below);
    for (ptrdiff_t k = 0; k < units; k++) {
        store(values + k * LINE, load(values + k * LINE) * scale);
        if (surprise) store(surprise + k * LINE, load(surprise + k * LINE) + log_total);
    }
}

static void output(int kind, void *values, void *roots, ptrdiff_t units, ptrdiff_t rows)
{
    if (kind != FBP_OUTPUT_SOFTMAX) {
        if (kind == FBP_OUTPUT_LOGISTIC) activate(FBP_LOGISTIC, values, roots, units, rows);
        else if (roots) activate(FBP_LINEAR, values, roots, units, rows);
        return;
    }
    for (ptrdiff_t r = 0; r < rows; r += LANES) softmax((real *)values + r, units, NULL);
    if (roots) memcpy(roots, values, units * FBP_LINE);
}

/* v = (I - q 1') v */
INLINE void remove_total(const real *q, ptrdiff_t units, real *v)
{
    vec total = splat(0);
    for (ptrdiff_t k = 0; k < units; k++) total += load(v + k * LINE);
    for (ptrdiff_t k = 0; k < units; k++)
        store(v + k * LINE, load(v + k * LINE) - load(q + k * LINE) * total);
}

static void factor(const void *roots, const void *probabilities, int transposed, ptrdiff_t units,
                   ptrdiff_t rows, void *vectors)
{
    for (ptrdiff_t r = 0; r < rows; r += LANES) {
        const real *d = (const real *)roots + r;
        const real *q = probabilities ? (const real *)probabilities + r : NULL;
        real *v = (real *)vectors + r;
        vec mean = splat(0);
        if (q && !transposed)
            for (ptrdiff_t k = 0; k < units; k++) mean += load(q + k * LINE) * load(v + k * LINE);
        for (ptrdiff_t k = 0; k < units; k++)
            store(v + k * LINE, (load(v + k * LINE) - mean) * load(d + k * LINE));
        if (q && transposed) remove_total(q, units, v);
    }
}

typedef struct {
    real *values, *deltas, *roots;
    const real *targets;
    const double *output_weights;
    vec *sums, row_weights;
    ptrdiff_t units;
} loss_lanes;

/* Returns the weight of output k's cells and sets their targets; both are zero where missing. */
INLINE vec cell(const loss_lanes *at, ptrdiff_t k, vec *target)
{
    const vec y = load(at->targets + k * LINE);
    const ivec present = (y == y) & (at->row_weights > 0);
    *target = only(present, y);
    return only(present, at->row_weights * (real)at->output_weights[k]);
}

/* The squared and Huber losses: functions of the residual of each output. */
INLINE void residual_loss(const fbp_loss *spec, const loss_lanes *at)
{
    const vec threshold = splat((real)spec->threshold);
    if (spec->output == FBP_OUTPUT_SOFTMAX) softmax(at->values, at->units, NULL);
    for (ptrdiff_t k = 0; k < at->units; k++) {
        vec target, out = load(at->values + k * LINE), slope = splat(1);
        const vec weight = cell(at, k, &target);
        if (spec->output == FBP_OUTPUT_SOFTMAX) slope = out;
        if (spec->output == FBP_OUTPUT_LOGISTIC)
            store(at->values + k * LINE, out = logistic(out, &slope));

        const vec residual = only(weight > 0, out - target);
        vec pull = residual, curvature = weight;
        if (spec->kind == FBP_HUBER) {
            pull = at_least(-threshold, at_most(threshold, residual));
            if (at->roots) curvature *= threshold / at_least(threshold, magnitude(residual));
        }
        at->sums[k] += weight * pull * (residual - (real)0.5 * pull);
        store(at->deltas + k * LINE, weight * pull * slope);
        if (at->roots) store(at->roots + k * LINE, square_root(curvature) * slope);
    }
    if (spec->output == FBP_OUTPUT_SOFTMAX) remove_total(at->values, at->units, at->deltas);
}

INLINE void logistic_cross_entropy(const loss_lanes *at)
{
    for (ptrdiff_t k = 0; k < at->units; k++) {
        vec target, slope, unused;
        const vec weight = cell(at, k, &target), z = load(at->values + k * LINE);
        const vec p = logistic(z, &slope);
        const vec tail = softplus(-magnitude(z), &unused);
        at->sums[k] += weight * (at_least(splat(0), z) - target * z + tail);
        store(at->values + k * LINE, p);
        store(at->deltas + k * LINE, weight * (p - target));
        if (at->roots) store(at->roots + k * LINE, square_root(weight * slope));
    }
}

INLINE void softmax_cross_entropy(const loss_lanes *at)
{
    vec total = splat(0), target;
    softmax(at->values, at->units, at->deltas);
    for (ptrdiff_t k = 0; k < at->units; k++) {
        vec mass = cell(at, k, &target);
        mass *= target;
        at->sums[k] += mass * load(at->deltas + k * LINE);
        store(at->deltas + k * LINE, mass);
        total += mass;
    }
    for (ptrdiff_t k = 0; k < at->units; k++) {
        const vec expected = total * load(at->values + k * LINE);
        store(at->deltas + k * LINE, expected - load(at->deltas + k * LINE));
        if (at->roots) store(at->roots + k * LINE, square_root(expected));
    }
}

static void loss(const fbp_loss *spec, void *values, const void *targets, const void *row_weights,
                 ptrdiff_t units, ptrdiff_t rows, void *sums, void *deltas, void *roots)
{
    for (ptrdiff_t r = 0; r < rows; r += LANES) {
        const vec weights = row_weights ? load((const real *)row_weights + r) : splat(1);
        const loss_lanes at = {
            .values = (real *)values + r,
            .deltas = (real *)deltas + r,
            .roots = roots ? (real *)roots + r : NULL,
            .targets = (const real *)targets + r,
            .output_weights = spec->output_weights,
            .sums = sums,
            .row_weights = only(first_lanes(rows - r), weights),
            .units = units,
        };
        if (spec->kind != FBP_CROSS_ENTROPY) residual_loss(spec, &at);
        else if (spec->output == FBP_OUTPUT_SOFTMAX) softmax_cross_entropy(&at);
        else logistic_cross_entropy(&at);
    }
}

#endif
