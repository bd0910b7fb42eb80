/* Routes each conversion through pairs of types that the vector unit converts between, such that
 * the value is rounded only once. */
#include "passes/legalize/legalize.h"

static bool converts(const Arch *arch, Elem from, Elem to) {
    Opcode opcode = arch_has(arch, FEATURE_VECTOR_REGISTERS) ? ISA_VF_CONV : ISA_VCONV;
    return isa_supports(arch, opcode, to, from);
}

/* The next type on the way. It holds the value exactly, or differs from it only where the final
 * conversion saturates or truncates anyway. */
static Elem next_type(const Arch *arch, Elem from, Elem to) {
    if (converts(arch, from, to)) {
        return to;
    }
    if (from == ELEM_I8 || (to == ELEM_I8 && converts(arch, from, ELEM_F16))) {
        return ELEM_F16;
    }
    return from == ELEM_I32 && to == ELEM_I8 ? ELEM_I16 : ELEM_F32;
}

static Value *convert(Builder *b, Value *tile, Elem to, Rounding rounding) {
    Value *result = build_cast(b, tile, to);
    if (rounding != ROUND_EVEN) {
        op_set_attr(b->function, result->op, ATTR_ROUNDING, rounding);
    }
    return result;
}

/* An f32 whose last bit is set if any was lost, which a second rounding cannot take for a tie. */
static Value *convert_to_odd(Builder *b, Value *integers) {
    Value *cut = convert(b, integers, ELEM_F32, ROUND_TRUNC);
    Value *halved = build_with(b, OP_SHIFT_RIGHT, build_bitcast(b, cut, ELEM_I32), 1);
    Value *odd = build_with(b, OP_ADD, build_with(b, OP_SHIFT_LEFT, halved, 1), 1);
    odd = build_bitcast(b, odd, ELEM_F32);
    Choice exact = {convert(b, cut, ELEM_I32, ROUND_TRUNC), OP_EQ, integers, cut, odd};
    return build_choice(b, ELEM_F32, exact);
}

/* floor, ceil and round can be left to a conversion's own rounding. */
static Value *convert_rounded(Builder *b, Value *tile, Elem to) {
    static const struct {
        OpKind kind;
        Rounding rounding;
    } modes[] = {{OP_FLOOR, ROUND_FLOOR}, {OP_CEIL, ROUND_CEIL}, {OP_ROUND, ROUND_EVEN}};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        const Op *op = value_producer(tile, modes[i].kind);
        if (op && op->block == b->block) {
            return convert(b, op_operand(op, 0), to == ELEM_I8 ? ELEM_I16 : to, modes[i].rounding);
        }
    }
    return tile;
}

static Value *route_cast(void *state, Builder *b, Op *op) {
    const Pass *pass = state;
    if (op->kind != OP_CAST || !value_is_tile(op_result(op))) {
        return NULL;
    }
    Value *tile = op_operand(op, 0);
    Elem to = op_result(op)->type.elem;
    if (tile->type.elem == to) {
        return NULL;
    }
    if (tile->type.elem == ELEM_I32 && to == ELEM_BF16) {
        tile = convert_to_odd(b, tile);
    } else if (elem_is_int(to)) {
        tile = convert_rounded(b, tile, to);
    }
    bool truncates = elem_is_float(tile->type.elem) && elem_is_int(to);
    while (tile->type.elem != to) {
        Elem next = next_type(pass->arch, tile->type.elem, to);
        bool exact = next == ELEM_F32;
        tile = convert(b, tile, next, truncates && !exact ? ROUND_TRUNC : ROUND_EVEN);
    }
    return tile;
}

void legalize_casts(Pass *pass) {
    rewrite_ops(pass->function, route_cast, pass);
}
