/* Sharing rows between the two AIVs of a group.
 *
 * Axes that an op ties together form a class. A class that holds the rows of a tile crossing to or
 * from the Cube is cut in half, unless something needs it whole. A tile with no such axis is the
 * same on both AIVs, so only the first stores or prints it. */
#include "passes/place/place.h"
#include "support/numeric.h"

typedef struct AxisClass {
    uint32_t parent; /* 0: itself */
    bool wanted, whole;
} AxisClass;

typedef struct Half {
    Value *first, *length;
} Half;

typedef struct Sharer {
    Placer *placer;
    AxisClass *classes; /* by value id and axis */
    ValueList tiles;
    Map halves; /* by whole length */
} Sharer;

static bool is_vector_tile(const Value *value) {
    return value_is_tile(value) && value->type.memory == MEMORY_NONE;
}

static AxisClass *class_of(Sharer *s, const Value *tile, int axis) {
    AxisClass *start = &s->classes[1 + (size_t)tile->id * MAX_RANK + (size_t)axis];
    AxisClass *root = start;
    while (root->parent) {
        root = &s->classes[root->parent];
    }
    if (start != root) {
        start->parent = (uint32_t)(root - s->classes);
    }
    return root;
}

static void tie(Sharer *s, const Value *a, int a_axis, const Value *b, int b_axis) {
    if (value_is_int(a->type.axes[a_axis], 1) || value_is_int(b->type.axes[b_axis], 1)) {
        return;
    }
    AxisClass *kept = class_of(s, a, a_axis);
    AxisClass *joined = class_of(s, b, b_axis);
    if (kept != joined) {
        kept->wanted = kept->wanted || joined->wanted;
        kept->whole = kept->whole || joined->whole;
        joined->parent = (uint32_t)(kept - s->classes);
    }
}

static void tie_all(Sharer *s, const Value *a, const Value *b) {
    for (int axis = 0; is_vector_tile(a) && is_vector_tile(b) && axis < a->type.rank; axis++) {
        tie(s, a, axis, b, axis);
    }
}

static void keep_whole(Sharer *s, const Value *tile) {
    for (int axis = 0; is_vector_tile(tile) && axis < tile->type.rank; axis++) {
        class_of(s, tile, axis)->whole = true;
    }
}

static void tie_reshape(Sharer *s, const Value *from, const Value *to) {
    int next = 0;
    for (int axis = 0; axis < to->type.rank; axis++) {
        if (!value_is_int(to->type.axes[axis], 1)) {
            while (value_is_int(from->type.axes[next], 1)) {
                next++;
            }
            tie(s, from, next++, to, axis);
        }
    }
}

static void tie_window(Sharer *s, const Op *op) {
    const Value *from = op_operand(op, 0);
    const Value *to = op_result(op);
    int rank = from->type.rank;
    for (int axis = 0; axis < rank; axis++) {
        if (op->kind == OP_TRANSPOSE) {
            tie(s, from, axis, to, axis < rank - 2 ? axis : 2 * rank - 3 - axis);
        } else if (op->kind == OP_SLICE ? from->type.axes[axis] == to->type.axes[axis]
                                        : axis != op_attr(op, ATTR_AXIS)) {
            tie(s, from, axis, to, axis);
        } else {
            class_of(s, from, axis)->whole = true;
            class_of(s, to, axis)->whole = true;
        }
    }
}

static void tie_structured(Sharer *s, const Op *op) {
    for (size_t i = 0; i < op->results.count; i++) {
        const Value *result = op->results.items[i];
        for (int body = 0; body < op->body_count; body++) {
            tie_all(s, result, op_operand(op->bodies[body]->last, i));
        }
        if (op->kind == OP_FOR) {
            tie_all(s, result, op->bodies[0]->arguments.items[1 + i]);
            tie_all(s, result, op_operand(op, 3 + i));
        }
    }
}

static Value *vector_side(const Op *move) {
    return is_vector_tile(op_result(move)) ? op_result(move) : op_operand(move, 0);
}

static void tie_op(Sharer *s, const Op *op) {
    if (op_core(op) != CORE_ANY || op->kind == OP_PRINT || op->kind == OP_ELEMENT) {
        for (size_t i = 0; i < op->operands.count; i++) {
            keep_whole(s, op_operand(op, i));
        }
    } else if (op_has_trait(op, TRAIT_ELEMENTWISE)) {
        for (size_t i = 0; i < op->operands.count; i++) {
            tie_all(s, op_result(op), op_operand(op, i));
        }
    } else if (op->kind == OP_RESHAPE) {
        tie_reshape(s, op_operand(op, 0), op_result(op));
    } else if (op->kind == OP_TRANSPOSE || op->kind == OP_SLICE ||
               op_has_trait(op, TRAIT_REDUCTION)) {
        tie_window(s, op);
    } else if (op->kind == OP_MOVE) {
        const Value *tile = vector_side(op);
        class_of(s, tile, 0)->wanted =
            class_of(s, tile, 0)->wanted || axis_capacity(tile->type.axes[0]) > 1;
        class_of(s, tile, 1)->whole = true;
    } else if (op->body_count) {
        tie_structured(s, op);
    }
}

static bool is_shared(Sharer *s, const Value *tile, int axis) {
    const AxisClass *class = class_of(s, tile, axis);
    return class->wanted && !class->whole;
}

static int shared_axis(Sharer *s, const Value *tile) {
    for (int axis = 0; is_vector_tile(tile) && axis < tile->type.rank; axis++) {
        if (is_shared(s, tile, axis)) {
            return axis;
        }
    }
    return -1;
}

/* The first AIV takes the larger half. */
static Half half_of(Sharer *s, Value *whole) {
    Half *half = map_get_pointer(&s->halves, whole);
    if (half) {
        return *half;
    }
    Function *function = s->placer->function;
    Builder b = whole->op ? builder_after(function, whole->op)
                          : builder_before(function, function->body->first);
    Value *sub_block = build_value(&b, OP_SUB_BLOCK, scalar_type(TYPE_INT), 0, NULL);
    Value *larger = build_with(&b, OP_CDIV, whole, AIVS_PER_GROUP);
    Value *length = larger;
    if (!is_multiple_of(s->placer->ranges, whole, AIVS_PER_GROUP)) {
        length = build_sub(&b, larger,
                           build_mul(&b, sub_block, build_with(&b, OP_MOD, whole, AIVS_PER_GROUP)));
    }
    half = NEW(s->placer->pass->scratch, Half);
    half->first = build_mul(&b, sub_block, larger);
    half->length = build_extent(&b, length, ceil_div(axis_capacity(whole), AIVS_PER_GROUP));
    if (half->length->op) {
        half->length->name = "own_rows";
    }
    map_put_pointer(&s->halves, whole, half);
    return *half;
}

static void skip_to_own_rows(Sharer *s, Op *op, const Value *tile, int axis) {
    Builder b = builder_before(s->placer->function, op);
    size_t start = 0;
    int64_t step = 1;
    for (int kept = -1; op->kind != OP_IOTA && kept < axis; kept += step != 0) {
        step = op->steps[start++];
    }
    Value *skipped = build_with(&b, OP_MUL, half_of(s, tile->type.axes[axis]).first, step);
    op->operands.items[start] = build_add(&b, op_operand(op, start), skipped);
}

static void share_op(Sharer *s, Op *op) {
    Function *function = s->placer->function;
    if (op->kind == OP_ELEMENT || op->kind == OP_PRINT) {
        op_set_attr(function, op, op->kind == OP_PRINT ? ATTR_FIRST_AIV : ATTR_TO_GROUP, 1);
    } else if (op->kind == OP_MOVE) {
        bool shared = shared_axis(s, vector_side(op)) >= 0;
        op_set_attr(function, op, shared ? ATTR_SHARED_ROWS : ATTR_FIRST_AIV, 1);
        if (!shared) {
            diag_remark(
                s->placer->pass->diags, op->loc,
                "the two vector cores cannot share the rows of '%s': its row axis is needed whole",
                place_name(vector_side(op)));
        }
    } else if (op->kind == OP_LOAD || op->kind == OP_STORE || op->kind == OP_IOTA) {
        const Value *tile = op->kind == OP_STORE ? VEC_LAST(&op->operands) : op_result(op);
        int axis = shared_axis(s, tile);
        if (axis >= 0) {
            skip_to_own_rows(s, op, tile, axis);
        } else if (op->kind == OP_STORE) {
            op_set_attr(function, op, ATTR_FIRST_AIV, 1);
        }
    }
}

static void collect_tiles(Sharer *s, const ValueList *values) {
    for (size_t i = 0; i < values->count; i++) {
        if (is_vector_tile(values->items[i])) {
            VEC_PUSH(s->placer->pass->scratch, &s->tiles, values->items[i]);
        }
    }
}

void place_share_rows(Placer *placer) {
    Function *function = placer->function;
    Arena *arena = placer->pass->scratch;
    Sharer s = {.placer = placer, .halves = {.arena = arena}};
    s.classes = NEW_ARRAY(arena, AxisClass, 1 + (size_t)function->value_count * MAX_RANK);
    FOR_EACH_NESTED_OP (op, function->body) {
        tie_op(&s, op);
        collect_tiles(&s, &op->results);
        if (op->body_count) {
            collect_tiles(&s, &op->bodies[0]->arguments);
        }
    }
    /* A tile can be halved along one axis only. */
    for (size_t i = 0; i < s.tiles.count; i++) {
        const Value *tile = s.tiles.items[i];
        for (int axis = shared_axis(&s, tile) + 1; axis > 0 && axis < tile->type.rank; axis++) {
            class_of(&s, tile, axis)->whole = true;
        }
    }
    FOR_EACH_NESTED_OP (op, function->body) {
        if (op_core(op) == CORE_ANY) {
            share_op(&s, op);
        }
    }
    for (size_t i = 0; i < s.tiles.count; i++) {
        Value *tile = s.tiles.items[i];
        int axis = shared_axis(&s, tile);
        if (axis >= 0) {
            tile->type.axes[axis] = half_of(&s, tile->type.axes[axis]).length;
        }
    }
}
