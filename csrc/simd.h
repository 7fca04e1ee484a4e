/* Vectors of the build's dtype and width. The only file that names an instruction set. */
#ifndef FBP_SIMD_H
#define FBP_SIMD_H

#include <math.h>
#include <string.h>

#include "kernels.h"

#define INLINE static inline __attribute__((always_inline))
#if defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

#if defined(FBP_AVX512)
#include <immintrin.h>
#define VECTOR_BYTES 64
#define REGISTERS 32
#define X86_NAME(op, type) _mm512_##op##_##type
#elif defined(FBP_AVX2)
#include <immintrin.h>
#define VECTOR_BYTES 32
#define REGISTERS 16
#define X86_NAME(op, type) _mm256_##op##_##type
#elif defined(__SSE2__)
#include <emmintrin.h>
#define VECTOR_BYTES 16
#define REGISTERS 16
#define X86_NAME(op, type) _mm_##op##_##type
#else
#define VECTOR_BYTES 16
#define REGISTERS 32
#endif

#if FBP_ITEMSIZE == 4
typedef float real;
typedef int32_t integer;
typedef uint32_t natural;
#define BY_DTYPE(single, twice) single
#define X86(op) X86_NAME(op, ps)
#else
typedef double real;
typedef int64_t integer;
typedef uint64_t natural;
#define BY_DTYPE(single, twice) twice
#define X86(op) X86_NAME(op, pd)
#endif

#define LANES (VECTOR_BYTES / FBP_ITEMSIZE)
#define DOUBLE_LANES (VECTOR_BYTES / 8)
#define LINE (FBP_LINE / FBP_ITEMSIZE)
#define LINE_VECTORS (FBP_LINE / VECTOR_BYTES)

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef integer ivec __attribute__((vector_size(VECTOR_BYTES)));
typedef natural uvec __attribute__((vector_size(VECTOR_BYTES)));
typedef double dvec __attribute__((vector_size(VECTOR_BYTES)));
typedef real unaligned_vec __attribute__((vector_size(VECTOR_BYTES), aligned(4)));
typedef double unaligned_dvec __attribute__((vector_size(VECTOR_BYTES), aligned(4)));

#define FOUR_LANES(f, s, i) f(i, s), f(i + 1, s), f(i + 2, s), f(i + 3, s)
#if LANES == 2
#define EACH_LANE(f, s) f(0, s), f(1, s)
#elif LANES == 4
#define EACH_LANE(f, s) FOUR_LANES(f, s, 0)
#elif LANES == 8
#define EACH_LANE(f, s) FOUR_LANES(f, s, 0), FOUR_LANES(f, s, 4)
#else
#define EACH_LANE(f, s) \
    FOUR_LANES(f, s, 0), FOUR_LANES(f, s, 4), FOUR_LANES(f, s, 8), FOUR_LANES(f, s, 12)
#endif
#define LANE_VALUE(i, x) (x)
#define LANE_NUMBER(i, unused) (i)

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE ptrdiff_t vectors_for(ptrdiff_t count) { return (size_t)(count + LANES - 1) / LANES; }

INLINE vec splat(real x) { return (vec){EACH_LANE(LANE_VALUE, x)}; }
INLINE vec load(const real *p) { return *(const unaligned_vec *)p; }
INLINE void store(real *p, vec v) { *(unaligned_vec *)p = v; }
INLINE ivec lane_numbers(void) { return (ivec){EACH_LANE(LANE_NUMBER, 0)}; }
INLINE ivec first_lanes(ptrdiff_t n) { return lane_numbers() < (integer)n; }

INLINE vec choose(ivec mask, vec yes, vec no)
{
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}
INLINE vec only(ivec mask, vec yes) { return (vec)(mask & (ivec)yes); }
INLINE vec magnitude(vec x) { return (vec)((ivec)x & ~(ivec)splat(-0.0f)); }

/* Stops the compiler from loading a value again for each use, or fusing its product into a sum. */
INLINE vec in_register(vec v)
{
#if defined(X86_NAME)
    __asm__("" : "+v"(v));
#elif defined(__aarch64__)
    __asm__("" : "+w"(v));
#endif
    return v;
}

/* load_part and store_part touch only the first n reals, 0 <= n <= LANES; other lanes load as 0. */
#if defined(FBP_AVX512)
INLINE vec load_part(const real *p, ptrdiff_t n) { return X86(maskz_loadu)((1u << n) - 1, p); }
INLINE void store_part(real *p, vec v, ptrdiff_t n) { X86(mask_storeu)(p, (1u << n) - 1, v); }
#else
INLINE vec load_part(const real *p, ptrdiff_t n)
{
#if defined(FBP_AVX2)
    return X86(maskload)(p, (__m256i)first_lanes(n));
#else
    vec v = splat(0);
    UNROLL for (int i = 0; i < LANES; i++)
        if (i < n) v[i] = p[i];
    return v;
#endif
}
/* AVX2's masked store takes tens of cycles on AMD processors. */
INLINE void store_part(real *p, vec v, ptrdiff_t n)
{
    if (n == LANES) store(p, v);
    else
        UNROLL for (int i = 0; i < LANES - 1; i++)
            if (i < n) p[i] = v[i];
}
#endif

/* at_least and at_most return x where it is NaN. */
#if defined(X86_NAME)
INLINE vec at_least(vec bound, vec x) { return X86(max)(bound, x); }
INLINE vec at_most(vec bound, vec x) { return X86(min)(bound, x); }
INLINE vec square_root(vec x) { return X86(sqrt)(x); }
#else
INLINE vec at_least(vec bound, vec x) { return choose(bound > x, bound, x); }
INLINE vec at_most(vec bound, vec x) { return choose(bound < x, bound, x); }
INLINE vec square_root(vec x)
{
    UNROLL for (int i = 0; i < LANES; i++) x[i] = BY_DTYPE(sqrtf, sqrt)(x[i]);
    return x;
}
#endif

INLINE int any_nan(vec x)
{
#if defined(FBP_AVX512)
    return BY_DTYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(x, x, _CMP_UNORD_Q) != 0;
#elif defined(X86_NAME)
    return X86(movemask)((vec)(x != x)) != 0;
#else
    int found = 0;
    UNROLL for (int i = 0; i < LANES; i++) found |= x[i] != x[i];
    return found;
#endif
}

/* A vector of reals is LANES / DOUBLE_LANES vectors of doubles: widen takes one, narrow joins all. */
#if FBP_ITEMSIZE == 8
INLINE dvec widen(vec v, int half) { return (void)half, v; }
INLINE vec narrow(const dvec *halves) { return halves[0]; }
#elif defined(FBP_AVX512)
INLINE dvec widen(vec v, int half)
{
    return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(v, 1) : _mm512_castps512_ps256(v));
}
INLINE vec narrow(const dvec *halves)
{
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(halves[0])),
                              _mm512_cvtpd_ps(halves[1]), 1);
}
#elif defined(FBP_AVX2)
INLINE dvec widen(vec v, int half)
{
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(v, 1) : _mm256_castps256_ps128(v));
}
INLINE vec narrow(const dvec *halves)
{
    return _mm256_set_m128(_mm256_cvtpd_ps(halves[1]), _mm256_cvtpd_ps(halves[0]));
}
#else
INLINE dvec widen(vec v, int half) { return (dvec){v[2 * half], v[2 * half + 1]}; }
INLINE vec narrow(const dvec *halves)
{
    return (vec){(real)halves[0][0], (real)halves[0][1], (real)halves[1][0], (real)halves[1][1]};
}
#endif

/* The first n floats or doubles at p, as doubles. */
INLINE dvec load_doubles(const void *p, int type, ptrdiff_t n)
{
#if defined(FBP_AVX512)
    const __mmask8 mask = (1u << n) - 1;
    return type == FBP_F64 ? _mm512_maskz_loadu_pd(mask, p)
                           : _mm512_cvtps_pd(_mm256_maskz_loadu_ps(mask, p));
#elif defined(FBP_AVX2)
    const __m128i mask = _mm_cmpgt_epi32(_mm_set1_epi32((int)n), _mm_set_epi32(3, 2, 1, 0));
    return type == FBP_F64 ? _mm256_maskload_pd(p, _mm256_cvtepi32_epi64(mask))
                           : _mm256_cvtps_pd(_mm_maskload_ps(p, mask));
#else
    dvec v = {0};
    UNROLL for (int i = 0; i < DOUBLE_LANES; i++)
        if (i < n) v[i] = type == FBP_F64 ? ((const double *)p)[i] : ((const float *)p)[i];
    return v;
#endif
}

/* Adds the first n lanes of v to doubles; n is a constant multiple of DOUBLE_LANES. */
INLINE void add_to_doubles(double *sums, vec v, int n)
{
    UNROLL for (int half = 0; half < LANES / DOUBLE_LANES; half++)
        if (half * DOUBLE_LANES < n) ((unaligned_dvec *)sums)[half] += widen(v, half);
}

#if defined(__clang__)
#define SHUFFLE(a, b, f, s) __builtin_shufflevector(a, b, EACH_LANE(f, s))
#else
#define SHUFFLE(a, b, f, s) __builtin_shuffle(a, b, (ivec){EACH_LANE(f, s)})
#endif
#define SHUFFLE_BY(a, b, f, s)                                     \
    ((s) == 1   ? SHUFFLE(a, b, f, 1)                              \
     : (s) == 2 ? SHUFFLE(a, b, f, 2 % LANES)                      \
     : (s) == 4 ? SHUFFLE(a, b, f, 4 % LANES) : SHUFFLE(a, b, f, 8 % LANES))
#define LOW_LANE(i, s) ((i) & (s) ? LANES + (i) - (s) : (i))
#define HIGH_LANE(i, s) ((i) & (s) ? LANES + (i) : (i) + (s))
#define OWN_LANE(i, s) ((i) & (s) ? LANES + (i) : (i))
#define OTHER_LANE(i, s) ((i) & (s) ? LANES + (i) - (s) : (i) + (s))
#define STAGES (LANES == 2 ? 1 : LANES == 4 ? 2 : LANES == 8 ? 3 : 4)

/* Lane i of the result is lane from[i] % LANES of v. */
INLINE vec permute(vec v, ivec from)
{
#if defined(__clang__)
    vec result;
    UNROLL for (int i = 0; i < LANES; i++) result[i] = v[from[i] & (LANES - 1)];
    return result;
#else
    return __builtin_shuffle(v, from);
#endif
}

/* Transposes n vectors of n groups of lanes each; n is a constant power of two. Each stage swaps
 * one bit of the vector's number and of the group's. The widest goes first, so the compiler drops
 * most of the work when few results are used. */
INLINE void transpose_groups(vec *v, const int n)
{
    UNROLL for (int stage = STAGES - 1; stage >= 0; stage--) {
        const int s = 1 << stage, bit = s * n / LANES;
        UNROLL for (int i = 0; i < n; i++) {
            if (!bit || i & bit) continue;
            const vec a = v[i], b = v[i | bit];
            v[i] = SHUFFLE_BY(a, b, LOW_LANE, s);
            v[i | bit] = SHUFFLE_BY(a, b, HIGH_LANE, s);
        }
    }
}

INLINE void transpose(vec *v) { transpose_groups(v, LANES); }

/* Lane i of the result is the sum of the lanes of v[i], for i < n, a constant. Destroys v. */
INLINE vec sum_each(vec *v, int n)
{
    UNROLL for (int stage = 0; stage < STAGES; stage++) {
        const int s = 1 << stage;
        UNROLL for (int i = 0; i < LANES; i++) {
            if (i % (2 * s) || i >= n) continue;
            const vec a = v[i], b = i + s < n ? v[i + s] : a;
            v[i] = SHUFFLE_BY(a, b, OWN_LANE, s) + SHUFFLE_BY(a, b, OTHER_LANE, s);
        }
    }
    return v[0];
}

/* The sum of the lanes, in every lane. */
INLINE vec sum_lanes(vec v) { return sum_each(&v, 1); }

#endif
