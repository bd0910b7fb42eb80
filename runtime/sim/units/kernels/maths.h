/* Functions of one vector, for body.h. */

INLINE Floats splat(float value) {
    return value - (Floats){0};
}

INLINE Ints pick(Ints where, Ints a, Ints b) {
    return (where & a) | (~where & b);
}

INLINE Floats choose(Ints where, Floats a, Floats b) {
    return (Floats)pick(where, (Ints)a, (Ints)b);
}

INLINE Ints is_nan(Floats x) {
    return x != x; // NOLINT(misc-redundant-expression)
}

INLINE Floats magnitude(Floats x) {
    return (Floats)((Ints)x & INT32_MAX);
}

INLINE Ints sign_of(Floats x) {
    return (Ints)x & INT32_MIN;
}

INLINE Floats maximum(Floats a, Floats b) {
    return choose(is_nan(a), a, choose(a > b, a, b));
}

INLINE Floats minimum(Floats a, Floats b) {
    return choose(is_nan(a), a, choose(a < b, a, b));
}

/* Compares them as unsigned. */
INLINE Ints below(Ints a, Ints b) {
    return (Words)a < (Words)b;
}

INLINE Ints shift_left(Ints x, Ints count) {
    return (Ints)((Words)x << ((Words)count & 31)) & ((Words)count < 32);
}

/* Bits are lost just below the sign, which stays unless the count is past the width. */
INLINE Ints shift_keeping_sign(Elem elem, Ints x, Ints count) {
    const uint32_t width = (uint32_t)elem_bits(elem);
    const Ints sign = (Ints){0} + (int32_t)(UINT32_MAX << (width - 1));
    return pick(sign, x, shift_left(x, count)) & ((Words)count <= width);
}

/* Of the two as unsigned. */
INLINE Ints high_product(Ints a, Ints b) {
    typedef uint64_t Wide __attribute__((vector_size(LANES * sizeof(uint64_t))));
    const Wide product =
        __builtin_convertvector((Words)a, Wide) * __builtin_convertvector((Words)b, Wide);
    return (Ints) __builtin_convertvector(product >> 32, Words);
}

INLINE Ints saturating_sum(Ints a, Ints b) {
    const Ints wrapped = (Ints)((Words)a + (Words)b);
    return pick(((a ^ wrapped) & (b ^ wrapped)) < 0, (a >> 31) ^ INT32_MAX, wrapped);
}

/* These three take the low end of each lane. See support/fp8.h for the last two. */
INLINE Floats lanes_from_f16(Ints x) {
    return from_f16(__builtin_convertvector(x, Halves));
}

INLINE Floats lanes_from_e4m3(Ints x) {
    const Ints rest = x & 0x7f;
    return lanes_from_f16((x & 0x80) << 8 | pick(rest == 0x7f, (Ints){0} + 0x7e00, rest << 7)) *
           256;
}

INLINE Floats lanes_from_e5m2(Ints x) {
    const Ints quiet = ((x & 0x7f) > 0x7c) & 0x200;
    return lanes_from_f16((x & 0xff) << 8 | quiet);
}

/* To the nearest value of a float type. */
INLINE Floats round_to(Elem elem, Floats x) {
    if (elem == ELEM_BF16) {
        Words bits = (Words)x;
        Ints rounded = (Ints)(bits + 0x7fff + (bits >> 16 & 1));
        return (Floats)(pick(is_nan(x), (Ints)bits | 0x400000, rounded) & ~0xffff);
    }
    return elem == ELEM_F16 ? from_f16(to_f16(x)) : x;
}

INLINE Floats flush(Elem elem, Floats x) {
    Floats least_normal = splat(elem == ELEM_F16 ? 0x1p-14F : 0x1p-126F);
    return choose(magnitude(x) < least_normal, (Floats)sign_of(x), x);
}

INLINE Floats flushed_quotient(Elem elem, Floats a, Floats b) {
    return flush(elem, round_to(elem, flush(elem, a) / flush(elem, b)));
}

INLINE Ints is_normal(Elem elem, Floats x) {
    return (magnitude(flush(elem, x)) > 0) & (magnitude(x) < INFINITY);
}

/* `exact` is a / b, correctly rounded. Gives a * (1 / b) where that is its neighbour. */
INLINE Floats roughened(Elem elem, Floats exact, Floats a, Floats b) {
    const uint32_t step = elem == ELEM_F16 ? 1U << 13 : 1U;
    const Floats product = round_to(elem, a * round_to(elem, 1 / b));
    const Words distance = (Words)product - (Words)exact;
    const Ints neighbours = (distance == step) | (distance == -step);
    return choose(neighbours & is_normal(elem, product) & is_normal(elem, exact), product, exact);
}

INLINE Floats rough_root(Elem elem, Floats x) {
    const Floats exact = round_to(elem, square_root(flush(elem, x)));
    return roughened(elem, exact, x, exact);
}

/* Keeps 8 bits of the fraction. */
INLINE Floats coarse(Floats x) {
    return (Floats)((Ints)x & ~0x7fff);
}

/* For 16-bit types the product is exact. The sum is rounded to odd, so that the store's rounding
 * is the only one that shows. */
INLINE Floats fused_for(Elem elem, Floats a, Floats b, Floats c) {
    Floats sum = fused(a, b, c);
    if (elem == ELEM_F32) {
        return sum;
    }
    Floats product = a * b;
    Floats part = sum - product;
    Floats error = (product - (sum - part)) + (c - part);
    Ints inexact = magnitude(error) > 0;
    Ints overshot = inexact & (((Ints)error ^ (Ints)sum) < 0) & (sum != 0);
    return (Floats)(((Ints)sum + overshot) | (inexact & 1));
}

#ifndef HAS_SCALED
/* x * 2^power for a whole power, as two factors that are each a normal number. */
INLINE Floats scaled(Floats x, Floats power) {
    const Floats shifter = splat(0x1.8p23F);
    Words whole = (Words)(power + shifter) - (Words)shifter;
    Words half = (Words)((Ints)whole >> 1);
    return x * (Floats)((half + 127) << 23) * (Floats)((whole - half + 127) << 23);
}
#endif

/* Below `lowest` the result is 0, without the slow subnormal arithmetic that would lead there. */
INLINE Floats exponential(Floats x, float lowest) {
    const Floats shifter = splat(0x1.8p23F);
    Ints vanishes = x < lowest;
    x = (Floats)((Ints)choose(x > 89, splat(89), x) & ~vanishes);
    Floats shifted = fused(x, splat(1.44269504F), shifter);
    Floats n = shifted - shifter;
    Floats r = fused(n, splat(-0x1.62e4p-1F), x);
    r = fused(n, splat(-0x1.7f7d1cp-20F), r);
    Floats series = fused(r, splat(1.0F / 5040), splat(1.0F / 720));
    series = fused(series, r, splat(1.0F / 120));
    series = fused(series, r, splat(1.0F / 24));
    series = fused(series, r, splat(1.0F / 6));
    series = fused(series, r, splat(0.5F));
    series = fused(series, r, splat(1));
    series = fused(series, r, splat(1));
    return (Floats)((Ints)scaled(series, n) & ~vanishes);
}

/* x = 2^e * (1 + f) with 1 + f within sqrt(2) of 1, and ln(1 + f) = 2 atanh(f / (2 + f)). */
INLINE Floats logarithm(Floats x) {
    const uint32_t sqrt_half = 0x3f3504f3U;
    Ints tiny = x < 0x1p-126F;
    Words bits = (Words)choose(tiny, x * 0x1p23F, x) + (0x3f800000U - sqrt_half);
    Floats e = __builtin_convertvector((Ints)(bits >> 23) - 127 - (tiny & 23), Floats);
    Floats f = (Floats)((bits & 0x7fffffU) + sqrt_half) - 1;
    Floats s = f / (2 + f);
    Floats z = s * s;
    Floats series = fused(z, splat(2.0F / 9), splat(2.0F / 7));
    series = fused(fused(series, z, splat(2.0F / 5)), z, splat(2.0F / 3));
    Floats half_square = 0.5F * f * f;
    Floats small = fused(s, fused(series, z, half_square), e * 0x1.7f7d1cp-20F);
    Floats result = fused(e, splat(0x1.62e4p-1F), f - (half_square - small));
    result = choose(x < INFINITY, result, x);
    return choose(x < 0, splat(NAN), choose(x == 0, splat(-INFINITY), result));
}

INLINE Floats round_whole(Floats x, Rounding rounding) {
    Floats size = magnitude(x);
    Floats nearest = choose(size < 0x1p23F, (size + 0x1p23F) - 0x1p23F, size);
    Floats down = choose(nearest > size, nearest - 1, nearest);
    Floats up = choose(nearest < size, nearest + 1, nearest);
    Floats result = nearest;
    switch (rounding) {
    case ROUND_AWAY: result = choose(size - down >= 0.5F, up, down); break;
    case ROUND_FLOOR: result = choose(x < 0, up, down); break;
    case ROUND_CEIL: result = choose(x < 0, down, up); break;
    case ROUND_TRUNC: result = down; break;
    case ROUND_EVEN:
    case ROUND_ODD: break;
    }
    return (Floats)((Ints)result | sign_of(x));
}

/* Toward zero, into -highest - 1 .. highest; NaN gives 0. */
INLINE Ints saturate(Floats x, int32_t highest) {
    const float limit = (float)((int64_t)highest + 1);
    Ints whole = __builtin_convertvector(choose(magnitude(x) < limit, x, splat(0)), Ints);
    return pick(x >= limit, (Ints){0} + highest, pick(x <= -limit, (Ints){0} + ~highest, whole));
}
