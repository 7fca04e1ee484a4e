/* Each activation with its slope. The compiler drops the slope where it is not stored. */
#ifndef FBP_ACTIVATIONS_H
#define FBP_ACTIVATIONS_H

#include "vecmath.h"

/* In the order of ACTIVATIONS in fastbp/_names.py. */
#define EACH_ACTIVATION(f) \
    f(FBP_LINEAR) f(FBP_TANH) f(FBP_LOGISTIC) f(FBP_RELU) f(FBP_SOFTPLUS) f(FBP_SILU) f(FBP_SIN)
#define ENUMERATE(name) name,
enum activation { EACH_ACTIVATION(ENUMERATE) };

#define TOGETHER (REGISTERS == 32 ? 4 : 2)

INLINE vec logistic(vec x, vec *slope)
{
    vec b;
    const vec a = exp_fraction(at_most(splat((EXPONENT_BIAS + 1) * LN2), -x), &b), y = b / (a + b);
    *slope = y * at_most(a / (a + b), splat(1)); /* 1 - y would cancel; a may be infinite */
    return y;
}

INLINE vec softplus(vec x, vec *slope)
{
    vec b;
    const vec a = exp_fraction(-magnitude(x), &b);
    *slope = choose(x < 0, a, b) / (a + b);
    return at_least(splat(0), x) + log1p_fraction(a, b);
}

INLINE vec sine(vec x, vec *slope)
{
    vec y = sine_and_cosine(x, slope);
    if (any_nan((vec)(magnitude(x) > SINE_LIMIT))) /* a true lane is a NaN's bits */
        for (int i = 0; i < LANES; i++) {
            if (!(fabs(x[i]) > SINE_LIMIT)) continue;
            y[i] = (real)sin(x[i]);
            (*slope)[i] = (real)cos(x[i]);
        }
    return y;
}

INLINE vec activation_of(int activation, vec x, vec *slope)
{
    vec y, inner;
    switch (activation) {
    case FBP_TANH:
        y = hyperbolic_tangent(x);
        *slope = 1 - y * y;
        return y;
    case FBP_LOGISTIC:
        return logistic(x, slope);
    case FBP_RELU:
        *slope = only(x > 0, splat(1));
        return at_least(splat(0), x);
    case FBP_SOFTPLUS:
        return softplus(x, slope);
    case FBP_SILU:
        y = logistic(x, &inner);
        *slope = y + x * inner;
        return x * y;
    case FBP_SIN:
        return sine(x, slope);
    default:
        *slope = splat(1);
        return x;
    }
}

/* n vectors `step` apart at once, a constant: their long chains of operations then overlap. */
INLINE void activate_vectors(int activation, const int n, ptrdiff_t step, real *values, real *slopes)
{
    vec y[TOGETHER], slope[TOGETHER];
    UNROLL for (int v = 0; v < n; v++)
        y[v] = activation_of(activation, load(values + v * step), &slope[v]);
    UNROLL for (int v = 0; v < n; v++) {
        store(values + v * step, y[v]);
        if (slopes) store(slopes + v * step, slope[v]);
    }
}

/* Along one line, or a full tile; else down the lines, once for each vector in use. */
INLINE void activate_lines(int activation, real *values, real *slopes, ptrdiff_t units,
                           ptrdiff_t count)
{
    const int along = units == 1 || count == LINE;
    const ptrdiff_t step = along ? LANES : LINE, end = along ? units * count : units * LINE;
    for (ptrdiff_t first = 0; first < (along ? 1 : count); first += LANES) {
        ptrdiff_t i = first;
        for (; i + (TOGETHER - 1) * step < end; i += TOGETHER * step)
            activate_vectors(activation, TOGETHER, step, values + i, slopes ? slopes + i : NULL);
        for (; i < end; i += step)
            activate_vectors(activation, 1, step, values + i, slopes ? slopes + i : NULL);
    }
}

#if !defined(__clang__) /* GCC interleaves the vectors' chains only if it is asked to */
__attribute__((optimize("schedule-insns", "sched-pressure")))
#endif
static void activate(int activation, void *values, void *slopes, ptrdiff_t units, ptrdiff_t count)
{
    switch (activation) {
#define CASE(name)                                                      \
    case name:                                                          \
        if (slopes) activate_lines(name, values, slopes, units, count); \
        else activate_lines(name, values, NULL, units, count);          \
        break;
        EACH_ACTIVATION(CASE)
#undef CASE
    }
}

#endif
