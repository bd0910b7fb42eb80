/* Lowers blocks: scalar ops, checks and control flow. Every routine made here returns 0 or the code
 * of a run-time error. */
#include "backend/host/lower/lower.h"
#include "ir/traps.h"

/* A loop that may exit early is endless if its range is longer than this. */
#define ENDLESS_TRIPS ((uint64_t)1 << 30)

enum { ELEMENTS_PER_STEP = 16 };

Node *lower_scalar(Lowering *l, const Value *value) {
    if (!value_is_const(value)) {
        return lower_recall(l, value);
    }
    if (value->type.kind == TYPE_FLOAT) {
        return loop_float(l->b, value->real);
    }
    return loop_int(l->b, value->type.kind == TYPE_BOOL ? LANE_BOOL : LANE_I64, value->integer);
}

static int64_t check_code(Lowering *l, Check check) {
    const char *key =
        arena_printf(l->arena, "%u:%u:%s", check.loc.line, check.loc.column, check.text);
    int64_t *code = map_get_string(&l->check_codes, key);
    if (!code) {
        VEC_PUSH(l->arena, &l->kernel->checks, check);
        code = NEW(l->arena, int64_t);
        *code = (int64_t)l->kernel->checks.count;
        map_put_string(&l->check_codes, key, code);
    }
    return *code;
}

void lower_check(Lowering *l, Node *condition, Check check, size_t count, Node *const *values) {
    LoopBuilder *b = l->b;
    if (node_is_int(condition, true)) {
        return;
    }
    int64_t code = check_code(l, check);
    loop_open_if(b, loop_unary(b, NODE_NOT, condition));
    for (size_t i = 0; l->fault && i < count; i++) {
        loop_store(b, loop_element(b, l->fault, (int64_t)i), loop_convert(b, values[i], LANE_I64));
    }
    loop_comment(b, check.text);
    loop_return(b, loop_int(b, LANE_I32, code));
    loop_close(b);
}

void lower_poll(Lowering *l) {
    if (l->stop) {
        Node *stop = loop_node(l->b, NODE_ATOMIC_LOAD, scalar_of(LANE_I8), 1, &l->stop);
        Node *goes_on = loop_with(l->b, NODE_EQ, loop_convert(l->b, stop, LANE_I32), 0);
        lower_check(l, goes_on, (Check){NO_LOC, "the run was interrupted"}, 0, NULL);
    }
    if (l->endless_loop) {
        const Check check = {
            l->endless_loop->loc,
            "instruction budget spent: this loop is past the {} steps that the "
            "host gives one; it may never end (--max-instructions raises the limit)"};
        Node *left = loop_load(l->b, l->steps_left, 1);
        lower_check(l, loop_binary(l->b, NODE_LE, loop_index(l->b, 0), left), check, 1, &l->budget);
    }
}

void lower_spend(Lowering *l, Node *steps) {
    if (l->endless_loop) {
        loop_store(l->b, l->steps_left, loop_sub(l->b, loop_load(l->b, l->steps_left, 1), steps));
    }
}

void lower_spend_on(Lowering *l, const Type *shape) {
    if (!l->endless_loop) {
        return;
    }
    Node *elements = loop_index(l->b, 1);
    for (int axis = 0; axis < shape->rank; axis++) {
        elements = loop_wrapping(l->b, NODE_MUL, elements, lower_scalar(l, shape->axes[axis]));
    }
    lower_spend(l, loop_with(l->b, NODE_UNSIGNED_DIV, elements, ELEMENTS_PER_STEP));
}

Node *lower_checked_product(Lowering *l, size_t count, Node *const *factors, float limit,
                            Check check) {
    LoopBuilder *b = l->b;
    Node *product = loop_index(b, 1);
    Node *estimate = NULL;
    for (size_t i = 0; i < count; i++) {
        Node *factor = loop_convert(b, factors[i], LANE_F32);
        /* Kept finite, so that a later 0 still gives 0. */
        estimate =
            i ? loop_mul(b, loop_with_float(b, NODE_MIN, estimate, 0x1p63F), factor) : factor;
        product = loop_wrapping(b, NODE_MUL, product, factors[i]);
    }
    if (estimate) {
        lower_check(l, loop_with_float(b, NODE_LE, estimate, limit), check, 0, NULL);
    }
    return product;
}

Node *lower_trip_count(Lowering *l, Node *lo, Node *hi, Node *step) {
    LoopBuilder *b = l->b;
    Node *one = loop_index(b, 1);
    Node *trips = loop_wrapping(b, NODE_SUB, hi, lo);
    if (!node_is_int(step, 1)) {
        Node *last = loop_wrapping(b, NODE_SUB, trips, one);
        trips = loop_wrapping(b, NODE_ADD, loop_binary(b, NODE_UNSIGNED_DIV, last, step), one);
    }
    if (lo->kind != NODE_CONST || lo->integer < 0) {
        trips = loop_select(b, loop_with(b, NODE_LT, trips, 0), loop_index(b, INT64_MAX), trips);
    }
    return loop_select(b, loop_binary(b, NODE_LT, lo, hi), trips, loop_index(b, 0));
}

static Lane scalar_lane(const Value *value) {
    TypeKind kind = value->type.kind;
    return kind == TYPE_FLOAT ? LANE_F32 : kind == TYPE_BOOL ? LANE_BOOL : LANE_I64;
}

static void define(Lowering *l, const Value *value, Node *node) {
    l->values[value->id] = loop_named(loop_convert(l->b, node, scalar_lane(value)), value->name);
}

/* What a loop or an `if` gives lives in variables, or for a tile in its buffer. */
static Node **declare_results(Lowering *l, const Op *op) {
    Node **variables = NEW_ARRAY(l->arena, Node *, op->results.count);
    for (size_t i = 0; i < op->results.count; i++) {
        const Value *result = op->results.items[i];
        if (!value_is_tile(result)) {
            Node *initial = op->kind == OP_FOR ? lower_scalar(l, loop_initials(op)[i])
                                               : loop_zero(l->b, scalar_of(scalar_lane(result)));
            variables[i] = loop_variable(l->b, initial, result->name);
        }
    }
    return variables;
}

static void read_results(Lowering *l, Node *const *variables, Value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (variables[i]) {
            define(l, values[i], loop_get(l->b, variables[i]));
        }
    }
}

static void lower_body(Lowering *l, const Block *body, Node *const *variables) {
    const StepList *steps = map_get_pointer(&l->plan->steps, body);
    lower_spend(l, loop_index(l->b, (int64_t)steps->count));
    lower_block(l, body);
    const Op *yield = body->last;
    for (size_t i = 0; i < yield->operands.count; i++) {
        const Value *value = op_operand(yield, i);
        if (variables[i]) {
            loop_set(l->b, variables[i], lower_scalar(l, value));
            continue;
        }
        const Buffer *from = plan_tile(l->plan, value)->buffer;
        const Buffer *to = plan_tile(l->plan, body->parent->results.items[i])->buffer;
        if (from != to) {
            lower_copy(l, from, to);
        }
    }
}

/* Whether the index cannot overflow as it steps past the end. */
static bool steps_safely(const Node *hi, const Node *step) {
    bool modest_step = step->kind == NODE_CONST && step->integer <= INT32_MAX;
    return node_is_int(step, 1) ||
           (modest_step && hi->kind == NODE_CONST && hi->integer < INT64_MAX / 2);
}

/* An innermost loop with few trips needs no poll, which would keep LLVM from unrolling it well. */
static bool ends_soon(const Op *loop, const Node *lo, const Node *hi) {
    enum { FEW_TRIPS = 1024 };
    FOR_EACH_NESTED_OP (op, loop->bodies[0]) {
        if (op->body_count && op->kind != OP_IF) {
            return false;
        }
    }
    return lo->kind == NODE_CONST && hi->kind == NODE_CONST &&
           (uint64_t)hi->integer - (uint64_t)lo->integer <= FEW_TRIPS;
}

/* An endless loop shares its budget with the loops inside it. */
static void open_budget(Lowering *l, const Op *loop, const Node *lo, const Node *hi) {
    const bool endless = loop_exits_early(loop) && lo->kind == NODE_CONST &&
                         hi->kind == NODE_CONST &&
                         (uint64_t)hi->integer - (uint64_t)lo->integer > ENDLESS_TRIPS;
    if (endless && l->budget && !l->endless_loop) {
        l->endless_loop = loop;
        l->steps_left = loop_array(l->b, LANE_I64, 1, "steps_left");
        loop_store(l->b, l->steps_left, l->budget);
    }
}

static void lower_for(Lowering *l, const Op *op) {
    LoopBuilder *b = l->b;
    Node *lo = lower_scalar(l, loop_lo(op, 0));
    Node *hi = lower_scalar(l, loop_hi(op, 0));
    Node *step = lower_scalar(l, loop_step(op, 0));
    open_budget(l, op, lo, hi);
    Value *const *arguments = op->bodies[0]->arguments.items;
    Node **variables = declare_results(l, op);
    if (steps_safely(hi, step)) {
        define(l, arguments[0], loop_open_stepped_for(b, lo, hi, step, NULL));
    } else {
        Node *trips = loop_named(lower_trip_count(l, lo, hi, step), "trips");
        Node *trip = loop_open_for(b, loop_index(b, 0), trips, 1, "trip");
        define(l, arguments[0],
               loop_wrapping(b, NODE_ADD, lo, loop_wrapping(b, NODE_MUL, trip, step)));
    }
    if (loop_exits_early(op)) {
        loop_open_if(b, loop_unary(b, NODE_NOT, loop_get(b, variables[0])));
        loop_break(b);
        loop_close(b);
    }
    if (!ends_soon(op, lo, hi)) {
        lower_poll(l);
    }
    read_results(l, variables, arguments + 1, op->results.count);
    lower_body(l, op->bodies[0], variables);
    loop_close(b);
    l->endless_loop = l->endless_loop == op ? NULL : l->endless_loop;
    read_results(l, variables, op->results.items, op->results.count);
}

static void lower_if(Lowering *l, const Op *op) {
    Node **variables = declare_results(l, op);
    loop_open_if(l->b, lower_scalar(l, op_operand(op, 0)));
    /* A parallel loop in one branch fences streamed stores for that branch alone. */
    const bool streamed_before = l->streamed;
    lower_body(l, op->bodies[0], variables);
    const bool streamed_first = l->streamed;
    l->streamed = streamed_before;
    loop_open_else(l->b);
    lower_body(l, op->bodies[1], variables);
    l->streamed = l->streamed || streamed_first;
    loop_close(l->b);
    read_results(l, variables, op->results.items, op->results.count);
}

static void lower_assertion(Lowering *l, const Op *op) {
    Node *values[FAULT_VALUES] = {NULL};
    size_t count = 0;
    for (; count < FAULT_VALUES && count + 1 < op->operands.count; count++) {
        values[count] = lower_scalar(l, op_operand(op, count + 1));
    }
    const char *text = op->text ? op->text : "";
    if (op->kind == OP_REQUIRE) {
        text = arena_printf(l->arena, TRAP_REQUIREMENT, text);
    }
    lower_check(l, lower_scalar(l, op_operand(op, 0)), (Check){op->loc, text}, count, values);
}

static Node *lower_element(Lowering *l, const Op *op) {
    Point point = lower_origin(l);
    for (int axis = 0; axis < access_rank(op); axis++) {
        point.index[axis] = lower_scalar(l, access_start(op, axis));
    }
    return lower_evaluate(l, op_operand(op, 0), &point);
}

static void lower_op(Lowering *l, const Op *op) {
    Point point = lower_origin(l);
    switch (op->kind) {
    case OP_FOR: lower_for(l, op); break;
    case OP_IF: lower_if(l, op); break;
    case OP_PARALLEL: lower_parallel(l, op); break;
    case OP_YIELD: break;
    case OP_REQUIRE:
    case OP_ASSERT: (plan_checks_indices(op) ? lower_index_check : lower_assertion)(l, op); break;
    case OP_PRINT: lower_print(l, op); break;
    case OP_STORE: lower_store(l, op, &point, lower_scalar(l, access_value(op))); break;
    case OP_ELEMENT: define(l, op_result(op), lower_element(l, op)); break;
    case OP_EXTENT:
        define(l, op_result(op),
               op_result(op) == l->band_axis ? l->band_rows : lower_scalar(l, op_operand(op, 0)));
        break;
    default: /* any other computes a scalar, or is an internal error there */
        define(l, op_result(op), lower_compute(l, op, &point));
        break;
    }
}

void lower_step(Lowering *l, const Step *step) {
    if (step->group) {
        lower_group(l, step->group);
    } else {
        lower_op(l, step->task->op);
    }
}
