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
static const real COTH_TERMS[] = {-2.21338690e-2f, 3.33332512e-1f};
static const real ATANH_TERMS[] = {2.6851498e-1f, 2.82366198e-1f, 4.00075606e-1f, 6.66666403e-1f};
static const real SIN_TERMS[] = {-2.40763731e-8f, 2.75362983e-6f, -1.98410844e-4f, 8.33333276e-3f,
                                 -1.66666667e-1f};
static const real COS_TERMS[] = {-2.62925841e-7f, 2.47743662e-5f, -1.38886488e-3f, 4.16666592e-2f,
                                 -0.5f};
static const real LN2_PARTS[] = {0x1.62e4p-1f, 0x1.7f7d1cp-20f};
static const real PI_PARTS[] = {0x1.92p+1f, 0x1.fb4p-11f, 0x1.444p-23f, 0x1.68c234p-38f};
#else
static const real COTH_TERMS[] = {2.1186952064259823e-5, -2.1163392784668056e-4,
                                  2.1164020223950223e-3, -2.2222222221608214e-2,
                                  3.3333333333333204e-1};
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

/* Returns 2^(n + shift), and sets n to the integer nearest x * per_unit. One step past the range
 * of the exponents, the bits are those of 0 and of infinity. */
INLINE vec nearest_power(vec x, real per_unit, int shift, vec *n)
{
    const real bias = ROUNDER + EXPONENT_BIAS + shift;
    const vec biased = x * per_unit + bias;
    *n = biased - bias;
    return (vec)((uvec)biased << MANTISSA_BITS);
}

/* c = x coth(x / unit), for |x| <= unit ln(2) / 4. Then exp(2 x / unit) = (c + x) / (c - x). The
 * series has half the terms of the exponential's, and each activation divides anyway. */
INLINE vec times_coth(vec x, const real unit)
{
    enum { n = sizeof COTH_TERMS / sizeof(real) };
    real terms[n], scale = unit;
    UNROLL for (int i = n - 1; i >= 0; i--) terms[i] = COTH_TERMS[i] * (scale /= unit * unit);
    const vec z = x * x;
    return z * horner(terms, n, z) + unit;
}

/* Returns a, and sets b, such that exp(x) = a / b and b is about 2. */
INLINE vec exp_fraction(vec x, vec *b)
{
    vec n;
    x = at_least(splat(-EXPONENT_BIAS * LN2), x);
    const vec power = nearest_power(x, LOG2_E, 0, &n), r = x - n * LN2_PARTS[0] - n * LN2_PARTS[1];
    const vec c = times_coth(r, 2);
    *b = c - r;
    return power * (c + r);
}

/* exp(x) for x <= 0. Underflow gives exactly 0. */
INLINE vec exp_negative(vec x)
{
    vec b;
    const vec a = exp_fraction(x, &b);
    return a / b;
}

/* (exp(2 x) - 1) / (exp(2 x) + 1) for |x| = n ln(2) / 2 + r, arranged so that nothing cancels.
 * One part of ln(2) is enough: the error of n ln(2) grows only where tanh is flat. */
INLINE vec hyperbolic_tangent(vec x)
{
    vec n;
    const uvec sign = (uvec)x & (uvec)splat(-0.0f);
    x = at_most(splat(BY_DTYPE(10, 20)), magnitude(x));
    const vec excess = nearest_power(x, 2 * LOG2_E, -1, &n) - (real)0.5;
    const vec r = x - n * (LN2 / 2), c = times_coth(r, 1), sum = c + r;
    return (vec)((uvec)((excess * sum + r) / (excess * sum + c)) | sign);
}

/* log(1 + a / b) = 2 atanh(a / (a + 2 b)), for 0 <= a <= b. */
INLINE vec log1p_fraction(vec a, vec b)
{
    const vec s = a / (2 * b + a), z = s * s;
    return s * z * POLYNOMIAL(ATANH_TERMS, z) + (s + s);
}

/* log(1 + x) for finite x >= 0. */
INLINE vec log1p_positive(vec x)
{
    const uvec bits = (uvec)(x + 1), fraction = bits & (((natural)1 << MANTISSA_BITS) - 1);
    const vec n = (vec)(bits >> MANTISSA_BITS | (uvec)splat(ROUNDER)) - (ROUNDER + EXPONENT_BIAS);
    const vec rest = (vec)(fraction | (uvec)splat(1)) - 1;
    return n * LN2 + log1p_fraction(choose(x + 1 >= 2, rest, x), splat(1));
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
