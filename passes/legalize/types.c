/* Moves each tile op to a type that the vector unit has it for. The op's result is converted back,
 * but a later op that can do with the wide value takes that instead, and the conversion dies. */
#include "passes/legalize/legalize.h"

/* Each maps a tile to a wider one. */
typedef struct Widener {
    const Arch *arch;
    Map unrounded; /* what it was rounded or wrapped from */
    Map exact;     /* equal in value */
} Widener;

static Elem first_supported(const Arch *arch, OpKind kind, Elem elem, Elem wider) {
    return vector_unit_has(arch, kind, elem) ? elem : wider;
}

static Elem arithmetic_type(const Arch *arch, OpKind kind, Elem elem) {
    if (elem == ELEM_I32) {
        return elem;
    }
    return first_supported(arch, kind, elem, elem_is_float(elem) ? ELEM_F32 : ELEM_I16);
}

/* For ops that only move or compare values. f16 holds every i8. */
static Elem holding_type(const Arch *arch, OpKind kind, Elem elem) {
    return first_supported(arch, kind, elem, elem == ELEM_I8 ? ELEM_F16 : ELEM_F32);
}

static Elem widest(Elem elem) {
    return elem_is_float(elem) ? ELEM_F32 : ELEM_I32;
}

static Elem working_type(const Arch *arch, OpKind kind, Elem elem) {
    switch (kind) {
    case OP_NEG: return arithmetic_type(arch, OP_MUL, elem);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_MIN:
    case OP_MAX:
    case OP_ABS:
    case OP_EXP:
    case OP_LOG:
    case OP_SQRT: return arithmetic_type(arch, kind, elem);
    case OP_DIV: return first_supported(arch, kind, elem, widest(elem));
    case OP_BROADCAST: return holding_type(arch, kind, elem);
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN: return elem == ELEM_I8 || elem == ELEM_F16 ? ELEM_F16 : widest(elem);
    default: return widest(elem);
    }
}

/* Floats: whether a small change in an operand is a small change in the result. Integers: whether
 * the result's low bits follow from the operands' low bits. */
static bool takes_unrounded(OpKind kind, Elem elem) {
    if (elem_is_float(elem)) {
        return kind != OP_MOD && kind != OP_FLOOR && kind != OP_CEIL && kind != OP_ROUND;
    }
    return kind == OP_ADD || kind == OP_SUB || kind == OP_MUL || kind == OP_NEG;
}

/* Only within a block, so that no wide tile stays live through a loop for this. */
static Value *known_form(const Map *forms, const Builder *b, const Value *tile, Elem elem) {
    Value *form = map_get_pointer(forms, tile);
    return form && form->type.elem == elem && form->op->block == b->block ? form : NULL;
}

static Value *scalar_in(Builder *b, Value *scalar, Elem from, Elem to) {
    bool right_kind = (scalar->type.kind == TYPE_FLOAT) == elem_is_float(from);
    if (from == to && right_kind) {
        return scalar;
    }
    scalar = build_as_element(b, scalar, from);
    return elem_is_float(to) && !elem_is_float(from) ? build_as_element(b, scalar, ELEM_F32)
                                                     : scalar;
}

static Value *widen(Widener *w, Builder *b, Value *value, Elem from, Elem to, bool unrounded) {
    if (!value_is_tile(value)) {
        return scalar_in(b, value, from, to);
    }
    if (from == to) {
        return value;
    }
    Value *wide = unrounded ? known_form(&w->unrounded, b, value, to) : NULL;
    wide = wide ? wide : known_form(&w->exact, b, value, to);
    if (!wide) {
        wide = build_cast(b, value, to);
        map_put_pointer(&w->exact, value, wide);
    }
    return wide;
}

static Value *narrow_exact(Widener *w, Builder *b, Value *wide, Elem elem) {
    Value *narrow = build_cast(b, wide, elem);
    if (narrow != wide) {
        map_put_pointer(&w->exact, narrow, wide);
    }
    return narrow;
}

static Value *narrow_result(Widener *w, Builder *b, Value *wide, const Op *op) {
    Elem elem = op_result(op)->type.elem;
    if (wide->type.elem == elem) {
        return wide;
    }
    wide->name = op_result(op)->name;
    Value *narrow = NULL;
    if (elem_is_int(wide->type.elem) && op->kind != OP_MIN && op->kind != OP_MAX) {
        int spare_bits = 8 * (elem_bytes(wide->type.elem) - elem_bytes(elem));
        Value *high = build_with(b, OP_SHIFT_LEFT, wide, spare_bits);
        narrow = narrow_exact(w, b, build_with(b, OP_SHIFT_RIGHT, high, spare_bits), elem);
    } else {
        narrow = build_cast(b, wide, elem);
    }
    map_put_pointer(&w->unrounded, narrow, wide);
    return narrow;
}

static Value *widen_choice(Widener *w, Builder *b, const Op *op) {
    Choice choice = choice_of(op);
    Elem compared = choice.left->type.elem;
    Elem chosen = op_result(op)->type.elem;
    Elem comparing = holding_type(w->arch, OP_CHOOSE, compared);
    Elem choosing = holding_type(w->arch, OP_CHOOSE, chosen);
    if (elem_bytes(comparing) < elem_bytes(choosing)) {
        comparing = elem_bytes(choosing) == 2 ? ELEM_F16 : ELEM_F32;
    } else if (elem_bytes(choosing) < elem_bytes(comparing)) {
        choosing = elem_bytes(comparing) == 2 ? ELEM_F16 : ELEM_F32;
    }
    bool unrounded = elem_is_float(chosen);
    choice.left = widen(w, b, choice.left, compared, comparing, false);
    choice.right = widen(w, b, choice.right, compared, comparing, false);
    choice.if_true = widen(w, b, choice.if_true, chosen, choosing, unrounded);
    choice.if_false = widen(w, b, choice.if_false, chosen, choosing, unrounded);
    return narrow_result(w, b, build_choice(b, choosing, choice), op);
}

/* A conversion rounds, so it starts from the narrow value or an exact copy. */
static Value *widen_cast(Widener *w, Builder *b, const Op *op) {
    Value *source = op_operand(op, 0);
    Elem to = op_result(op)->type.elem;
    if (!value_is_tile(source)) {
        return build_cast(b, source, to);
    }
    return source->type.elem == to ? NULL : known_form(&w->exact, b, source, to);
}

static Value *widen_op(void *state, Builder *b, Op *op) {
    Widener *w = state;
    Type type = op_result(op)->type;
    bool reduces = op_has_trait(op, TRAIT_REDUCTION);
    if (type.kind != TYPE_TILE || !(reduces || op_has_trait(op, TRAIT_ELEMENTWISE))) {
        return NULL;
    }
    if (op->kind == OP_CHOOSE) {
        return widen_choice(w, b, op);
    }
    if (op->kind == OP_CAST) {
        return widen_cast(w, b, op);
    }
    Value **operands = op->operands.items;
    Elem from = reduces ? operands[0]->type.elem : type.elem;
    if (broadcast_type(op->operands.count, operands).kind != TYPE_TILE) {
        operands[0] = scalar_in(b, operands[0], from, from);
        if (op->kind == OP_BROADCAST) {
            return NULL;
        }
        operands[0] = build_broadcast(b, operands[0], type);
    }
    Elem working = working_type(w->arch, op->kind, from);
    for (size_t i = 0; i < op->operands.count; i++) {
        operands[i] = widen(w, b, operands[i], from, working, takes_unrounded(op->kind, from));
    }
    if (working == type.elem) {
        return NULL;
    }
    Value *wide =
        build_value(b, op->kind, type_with_elem(type, working), op->operands.count, operands);
    wide->op->attrs = op->attrs;
    return narrow_result(w, b, wide, op);
}

void legalize_types(Pass *pass) {
    Widener widener = {pass->arch, {.arena = pass->scratch}, {.arena = pass->scratch}};
    rewrite_ops(pass->function, widen_op, &widener);
}
