/* The maths functions that the hardware lacks, in f32, on scalars and tiles alike. The polynomials
 * are minimax fits for relative error. The hardware's own reciprocal and rsqrt are too coarse. */
#include "passes/legalize/legalize.h"

/* The coefficients run from the highest power of `square` down. */
static Value *odd_polynomial(Builder *b, Value *x, const float *coefficients, size_t count) {
    Value *square = build_mul(b, x, x);
    Value *sum = build_with_float(b, OP_MUL, square, coefficients[0]);
    for (size_t i = 1; i < count; i++) {
        sum = build_with_float(b, OP_ADD, sum, coefficients[i]);
        sum = build_mul(b, sum, i + 1 < count ? square : x);
    }
    return sum;
}

static Value *reciprocal(Builder *b, Value *x) {
    return build_binary(b, OP_DIV, const_float(b->function, 1), x);
}

static Value *build_sigmoid(Builder *b, Value *x) {
    Value *decay = build_unary(b, OP_EXP, build_negation(b, x));
    return reciprocal(b, build_with_float(b, OP_ADD, decay, 1));
}

/* (e^2x - 1) / (e^2x + 1), but x itself where that cancels. */
static Value *build_tanh(Builder *b, Value *x) {
    const float saturated = 40;
    const float linear = 0.004F;
    Value *twice = build_with_float(b, OP_MIN, build_with_float(b, OP_MUL, x, 2), saturated);
    Value *growth = build_unary(b, OP_EXP, twice);
    Value *above = build_with_float(b, OP_ADD, growth, -1);
    Value *ratio = build_binary(b, OP_DIV, above, build_with_float(b, OP_ADD, growth, 1));
    Choice choice = {build_unary(b, OP_ABS, x), OP_LT, const_float(b->function, linear), x, ratio};
    return build_choice(b, ELEM_F32, choice);
}

/* atanh(erf(x)) is nearly a polynomial, and tanh gives the exact limits. */
static Value *build_erf(Builder *b, Value *x) {
    static const float fit[] = {3.64990952e-05F, -4.56125446e-04F, -3.81315361e-04F, 0.102829146F,
                                1.12837917F};
    return build_tanh(b, odd_polynomial(b, x, fit, COUNT_OF(fit)));
}

/* x = (n + phase) pi + r, with |r| <= pi/2. The result is sin r, times `sign` for an even n. */
static Value *build_wave(Builder *b, Value *x, float phase, float sign) {
    /* The first two parts are short, so that their products with n + phase are exact. */
    static const float pi_parts[] = {3.140625F, 0x1.fb4p-11F, 1.50995799e-07F};
    /* It passes 1 at pi/2, so the clamp makes the peaks exact. */
    static const float fit[] = {2.60676127e-06F, -1.98081125e-04F, 8.33305338e-03F, -0.166666592F,
                                1};
    Value *turns = build_with_float(b, OP_MUL, x, 0.318309886F);
    Value *n = build_unary(b, phase == 0 ? OP_ROUND : OP_FLOOR, turns);
    Value *centre = build_with_float(b, OP_ADD, n, phase);
    Value *rest = x;
    for (size_t i = 0; i < COUNT_OF(pi_parts); i++) {
        rest = build_add(b, rest, build_with_float(b, OP_MUL, centre, -pi_parts[i]));
    }
    Value *half = build_with_float(b, OP_MUL, n, 0.5F);
    Value *odd_half = build_sub(b, half, build_unary(b, OP_FLOOR, half));
    Value *flip =
        build_with_float(b, OP_ADD, build_with_float(b, OP_MUL, odd_half, -4 * sign), sign);
    Value *wave = odd_polynomial(b, build_mul(b, rest, flip), fit, COUNT_OF(fit));
    return build_with_float(b, OP_MAX, build_with_float(b, OP_MIN, wave, 1), -1);
}

Value *build_maths_function(Builder *b, OpKind kind, Value *x) {
    switch (kind) {
    case OP_RSQRT: return reciprocal(b, build_unary(b, OP_SQRT, x));
    case OP_SIGMOID: return build_sigmoid(b, x);
    case OP_TANH: return build_tanh(b, x);
    case OP_ERF: return build_erf(b, x);
    case OP_SIN: return build_wave(b, x, 0, 1);
    case OP_COS: return build_wave(b, x, 0.5F, -1);
    default: return NULL;
    }
}
