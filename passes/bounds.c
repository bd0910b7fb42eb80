/* Bounds: make every run-time error explicit.
 *
 * Needs:      tile IR. A `proven` that is already there is not trusted.
 * Guarantees: no op traps but `assert` and `require`. Each load without a pad value, store, slice,
 *             element and integer scalar division is `proven`, by proof or by asserts just before
 *             it. Each extent lies within its capacity. A padded load that provably stays inside
 *             its tensor loses its pad value.
 * Preserves:  the order of errors and effects.
 * Fails:      never. */
#include "passes/analysis/ranges.h"
#include "passes/pass.h"
#include "support/numeric.h"

typedef struct Bounds {
    Pass *pass;
    Ranges *ranges;
    Value **sizes; /* MAX_TENSOR_RANK for each parameter */
} Bounds;

/* The indices start, start + step, ... of one axis; `length` of them. */
typedef struct AxisAccess {
    Value *start, *length, *size;
    int64_t step;
    bool dropped;
} AxisAccess;

typedef struct Access {
    const char *name; /* for messages */
    int rank;
    AxisAccess axes[MAX_RANK];
} Access;

static void build_assert(Bounds *bounds, Builder *b, const char *text, size_t count,
                         Value *const *operands) {
    Op *check = build_op(b, OP_ASSERT, count, operands);
    check->text = text;
    ranges_visit(bounds->ranges, check);
}

static bool starts_inside(Bounds *bounds, const AxisAccess *axis) {
    return prove_le(bounds->ranges, const_int(bounds->pass->function, 0), axis->start);
}

static bool ends_inside(Bounds *bounds, const AxisAccess *axis) {
    const Linear start = linear_of(bounds->ranges, axis->start);
    const Linear length = linear_of(bounds->ranges, axis->length);
    const Linear size = linear_of(bounds->ranges, axis->size);
    Linear room = {.constant = axis->step - 1};
    return linear_add(&room, &size, 1) && linear_add(&room, &start, -1) &&
           linear_add(&room, &length, -axis->step) && prove_nonnegative(bounds->ranges, &room);
}

/* Written so that nothing wraps, whatever the start, once the start is not negative. */
static Value *build_ends_inside(Bounds *bounds, Builder *b, const AxisAccess *axis, Value *span) {
    int64_t reach = 0;
    if (!__builtin_mul_overflow(range_of(bounds->ranges, axis->length).hi, axis->step, &reach) &&
        reach < INT64_MAX / 2 && axis->step < INT64_MAX / 2) {
        return build_binary(b, OP_LT, axis->start, build_sub(b, axis->size, span));
    }
    Value *room = build_sub(b, axis->size, axis->start);
    return build_binary(b, OP_LE, axis->length, build_with(b, OP_CDIV, room, axis->step));
}

static Value *build_is_empty(Bounds *bounds, Builder *b, const Access *access) {
    Value *empty = const_bool(b->function, false);
    for (int i = 0; i < access->rank; i++) {
        Value *length = access->axes[i].length;
        if (range_of(bounds->ranges, length).lo < 1) {
            empty = build_binary(b, OP_OR, empty, build_with(b, OP_EQ, length, 0));
        }
    }
    return empty;
}

static void guard_axis(Bounds *bounds, Op *op, const Access *access, int index) {
    const AxisAccess *axis = &access->axes[index];
    const bool starts = starts_inside(bounds, axis);
    const bool ends = ends_inside(bounds, axis);
    if (starts && ends) {
        return;
    }
    Function *function = bounds->pass->function;
    Builder b = builder_before(function, op);
    Value *span = build_with(&b, OP_MUL, build_with(&b, OP_SUB, axis->length, 1), axis->step);
    Value *safe = starts ? const_bool(function, true) : build_with(&b, OP_GE, axis->start, 0);
    if (!ends) {
        safe = build_binary(&b, OP_AND, safe, build_ends_inside(bounds, &b, axis, span));
    }
    const char *verb = "subscript of";
    if (op->kind == OP_LOAD || op->kind == OP_STORE) {
        verb = op->kind == OP_LOAD ? "load from" : "store to";
        safe = build_binary(&b, OP_OR, safe, build_is_empty(bounds, &b, access));
    }
    const char *text = arena_printf(
        function->arena, "%s %s: %s out of bounds for axis %d, which has size {}", verb,
        access->name, axis->dropped ? "index {} is" : "indices {} to {} are", index);
    if (axis->dropped) {
        build_assert(bounds, &b, text, 3, (Value *[]){safe, axis->start, axis->size});
    } else {
        Value *last = build_add(&b, axis->start, span);
        build_assert(bounds, &b, text, 4, (Value *[]){safe, axis->start, last, axis->size});
    }
    diag_remark(bounds->pass->diags, op->loc, "axis %d of %s is bounds-checked at run time", index,
                access->name);
}

static Access describe_access(Bounds *bounds, const Op *op) {
    const Value *whole = op_operand(op, 0);
    const Type *part = op->kind == OP_STORE ? &VEC_LAST(&op->operands)->type : &op_result(op)->type;
    Access access = {.name = "a tile", .rank = whole->type.rank};
    if (whole->name) {
        access.name = arena_printf(bounds->pass->scratch, "'%s'", whole->name);
    }
    int kept = 0;
    for (int i = 0; i < access.rank; i++) {
        const bool of_tile = value_is_tile(whole);
        const int64_t step = of_tile ? op->kind == OP_SLICE : op->steps[i];
        access.axes[i] = (AxisAccess){
            .start = op_operand(op, 1 + (size_t)i),
            .length = step ? part->axes[kept++] : const_int(bounds->pass->function, 1),
            .size = of_tile ? whole->type.axes[i]
                            : bounds->sizes[(size_t)whole->index * MAX_TENSOR_RANK + (size_t)i],
            .step = int_max(step, 1),
            .dropped = step == 0};
    }
    return access;
}

static void check_access(Bounds *bounds, Op *op) {
    const Access access = describe_access(bounds, op);
    if (op->kind == OP_LOAD && op->operands.count > 1 + (size_t)access.rank) {
        for (int i = 0; i < access.rank; i++) {
            if (!starts_inside(bounds, &access.axes[i]) || !ends_inside(bounds, &access.axes[i])) {
                op_clear_attr(op, ATTR_PROVEN);
                return;
            }
        }
        op->operands.count--;
    } else {
        for (int i = 0; i < access.rank; i++) {
            guard_axis(bounds, op, &access, i);
        }
    }
    op_set_attr(bounds->pass->function, op, ATTR_PROVEN, 1);
}

static void check_division(Bounds *bounds, Op *op) {
    Builder b = builder_before(bounds->pass->function, op);
    Value *divisor = op_operand(op, 1);
    Value *zero = build_int(&b, 0);
    if (!prove_lt(bounds->ranges, zero, divisor) && !prove_lt(bounds->ranges, divisor, zero)) {
        Value *safe = build_binary(&b, OP_NE, divisor, zero);
        build_assert(bounds, &b, "integer division by zero", 1, &safe);
    }
    op_set_attr(b.function, op, ATTR_PROVEN, 1);
}

static void check_extent(Bounds *bounds, Op *op) {
    Builder b = builder_before(bounds->pass->function, op);
    Value *length = op_operand(op, 0);
    Value *capacity = op_operand(op, 1);
    if (!prove_le(bounds->ranges, build_int(&b, 0), length) ||
        !prove_le(bounds->ranges, length, capacity)) {
        Value *lower = build_with(&b, OP_GE, length, 0);
        Value *safe = build_binary(&b, OP_AND, lower, build_binary(&b, OP_LE, length, capacity));
        build_assert(bounds, &b, "a tile's axis has length {}, outside its bound of 0 to {}", 3,
                     (Value *[]){safe, length, capacity});
    }
}

static void check_block(Bounds *bounds, Block *block) {
    const size_t mark = ranges_enter(bounds->ranges, block);
    FOR_EACH_OP (op, block) {
        if (op->kind == OP_EXTENT) {
            check_extent(bounds, op);
        } else if (op_has_trait(op, TRAIT_MAY_TRAP) && !op_has_trait(op, TRAIT_ELEMENTWISE)) {
            check_access(bounds, op);
        } else if (op_has_trait(op, TRAIT_MAY_TRAP) && op_result(op)->type.kind == TYPE_INT) {
            check_division(bounds, op);
        }
        ranges_visit(bounds->ranges, op);
        for (int i = 0; i < op->body_count; i++) {
            check_block(bounds, op->bodies[i]);
        }
    }
    ranges_leave(bounds->ranges, mark);
}

/* Computes each tensor's sizes once, at the top. */
static Value **build_sizes(Pass *pass) {
    Function *function = pass->function;
    Value **sizes = NEW_ARRAY(pass->scratch, Value *, function->params.count * MAX_TENSOR_RANK);
    Builder b = {.function = function, .block = function->body, .before = function->body->first};
    for (size_t i = 0; i < function->params.count; i++) {
        const Value *tensor = function->params.items[i];
        b.loc = value_param(function, tensor)->loc;
        for (int axis = 0; tensor->type.kind == TYPE_TENSOR && axis < tensor->type.rank; axis++) {
            sizes[i * MAX_TENSOR_RANK + (size_t)axis] = build_tensor_size(&b, tensor, axis);
        }
    }
    return sizes;
}

bool pass_bounds(Pass *pass) {
    if (pass->function->part) {
        diag_error(pass->diags, NO_LOC, "'bounds' works on tile IR, before any NPU pass");
        return false;
    }
    Bounds bounds = {pass, ranges_for_walk(pass->scratch, pass->function), build_sizes(pass)};
    check_block(&bounds, pass->function->body);
    return true;
}
