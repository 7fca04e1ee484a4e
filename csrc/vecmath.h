/* Elementary functions on vectors. The polynomials are near-minimax on the reduced ranges,
 * highest power first. Every function returns NaN for NaN. */
#ifndef FBP_VECMATH_H
#define FBP_VECMATH_H

#include "simd.h"

#define MANTISSA_BITS BY_DTYPE(23, 52)
#define EXPONENT_BIAS BY_DTYPE(127, 1023)
#define LN2 ((real)0.693147180559945309417)
#define LOG2_E ((real)1.442695040888963407360)
/* Adding this rounds a small number to an integer, which lands in the low bits of the sum. */
#define ROUNDER BY_DTYPE(0x1.8p23f, 0x1.8p52)

#if FBP_ITEMSIZE == 4
static const real EXPM1_TERMS[] = {1.39262508e-3f, 8.36323288e-3f, 4.16665542e-2f, 1.66665767e-1f,
                                   0.5f};
static const real TANH_TERMS[] = {1.31103996e-1f, -3.33312689e-1f};
static const real ATANH_TERMS[] = {2.6851498e-1f, 2.82366198e-1f, 4.00075606e-1f, 6.66666403e-1f};
static const real SIN_TERMS[] = {-2.40763731e-8f, 2.75362983e-6f, -1.98410844e-4f, 8.33333276e-3f,
                                 -1.66666667e-1f};
static const real COS_TERMS[] = {-2.62925841e-7f, 2.47743662e-5f, -1.38886488e-3f, 4.16666592e-2f,
                                 -0.5f};
static const real LN2_PARTS[] = {0x1.62e4p-1f, 0x1.7f7d1cp-20f};
static const real PI_PARTS[] = {0x1.92p+1f, 0x1.fb4p-11f, 0x1.444p-23f, 0x1.68c234p-38f};
#else
static const real EXPM1_TERMS[] = {
    2.5100472505694996e-8, 2.7620201591031549e-7, 2.7557268276905696e-6, 2.4801521057868205e-5,
    1.9841269863171556e-4, 1.3888888917367081e-3, 8.3333333333300382e-3, 4.1666666666623821e-2,
    1.6666666666666667e-1, 5.000000000000001e-1};
static const real TANH_TERMS[] = {
    3.4446299964542267e-3, -8.8572922649848473e-3, 2.1869370233556748e-2,
    -5.3968252775757863e-2, 1.3333333332780281e-1, -3.3333333333332479e-1};
static const real ATANH_TERMS[] = {
    1.6164045611943532e-1, 8.8007384861446739e-2, 1.2001072809590713e-1, 1.3314144209654936e-1,
    1.5385570064958623e-1, 1.8181789436132858e-1, 2.2222222717427863e-1, 2.8571428567108757e-1,
    4.0000000000014583e-1, 6.6666666666666659e-1};
static const real SIN_TERMS[] = {
    2.7311288666722242e-15, -7.6439449109889182e-13, 1.6058976515758236e-10, -2.5052107604683422e-8,
    2.7557319219066356e-6,  -1.9841269841254614e-4,  8.3333333333333154e-3,  -1.6666666666666667e-1};
static const real COS_TERMS[] = {
    4.6270775426952664e-14, -1.1464641794203368e-11, 2.0876629358102243e-9, -2.7557317743994211e-7,
    2.4801587292262676e-5,  -1.3888888888860029e-3,  4.1666666666666326e-2, -0.5};
static const real LN2_PARTS[] = {0x1.62e42fefa2p-1, 0x1.9ef35793c7673p-41};
static const real PI_PARTS[] = {0x1.921fb544p+1, 0x1.0b4611a6p-33, 0x1.3198a2ep-68,
                                0x1.b839a252049c1p-103};
#endif
/* Up to here, a multiple of pi times each leading part of pi is exact. */
#define SINE_LIMIT BY_DTYPE(12000.0f, 6e6)

#define POLYNOMIAL(terms, x) horner(terms, sizeof terms / sizeof(real), x)

INLINE vec horner(const real *terms, int n, vec x)
{
    vec sum = splat(terms[0]);
    UNROLL for (int i = 1; i < n; i++) sum = sum * x + terms[i];
    return sum;
}

/* Returns 2^n, and sets n to the integer nearest x * per_unit. */
INLINE vec nearest_power(vec x, real per_unit, vec *n)
{
    const vec biased = x * per_unit + (ROUNDER + EXPONENT_BIAS);
    *n = biased - (ROUNDER + EXPONENT_BIAS);
    return (vec)((uvec)biased << MANTISSA_BITS);
}

/* exp(x) for x <= 0. At the clamp the power's bits are all zero, so underflow gives exactly 0. */
INLINE vec exp_negative(vec x)
{
    vec n;
    x = at_least(splat(-EXPONENT_BIAS * LN2), x);
    const vec power = nearest_power(x, LOG2_E, &n), r = x - n * LN2_PARTS[0] - n * LN2_PARTS[1];
    return power * (r * r * POLYNOMIAL(EXPM1_TERMS, r) + r) + power;
}

/* The addition theorem for x = n ln(2) / 2 + r, where tanh(n ln(2) / 2) = (2^n - 1) / (2^n + 1).
 * One part of ln(2) is enough: the error of n ln(2) grows only where tanh is flat. */
INLINE vec hyperbolic_tangent(vec x)
{
    vec n;
    const real saturated = BY_DTYPE(10, 20);
    x = at_least(splat(-saturated), at_most(splat(saturated), x));
    const vec power = nearest_power(x, 2 * LOG2_E, &n), below = power - 1, above = power + 1;
    const vec r = x - n * (LN2 / 2), z = r * r, t = r * z * POLYNOMIAL(TANH_TERMS, z) + r;
    return (above * t + below) / (below * t + above);
}

/* log(1 + x) = 2 atanh(x / (2 + x)), for 0 <= x <= 1. */
INLINE vec log1p_unit(vec x)
{
    const vec s = x / (x + 2), z = s * s;
    return x - s * (x - z * POLYNOMIAL(ATANH_TERMS, z));
}

/* log(1 + x) for finite x >= 0. */
INLINE vec log1p_positive(vec x)
{
    const uvec bits = (uvec)(x + 1), fraction = bits & (((natural)1 << MANTISSA_BITS) - 1);
    const vec n = (vec)(bits >> MANTISSA_BITS | (uvec)splat(ROUNDER)) - (ROUNDER + EXPONENT_BIAS);
    const vec rest = (vec)(fraction | (uvec)splat(1)) - 1;
    return n * LN2 + log1p_unit(choose(x + 1 >= 2, rest, x));
}

/* For |x| <= SINE_LIMIT. The cosine is accurate in absolute terms only. */
INLINE vec sine_and_cosine(vec x, vec *cosine)
{
    const vec rounded = x * (real)0.318309886183790671538 + ROUNDER, n = rounded - ROUNDER;
    const uvec sign = (uvec)rounded << (8 * FBP_ITEMSIZE - 1);
    UNROLL for (int i = 0; i < 4; i++) x -= n * PI_PARTS[i];
    const vec z = x * x;
    *cosine = (vec)((uvec)(z * POLYNOMIAL(COS_TERMS, z) + 1) ^ sign);
    return (vec)((uvec)(x * z * POLYNOMIAL(SIN_TERMS, z) + x) ^ sign);
}

#endif
