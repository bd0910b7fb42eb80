/* Builders for the ops that legalisation is made of. */
#include "passes/legalize/legalize.h"
#include "support/numeric.h"

static OpKind mirrored(OpKind compare) {
    switch (compare) {
    case OP_LT: return OP_GT;
    case OP_LE: return OP_GE;
    case OP_GT: return OP_LT;
    case OP_GE: return OP_LE;
    default: return compare;
    }
}

Value *build_choice(Builder *b, Elem elem, Choice choice) {
    if (!value_is_tile(choice.left) && value_is_tile(choice.right)) {
        choice = (Choice){choice.right, mirrored(choice.compare), choice.left, choice.if_true,
                          choice.if_false};
    }
    Value *operands[] = {choice.left, choice.right, choice.if_true, choice.if_false};
    Type type = broadcast_type(COUNT_OF(operands), operands);
    if (!value_is_tile(choice.left)) {
        Value *holds = build_binary(b, choice.compare, choice.left, choice.right);
        if (type.kind != TYPE_TILE || value_is_const(holds)) {
            return value_is_const(holds) ? operands[holds->integer ? 2 : 3]
                                         : build_where(b, holds, choice.if_true, choice.if_false);
        }
        operands[1] = const_float(b->function, 0);
        Value *flag = build_where(b, holds, const_float(b->function, 1), operands[1]);
        operands[0] = build_single(b, flag, elem_bytes(elem) == 4 ? ELEM_F32 : ELEM_F16, type.rank);
        choice.compare = OP_NE;
    }
    Value *result = build_value(b, OP_CHOOSE, type_with_elem(type, elem), 4, operands);
    op_set_attr(b->function, result->op, ATTR_COMPARE, choice.compare);
    return result;
}

Choice choice_of(const Op *choose) {
    return (Choice){op_operand(choose, 0), (OpKind)op_attr(choose, ATTR_COMPARE),
                    op_operand(choose, 1), op_operand(choose, 2), op_operand(choose, 3)};
}

Value *build_with_float(Builder *b, OpKind kind, Value *left, float right) {
    return build_binary(b, kind, left, const_float(b->function, right));
}

Value *build_negation(Builder *b, Value *value) {
    if (value_is_tile(value)) {
        return elem_is_float(value->type.elem) ? build_with_float(b, OP_MUL, value, -1)
                                               : build_with(b, OP_MUL, value, -1);
    }
    if (value->type.kind == TYPE_INT) {
        return build_sub(b, build_int(b, 0), value);
    }
    return value_is_const(value) ? const_float(b->function, -value->real)
                                 : build_unary(b, OP_NEG, value);
}

Value *build_bitcast(Builder *b, Value *tile, Elem elem) {
    return build_value(b, OP_BITCAST, type_with_elem(tile->type, elem), 1, &tile);
}

Value *build_broadcast(Builder *b, Value *value, Type type) {
    return build_value(b, OP_BROADCAST, type, 1, &value);
}

Value *build_single(Builder *b, Value *scalar, Elem elem, int rank) {
    Value *axes[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        axes[axis] = build_int(b, 1);
    }
    return build_broadcast(b, scalar, tile_type(elem, rank, axes));
}

Value *build_reduction(Builder *b, OpKind kind, Value *tile, int axis) {
    Type type = tile->type;
    type.axes[axis] = build_int(b, 1);
    Value *result = build_value(b, kind, type, 1, &tile);
    op_set_attr(b->function, result->op, ATTR_AXIS, axis);
    return result;
}

static Value *build_wrapped(Builder *b, Value *scalar, Elem elem) {
    int64_t half = (int64_t)1 << (8 * elem_bytes(elem) - 1);
    Value *biased = build_with(b, OP_MOD, build_with(b, OP_ADD, scalar, half), 2 * half);
    return build_with(b, OP_SUB, biased, half);
}

Value *build_as_element(Builder *b, Value *scalar, Elem elem) {
    if (!elem_is_float(elem)) {
        return build_wrapped(b, scalar, elem);
    }
    bool is_float = scalar->type.kind == TYPE_FLOAT;
    if (!value_is_const(scalar)) {
        return is_float && elem == ELEM_F32 ? scalar : build_cast(b, scalar, elem);
    }
    float value = is_float ? scalar->real : (float)scalar->integer;
    if (elem != ELEM_F32) {
        value = elem == ELEM_F16 ? f16_to_float(f16_from_float(value))
                                 : bf16_to_float(bf16_from_float(value));
    }
    return const_float(b->function, value);
}
