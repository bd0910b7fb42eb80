/* Which axes are long, and the scalars that lengths are made of. */
#include "ir/rewrite.h"
#include "passes/analysis/ranges.h"
#include "passes/cut/cut.h"
#include "passes/names.h"
#include "support/numeric.h"

enum { MAX_SCALAR_DEPTH = 12, HOST_PARTS = 16 };

Value *const *span_range(const Value *length) {
    const Op *least = value_producer(length, OP_MIN);
    const Op *rest = least ? value_producer(op_operand(least, 1), OP_SUB) : NULL;
    Value *const *range = rest ? loop_range_of(op_operand(rest, 1)) : NULL;
    return range && range[RANGE_STEP] == op_operand(least, 0) ? range : NULL;
}

typedef struct Supposition {
    Cutter *c;
    const Value *known;
    int64_t is;
    bool keeps_given;
} Supposition;

int64_t given_size(const Cutter *c, const Value *size) {
    const Op *open = value_producer(size, OP_TILE_SIZE);
    const PassOptions *options = c->pass->options;
    const size_t id = open ? (size_t)op_attr(open, ATTR_ID) : SIZE_MAX;
    return value_is_const(size)            ? size->integer
           : id < options->tile_size_count ? options->tile_sizes[id]
                                           : 0;
}

static Value *suppose(void *user, const Value *value) {
    const Supposition *s = user;
    const bool is_span = span_range(value);
    if (s->known ? value != s->known : !is_span && !value_producer(value, OP_TILE_SIZE)) {
        return NULL;
    }
    const int64_t given =
        s->keeps_given ? given_size(s->c, is_span ? op_operand(value->op, 0) : value) : 0;
    return const_int(s->c->function, given ? given : s->is);
}

static bool evaluate(Supposition s, const Value *value, int64_t *result) {
    const Value *constant = fold_assuming(s.c->function, value, suppose, &s);
    *result = constant ? constant->integer : 0;
    return constant != NULL;
}

bool evaluate_with(Cutter *c, const Value *value, const Value *known, int64_t is, int64_t *result) {
    return evaluate((Supposition){c, known, is, false}, value, result);
}

int64_t written_capacity(Cutter *c, Value *axis) {
    int64_t capacity = 0;
    const int64_t least = least_capacity(c, axis);
    const bool known = least < OPEN_CAPACITY &&
                       evaluate((Supposition){c, NULL, 1, true}, capacity_of(axis), &capacity);
    return known ? int_max(capacity, least) : least;
}

Value *capacity_of(Value *axis) {
    const Op *extent = value_producer(axis, OP_EXTENT);
    return extent ? op_operand(extent, 1) : axis;
}

static void set_least(Cutter *c, const Value *axis, int64_t least) {
    map_put_pointer(&c->least, axis, const_int(c->function, least));
}

/* The size of a span is the author's or the picker's to choose, so it counts as 1. */
int64_t least_capacity(Cutter *c, const Value *axis) {
    const Value *known = value_is_const(axis) ? axis : map_get_pointer(&c->least, axis);
    if (known) {
        return known->integer;
    }
    int64_t capacity = OPEN_CAPACITY;
    int64_t length = 0;
    if (!evaluate_with(c, op_operand(axis->op, 1), NULL, 1, &capacity)) {
        capacity = OPEN_CAPACITY;
    }
    if (capacity < OPEN_CAPACITY && evaluate_with(c, axis, NULL, 1, &length)) {
        capacity = int_min(capacity, length);
    }
    set_least(c, axis, capacity);
    return capacity;
}

bool axis_is_long(Cutter *c, const Value *tile, int axis) {
    const bool at_top = block_is_top_level(value_block(c->function, tile));
    return least_capacity(c, tile->type.axes[axis]) > (at_top ? c->top_limit : c->limit) &&
           !map_get_pointer(&c->kept, tile);
}

int first_long_axis(Cutter *c, const Value *tile) {
    for (int axis = 0; value_is_tile(tile) && axis < tile->type.rank; axis++) {
        if (axis_is_long(c, tile, axis)) {
            return axis;
        }
    }
    return -1;
}

bool is_large(Cutter *c, const Value *value) {
    return first_long_axis(c, value) >= 0;
}

bool gives_large(Cutter *c, const Op *op) {
    return op->results.count > 0 && op->body_count == 0 && is_large(c, op_result(op));
}

void add_large_operands(Cutter *c, const Op *op, Map *seen, ValueList *tiles) {
    for (size_t i = 0; i < op->operands.count; i++) {
        Value *tile = value_resolve(op_operand(op, i));
        if (is_large(c, tile) && !map_get_pointer(seen, tile)) {
            map_put_pointer(seen, tile, tile);
            VEC_PUSH(c->arena, tiles, tile);
        }
    }
}

Value *build_short_axis(Cutter *c, Builder *b, Value *length, Value *capacity) {
    if (value_is_const(length) && length->integer <= int_min(c->limit, c->top_limit)) {
        return length;
    }
    Value *operands[] = {length, capacity};
    Value *axis = build_value(b, OP_EXTENT, scalar_type(TYPE_INT), 2, operands);
    set_least(c, axis, 1);
    return axis;
}

Value *build_long_axis(Builder *b, Value *length) {
    Value *operands[] = {length, build_int(b, OPEN_CAPACITY)};
    return build_value(b, OP_EXTENT, scalar_type(TYPE_INT), 2, operands);
}

Value *build_open_size(Cutter *c, Builder *b, const char *name) {
    Value *size = build_value(b, OP_TILE_SIZE, scalar_type(TYPE_INT), 0, NULL);
    op_set_attr(c->function, size->op, ATTR_ID, c->next_size_id++);
    size->name = name;
    return size;
}

static bool is_inside(const Value *value, const Op *loop) {
    return value->op && (value->op == loop || block_contains(loop->bodies[0], value->op));
}

static bool can_hoist(const Value *value, const Op *loop, int depth) {
    if (!is_inside(value, loop)) {
        return true;
    }
    const Op *op = value->op;
    /* A proof may rest on a check inside the loop. */
    bool can = depth > 0 && value->kind == VALUE_RESULT && !value_is_tile(value) &&
               op_is_pure(op) && !op_attr(op, ATTR_PROVEN);
    for (size_t i = 0; can && i < op->operands.count; i++) {
        can = can_hoist(op_operand(op, i), loop, depth - 1);
    }
    return can;
}

static void hoist(const Value *value, Op *loop) {
    if (is_inside(value, loop)) {
        for (size_t i = 0; i < value->op->operands.count; i++) {
            hoist(op_operand(value->op, i), loop);
        }
        op_remove(value->op);
        block_insert(loop->block, loop, value->op);
    }
}

bool hoist_scalar(Value *value, Op *loop) {
    const bool can = can_hoist(value, loop, MAX_SCALAR_DEPTH);
    if (can) {
        hoist(value, loop);
    }
    return can;
}

/* That of the dimension which -D has fixed to this length, if there is just one. */
static const char *constant_axis_name(Function *function, int64_t length) {
    const char *name = NULL;
    int count = 0;
    for (size_t i = 0; i < function->signature.fixed_dims.count; i++) {
        const FixedDim *dim = &function->signature.fixed_dims.items[i];
        name = dim->value == length ? dim->name : name;
        count += dim->value == length;
    }
    return count == 1
               ? name
               : arena_printf(function->arena, CONSTANT_AXIS_PREFIX "%lld", (long long)length);
}

const char *axis_name(Cutter *c, const Value *axis) {
    while (value_producer(axis, OP_EXTENT) && (!axis->name || op_operand(axis->op, 0)->name)) {
        axis = op_operand(axis->op, 0);
    }
    if (value_is_const(axis)) {
        return constant_axis_name(c->function, axis->integer);
    }
    return axis->name ? axis->name : "axis";
}

/* The host's are known only at launch. */
int64_t core_count(const Cutter *c) {
    const Part *part = c->pass->options->part;
    return part ? (int64_t)part->groups * AIVS_PER_GROUP : HOST_PARTS;
}
