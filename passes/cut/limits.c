/* How long an axis may be and still stay whole. This is only a first guess: where a statement then
 * does not fit, its remedies lower the limit. */
#include "passes/cut/cut.h"
#include "support/numeric.h"

#include <math.h>

enum {
    /* Longer operands leave the Cube's tiles too few rows in L1. */
    LONGEST_IN_PRODUCT = 1024,
    /* And where no reduction gains from their being whole, the picker does better still. */
    LONGEST_IN_PLAIN_PRODUCT = 256,
    LEAST_LIMIT = 2,
    /* What a cut axis is taken to cost. */
    LEAST_PIECE = 2,
    /* An axis is cut to make room only if it is this much longer than the sizes that the author
     * wrote. Otherwise those are to blame, and the error proposes smaller ones. */
    BLAME_RATIO = 4,
    HOST_ROOM = 1 << 20,
    /* For a tile that is computed once and seldom stored. It need only be possible to allocate. */
    HOST_SOURCE_ROOM = 1 << 30,
};

/* The ops of a top-level loop, or those between the loops. */
typedef struct StatementOps {
    OpList ops;
    bool has_product, has_open_size, has_reduction;
    int64_t largest_written;
} StatementOps;

static void add_op(Cutter *c, StatementOps *statement, Op *op) {
    statement->has_product = statement->has_product || op->kind == OP_MATMUL;
    statement->has_reduction = statement->has_reduction || op_info(op->kind)->axes == AXES_REDUCE;
    if (op->kind == OP_EXTENT && span_range(op_operand(op, 0))) {
        const int64_t size = axis_capacity(op_result(op));
        statement->has_open_size = statement->has_open_size || size < 0;
        statement->largest_written = int_max(statement->largest_written, size);
    }
    if (op_gives_tile(op)) {
        VEC_PUSH(c->arena, &statement->ops, op);
    }
    for (int i = 0; i < op->body_count; i++) {
        FOR_EACH_OP (inner, op->bodies[i]) {
            add_op(c, statement, inner);
        }
    }
}

/* With a `special` axis, that counts as 1 and the others have the sizes that are written. */
static double least_bytes(Cutter *c, const Type *type, int64_t limit, const Value *special) {
    double bytes = elem_bytes(type->elem);
    for (int axis = 0; axis < type->rank; axis++) {
        Value *length = type->axes[axis];
        const int64_t least = least_capacity(c, length);
        bytes *= (double)(length == special ? 1
                          : least > limit   ? LEAST_PIECE
                          : special         ? written_capacity(c, length)
                                            : least);
    }
    return bytes;
}

/* The most that one tile can take, when others are live beside it. */
static double room_for_tile(const Cutter *c, bool has_product) {
    if (!c->pass->arch) {
        return HOST_ROOM;
    }
    return (double)memory_room(c->pass, has_product ? MEMORY_L1 : MEMORY_UB) /
           (has_product ? 1 : 2);
}

static int64_t longest_whole_axis(Cutter *c, const Type *type, int64_t limit) {
    int64_t longest = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        const int64_t least = least_capacity(c, type->axes[axis]);
        longest = least <= limit ? int_max(longest, least) : longest;
    }
    return longest;
}

static int64_t limit_that_fits(Cutter *c, const StatementOps *statement, int64_t limit) {
    const double room = room_for_tile(c, statement->has_product);
    for (size_t i = 0; i < statement->ops.count; i++) {
        const Type *type = &op_result(statement->ops.items[i])->type;
        while (limit > LEAST_LIMIT && least_bytes(c, type, limit, NULL) > room) {
            limit = int_max(longest_whole_axis(c, type, limit) - 1, LEAST_LIMIT);
        }
    }
    return limit;
}

/* Each dose halves the longest axis that is still whole. */
static int64_t limit_after_remedies(Cutter *c, const StatementOps *statement, int64_t limit) {
    const OpList *ops = &statement->ops;
    int doses = 0;
    for (size_t i = 0; i < ops->count; i++) {
        doses = (int)int_max(doses, remedy_level(c->pass->fitting, ops->items[i], REMEDY_CUT_AXES));
    }
    for (;; doses--) {
        int64_t longest = 0;
        for (size_t i = 0; i < ops->count; i++) {
            longest =
                int_max(longest, longest_whole_axis(c, &op_result(ops->items[i])->type, limit));
        }
        if (longest <= int_max(LEAST_LIMIT, BLAME_RATIO * (statement->largest_written - 1))) {
            return limit;
        }
        if (doses == 0) {
            for (size_t i = 0; i < ops->count; i++) {
                offer_remedy(c->pass->fitting, ops->items[i], REMEDY_CUT_AXES);
            }
            return limit;
        }
        limit = int_max(longest / 2, LEAST_LIMIT);
    }
}

static int64_t first_limit(const Cutter *c, const StatementOps *statement) {
    const bool cuts_products = c->pass->arch && statement->has_product && statement->has_open_size;
    return cuts_products ? LONGEST_IN_PRODUCT : LONGEST_ROW;
}

/* Before the top-level statements are spread over the cores, their whole tiles say little. */
void choose_limits(Cutter *c, bool final) {
    StatementOps between = {.has_open_size = true};
    FOR_EACH_STATEMENT(op, c->function) {
        if (op->body_count == 0) {
            add_op(c, &between, op);
        }
    }
    c->limit = c->top_limit = first_limit(c, &between);
    if (!final) {
        return;
    }
    c->top_limit = limit_after_remedies(c, &between, limit_that_fits(c, &between, c->top_limit));
    c->limit = c->top_limit;
    FOR_EACH_STATEMENT(op, c->function) {
        if (op->body_count == 0 || op_attr(op, ATTR_TOP_LEVEL)) {
            continue;
        }
        StatementOps loop = {0};
        add_op(c, &loop, op);
        int64_t limit = first_limit(c, &loop);
        if (limit == LONGEST_IN_PRODUCT && !loop.has_reduction && op_is_loop(op) &&
            map_get_pointer(&c->cut_axes, loop_induction(op, 0))) {
            limit = LONGEST_IN_PLAIN_PRODUCT;
        }
        /* What is large outside must be large inside. */
        limit = outer_tiles_of(c->pass, op).count ? int_min(limit, c->top_limit) : limit;
        limit = limit_after_remedies(c, &loop, limit_that_fits(c, &loop, limit));
        map_put_pointer(&c->limits, op, const_int(c->function, limit));
    }
}

static bool has_axis(const Value *value, const Value *axis) {
    bool has = false;
    for (int i = 0; value_is_tile(value) && i < value->type.rank; i++) {
        has = has || value->type.axes[i] == axis;
    }
    return has;
}

static bool is_temporary(const Value *tile, const Value *axis) {
    return has_axis(tile, axis) && tile->kind == VALUE_RESULT &&
           op_has_trait(tile->op, TRAIT_ELEMENTWISE);
}

/* Of computed tiles with the axis, for each of its positions. A result takes the place of an
 * operand that ends with it. */
static double most_live_bytes(Cutter *c, const Op *loop, const Value *axis) {
    Map last_users = {.arena = c->arena};
    FOR_EACH_NESTED_OP (op, loop_body(loop)) {
        for (size_t i = 0; i < op->operands.count; i++) {
            map_put_pointer(&last_users, op_operand(op, i), op);
        }
    }
    double live = 0;
    double most = 0;
    FOR_EACH_NESTED_OP (op, loop_body(loop)) {
        for (size_t i = 0; i < op->operands.count; i++) {
            const Value *tile = op_operand(op, i);
            if (is_temporary(tile, axis) && map_get_pointer(&last_users, tile) == op) {
                map_put_pointer(&last_users, tile, NULL);
                live -= least_bytes(c, &tile->type, c->limit, axis);
            }
        }
        if (op_gives_tile(op) && is_temporary(op_result(op), axis)) {
            live += least_bytes(c, &op_result(op)->type, c->limit, axis);
        }
        most = fmax(most, live);
    }
    return most;
}

/* If `length` is `longest`. Several of the tile's axes may follow from that. */
static double bytes_with(Cutter *c, const Type *type, const Value *length, int64_t longest) {
    double bytes = elem_bytes(type->elem);
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t capacity = least_capacity(c, type->axes[axis]);
        int64_t shortened = 0;
        if (evaluate_with(c, type->axes[axis], length, longest, &shortened)) {
            capacity = int_min(capacity, shortened);
            /* One that grows with `length` counts even when long: a step may shorten it. */
            int64_t least = 0;
            if (evaluate_with(c, type->axes[axis], length, 1, &least) && least <= c->limit) {
                capacity = int_min(capacity, c->limit);
            }
        }
        bytes *= (double)(capacity > c->limit ? 1 : capacity);
    }
    return bytes;
}

/* Halves `longest` until each of the tiles has `room`. */
static int64_t longest_within(Cutter *c, ValueList tiles, double room, const Value *length,
                              int64_t longest) {
    for (size_t i = 0; i < tiles.count; i++) {
        while (longest > 0 && bytes_with(c, &tiles.items[i]->type, length, longest) > room) {
            longest /= 2;
        }
    }
    return longest;
}

static ValueList tiles_made_in(Cutter *c, const Op *loop) {
    ValueList tiles = {0};
    FOR_EACH_NESTED_OP (op, loop_body(loop)) {
        if (op_gives_tile(op)) {
            VEC_PUSH(c->arena, &tiles, op_result(op));
        }
    }
    return tiles;
}

/* The large tiles that these are computed from. A variant computes them in one piece too. */
static ValueList large_sources(Cutter *c, ValueList tiles) {
    ValueList sources = {0};
    Map seen = {.arena = c->arena};
    for (size_t i = 0; i < tiles.count + sources.count; i++) {
        Op *op = (i < tiles.count ? tiles.items[i] : sources.items[i - tiles.count])->op;
        op_resolve(op);
        if (gives_large(c, op)) {
            add_large_operands(c, op, &seen, &sources);
        }
    }
    return sources;
}

/* A row that is held whole beats one that is swept even with no double buffering, so each transfer
 * counts once. */
int64_t longest_variant(Cutter *c, const Op *loop, const Value *axis) {
    enum { ROW_GRANULE = 64, SORT_SCRATCH = 4 };
    double moved = 0;
    double widest = 0;
    double widest_load = 0;
    double scratch = 0;
    FOR_EACH_NESTED_OP (op, loop_body(loop)) {
        const bool moves = op_tensor_use(op).tensor != NULL;
        const Value *tile = moves ? access_value(op) : op_gives_tile(op) ? op_result(op) : NULL;
        if (tile && has_axis(tile, axis)) {
            const double bytes = least_bytes(c, &tile->type, c->limit, axis);
            moved += moves ? bytes : 0;
            widest = fmax(widest, bytes);
            widest_load = fmax(widest_load, op->kind == OP_LOAD ? bytes : 0);
        }
        if (op->kind == OP_SORT && has_axis(op_operand(op, 0), axis)) {
            const Type keys = type_with_elem(op_operand(op, 0)->type, ELEM_F32);
            scratch = SORT_SCRATCH * least_bytes(c, &keys, c->limit, axis);
        }
    }
    /* Vector functions keep their temporaries in registers. In UB, the first can take the place of
     * a load as wide, and a reduction folds into half a tile. */
    const Arch *arch = c->pass->arch;
    const bool in_registers = arch && arch_has(arch, FEATURE_VECTOR_REGISTERS);
    const ValueList outer = outer_tiles_of(c->pass, loop);
    for (size_t i = 0; !in_registers && i < outer.count; i++) {
        if (has_axis(outer.items[i], axis)) {
            scratch += least_bytes(c, &outer.items[i]->type, c->limit, axis);
        }
    }
    const double in_ub = most_live_bytes(c, loop, axis) - (widest_load == widest ? widest : 0);
    scratch += in_registers ? widest : fmax(in_ub, 0) + widest / 2;
    const double room = arch ? (double)memory_room(c->pass, MEMORY_UB) : HOST_ROOM;
    int64_t longest = (int64_t)fmin(room / (moved + scratch), (double)c->limit);
    const Value *length = op_operand(axis->op, 0);
    longest = longest_within(c, tiles_made_in(c, loop), room, length, longest);
    longest = longest_within(c, outer, room, length, longest);
    /* An NPU gets no such guess: it drops a variant that turns out not to fit. */
    if (!arch) {
        longest = longest_within(c, large_sources(c, outer), HOST_SOURCE_ROOM, length, longest);
    }
    /* Round numbers are the common lengths. */
    int64_t unit = ROW_GRANULE;
    while (unit * 4 <= longest) {
        unit *= 2;
    }
    return longest / unit * unit;
}
