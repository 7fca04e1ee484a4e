/* Weight updates of the methods that treat each weight alone. */
#ifndef FBP_UPDATES_H
#define FBP_UPDATES_H

#include "simd.h"

INLINE vec get(const void *vector, ptrdiff_t i, ptrdiff_t n)
{
    return n == LANES ? load((const real *)vector + i) : load_part((const real *)vector + i, n);
}

INLINE void put(void *vector, ptrdiff_t i, ptrdiff_t n, vec v)
{
    if (n == LANES) store((real *)vector + i, v);
    else store_part((real *)vector + i, v, n);
}

INLINE void update_lanes(const fbp_update *u, int adaptive, ptrdiff_t i, ptrdiff_t n)
{
    const vec weights = get(u->weights, i, n);
    /* Each sum has one product to fuse, so a weight's bits do not depend on its place in a range. */
    vec step = in_register(get(u->gradient, i, n) * (real)u->gradient_scale);
    if (u->penalty)
        step = in_register((step + get(u->penalty, i, n) * weights) * get(u->trainable, i, n));
    if (adaptive) {
        vec mean = get(u->mean, i, n), square = get(u->square, i, n);
        put(u->mean, i, n, mean += (step - mean) * (real)(1 - u->mean_decay));
        put(u->square, i, n, square += (step * step - square) * (real)(1 - u->square_decay));
        step = mean / (square_root(square) + (real)u->epsilon);
    } else if (u->mean)
        put(u->mean, i, n, step += get(u->mean, i, n) * (real)u->mean_decay);
    put(u->weights, i, n, weights - step * (real)u->rate);
}

INLINE void update(const fbp_update *given, int adaptive)
{
    const fbp_update u = *given; /* a copy that the stores cannot alias */
    ptrdiff_t i = 0;
    for (; i + LANES <= u.n; i += LANES) update_lanes(&u, adaptive, i, LANES);
    if (i < u.n) update_lanes(&u, adaptive, i, (size_t)u.n % LANES);
}

static void sgd(const fbp_update *u) { update(u, 0); }
static void adam(const fbp_update *u) { update(u, 1); }

#define RPROP_GROW ((real)1.2)
#define RPROP_SHRINK ((real)0.5)
#define RPROP_SMALLEST ((real)1e-16)

static double rprop(const void *gradient, ptrdiff_t count, double largest, int rose, void *sizes,
                    void *signs, void *step)
{
    vec longest = splat(0);
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const ptrdiff_t n = smaller(count - i, LANES);
        const vec slope = get(gradient, i, n), last = get(signs, i, n), old = get(sizes, i, n);
        const vec sign = only(slope > 0, splat(1)) - only(slope < 0, splat(1));
        const ivec turned = sign * last < 0;
        vec size = choose(turned, old * RPROP_SHRINK, choose(sign * last > 0, old * RPROP_GROW, old));
        size = at_least(splat(RPROP_SMALLEST), at_most(splat((real)largest), size));
        put(sizes, i, n, size);
        put(signs, i, n, only(~turned, sign));
        put(step, i, n, choose(turned, last * old * (real)(rose != 0), -sign * size));
        longest = at_least(longest, magnitude(sign) * size);
    }
    real result = 0;
    for (int i = 0; i < LANES; i++) result = longest[i] > result ? longest[i] : result;
    return result;
}

#endif
