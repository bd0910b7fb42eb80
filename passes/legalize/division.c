/* Exact integer division and float remainders on tiles, from f32 division. */
#include "passes/legalize/legalize.h"

#include <float.h>
#include <math.h>

enum {
    MANTISSA_BITS = 23,
    STEP_BITS = 10, /* of the quotient, found by each step of a float remainder */
    HALF_BITS = 12,
};

static Value *as_float(Builder *b, Value *value) {
    return value_is_tile(value) ? build_cast(b, value, ELEM_F32)
                                : build_as_element(b, value, ELEM_F32);
}

static Value *choose_by_sign(Builder *b, Elem elem, Value *probe, OpKind compare, Value *if_true,
                             Value *if_false) {
    Choice choice = {probe, compare, const_float(b->function, 0), if_true, if_false};
    return build_choice(b, elem, choice);
}

static Value *clear_low_bits(Builder *b, Value *tile, int count) {
    return build_with(b, OP_SHIFT_LEFT, build_with(b, OP_SHIFT_RIGHT, tile, count), count);
}

static Value *divide_by_power_of_two(Builder *b, OpKind kind, Value *tile, int shift) {
    return kind == OP_DIV ? build_with(b, OP_SHIFT_RIGHT, tile, shift)
                          : build_sub(b, tile, clear_low_bits(b, tile, shift));
}

/* A first quotient is good to 22 bits, and dividing its remainder gives the rest. That leaves a
 * remainder of at most about half the divisor, whose sign says which way to round. The products
 * may wrap, but the remainders always fit. */
Value *build_integer_division(Builder *b, OpKind kind, Value *dividend, Value *divisor) {
    if (!value_is_tile(divisor)) {
        divisor = build_as_element(b, divisor, ELEM_I32);
    } else if (!value_is_tile(dividend)) {
        dividend = build_single(b, dividend, ELEM_I32, divisor->type.rank);
    }
    int64_t fixed = value_is_const(divisor) ? divisor->integer : 0;
    if (kind != OP_CDIV && fixed > 0 && (fixed & (fixed - 1)) == 0) {
        return divide_by_power_of_two(b, kind, dividend, __builtin_ctzll(fixed));
    }
    Value *real = as_float(b, divisor);
    Value *coarse = build_cast(b, build_binary(b, OP_DIV, as_float(b, dividend), real), ELEM_I32);
    Value *rest = build_sub(b, dividend, build_mul(b, coarse, divisor));
    Value *ratio = build_binary(b, OP_DIV, as_float(b, rest), real);
    Value *fine = build_cast(b, build_unary(b, OP_ROUND, ratio), ELEM_I32);
    rest = build_sub(b, rest, build_mul(b, fine, divisor));
    Value *near = kind == OP_MOD ? rest : build_add(b, coarse, fine);
    Value *excess = build_mul(b, as_float(b, rest), real);
    Value *step = kind == OP_MOD ? divisor : build_int(b, kind == OP_DIV ? -1 : 1);
    Value *result = choose_by_sign(b, ELEM_I32, excess, kind == OP_CDIV ? OP_GT : OP_LT,
                                   build_add(b, near, step), near);
    return fixed != 0 ? result : choose_by_sign(b, ELEM_I32, real, OP_EQ, build_int(b, 0), result);
}

/* Enough steps for the widest gap in exponent that the tile has. */
static Value *count_steps(Builder *b, Value *size, Value *modulus_bits) {
    Value *gap = as_float(b, build_sub(b, build_bitcast(b, size, ELEM_I32), modulus_bits));
    Value *operands[MAX_RANK + 1];
    for (int axis = gap->type.rank; axis-- > 0;) {
        if (!value_is_int(gap->type.axes[axis], 1)) {
            gap = build_reduction(b, OP_REDUCE_MAX, gap, axis);
        }
        operands[axis + 1] = build_int(b, 0);
    }
    operands[0] = gap;
    Value *widest =
        build_value(b, OP_ELEMENT, scalar_type(TYPE_FLOAT), gap->type.rank + 1, operands);
    op_set_attr(b->function, widest->op, ATTR_PROVEN, 1);
    widest->op->core = b->core;
    Value *bits = build_with(b, OP_MAX, build_cast(b, widest, ELEM_I32), 0);
    return build_with(b, OP_ADD, build_with(b, OP_DIV, bits, STEP_BITS << MANTISSA_BITS), 2);
}

/* Reduces `rest` by the modulus times a power of two. The quotient is short and the divisor is cut
 * in halves, so that no product or difference rounds. */
static Value *reduce_once(Builder *b, Value *rest, Value *modulus_bits, Value *mantissa) {
    Value *exponent = clear_low_bits(b, build_bitcast(b, rest, ELEM_I32), MANTISSA_BITS);
    Value *scaled =
        build_add(b, build_with(b, OP_ADD, exponent, -(STEP_BITS << MANTISSA_BITS)), mantissa);
    Value *bits = build_binary(b, OP_MAX, scaled, modulus_bits);
    Value *high = build_bitcast(b, clear_low_bits(b, bits, HALF_BITS), ELEM_F32);
    Value *divisor = build_bitcast(b, bits, ELEM_F32);
    Value *quotient = build_unary(b, OP_FLOOR, build_binary(b, OP_DIV, rest, divisor));
    rest = build_sub(b, rest, build_mul(b, quotient, high));
    rest = build_sub(b, rest, build_mul(b, quotient, build_sub(b, divisor, high)));
    return choose_by_sign(b, ELEM_F32, rest, OP_LT, build_add(b, rest, divisor), rest);
}

static Value *magnitude_remainder(Builder *b, Value *size, Value *modulus) {
    Value *modulus_bits = build_bitcast(b, modulus, ELEM_I32);
    Value *mantissa = build_sub(b, modulus_bits, clear_low_bits(b, modulus_bits, MANTISSA_BITS));
    Builder body;
    build_for(b, build_int(b, 0), count_steps(b, size, modulus_bits), build_int(b, 1), &body);
    Op *loop = body.block->parent;
    op_add_operand(b->function, loop, size);
    Value *rest = block_add_argument(b->function, body.block, size->type);
    op_add_operand(b->function, body.before, reduce_once(&body, rest, modulus_bits, mantissa));
    rest = op_add_result(b->function, loop, size->type);
    return build_choice(b, ELEM_F32, (Choice){size, OP_LT, modulus, size, rest});
}

/* Exact, as NumPy's is. A subnormal divisor counts as zero. */
Value *build_float_remainder(Builder *b, Value *dividend, Value *divisor) {
    Value *operands[] = {dividend, divisor};
    Type type = broadcast_type(2, operands);
    if (!value_is_tile(dividend) || !types_same_shape(&dividend->type, &type)) {
        dividend = build_broadcast(b, dividend, type);
    }
    if (!value_is_tile(divisor)) {
        divisor = build_single(b, divisor, ELEM_F32, type.rank);
    }
    Function *function = b->function;
    Value *modulus = build_unary(b, OP_ABS, divisor);
    Value *rest = magnitude_remainder(b, build_unary(b, OP_ABS, dividend), modulus);
    Value *sign = choose_by_sign(b, ELEM_F32, divisor, OP_LT, const_float(function, -1),
                                 const_float(function, 1));
    Value *wrapped = choose_by_sign(b, ELEM_F32, rest, OP_EQ, rest, build_sub(b, modulus, rest));
    rest = choose_by_sign(b, ELEM_F32, build_mul(b, dividend, sign), OP_LT, wrapped, rest);
    Choice defined = {modulus, OP_GE, const_float(function, FLT_MIN), sign,
                      const_float(function, NAN)};
    return build_mul(b, rest, build_choice(b, ELEM_F32, defined));
}
