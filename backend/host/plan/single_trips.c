/* Gives a loop that only sums a product a second form, for launches in which it has one trip.
 *
 * Inside the loop the whole sum must be stored: it is cleared, added to and read back, each time
 * through L2. That costs as much as AMX's own work, and a tenth of a product in vectors. Without
 * the loop, the product and all that follows it run strip by strip.
 *
 * Guarantees: both forms compute the same values. */
#include "backend/host/plan/plan.h"
#include "ir/builder.h"
#include "ir/rewrite.h"

enum { MOST_COPIED_OPS = 100, MOST_LOOPS = 8, DEEP_TILE = 256 };

/* The product in `acc += a @ b`, if that is all that the loop carries. */
static const Op *summed_product(const Op *loop) {
    const Op *sum = loop->kind == OP_FOR && loop->results.count == 1 && !loop_exits_early(loop)
                        ? value_producer(loop_next(loop, 0), OP_ADD)
                        : NULL;
    return sum && op_operand(sum, 0) == loop_carried(loop, 0)
               ? value_producer(op_operand(sum, 1), OP_MATMUL)
               : NULL;
}

/* From `first` to the end of its block; past the limit if one of them has a body. */
static int count_plain_ops(const Op *first) {
    int count = 0;
    for (const Op *op = first; op && count <= MOST_COPIED_OPS; op = op->next) {
        count += op->body_count ? MOST_COPIED_OPS + 1 : 1;
    }
    return count;
}

/* Vectors gain less, so they get the code only where one trip is likely and there are strips. */
static bool is_worth_a_form(const HostCpu *cpu, const Op *loop, const Op *product) {
    const bool has_strips = axis_capacity(op_result(product)->type.axes[0]) > 3 * PRODUCT_ROWS;
    return plan_suits_amx(cpu, product) || (has_strips && loop_step(loop, 0)->integer >= DEEP_TILE);
}

static bool qualifies(const HostCpu *cpu, const Op *loop) {
    const Op *product = summed_product(loop);
    const Op *parent = loop->block->parent;
    if (!product || !parent || parent->kind != OP_PARALLEL) {
        return false;
    }
    const Value *step = loop_step(loop, 0);
    const Value *hi = loop_hi(loop, 0);
    return value_is_int(loop_lo(loop, 0), 0) && value_is_const(step) &&
           is_worth_a_form(cpu, loop, product) &&
           (!value_is_const(hi) || loop_constant_trips(loop) == 1) &&
           count_plain_ops(loop_body(loop)->first) + count_plain_ops(loop->next) <= MOST_COPIED_OPS;
}

/* The loop's first trip, and the rest of the loop's block. */
static void build_one_trip(const Builder *b, Op *loop, Arena *arena) {
    Map mapping = {.arena = arena};
    map_put_pointer(&mapping, loop_induction(loop, 0), loop_lo(loop, 0));
    map_put_pointer(&mapping, loop_carried(loop, 0), loop_initials(loop)[0]);
    for (const Op *op = loop_body(loop)->first; op->kind != OP_YIELD; op = op->next) {
        block_insert(b->block, b->before, op_clone(b->function, op, &mapping));
    }
    Value *sum = map_get_pointer(&mapping, loop_next(loop, 0));
    Value *product = op_operand(sum->op, 1);
    const bool alone =
        value_is_zeros(loop_initials(loop)[0]) && types_same_shape(&product->type, &sum->type);
    map_put_pointer(&mapping, op_result(loop), alone ? product : sum);
    for (const Op *op = loop->next; op->kind != OP_YIELD; op = op->next) {
        block_insert(b->block, b->before, op_clone(b->function, op, &mapping));
    }
}

static void add_form(Function *function, Op *loop, Arena *arena) {
    Builder b = builder_before(function, loop);
    Value *hi = loop_hi(loop, 0);
    Value *bounds[] = {build_with(&b, OP_GT, hi, 0),
                       build_with(&b, OP_LE, hi, loop_step(loop, 0)->integer)};
    Builder once;
    Builder otherwise;
    const Op *branch =
        build_if(&b, build_value(&b, OP_AND, scalar_type(TYPE_BOOL), 2, bounds), &once, &otherwise);
    build_one_trip(&once, loop, arena);
    while (branch->next->kind != OP_YIELD) {
        Op *op = branch->next;
        op_remove(op);
        block_insert(otherwise.block, otherwise.before, op);
    }
}

void plan_single_trips(Function *function, const HostCpu *cpu, Arena *arena) {
    OpList loops = {0};
    FOR_EACH_NESTED_OP (op, function->body) {
        if (loops.count < MOST_LOOPS && qualifies(cpu, op)) {
            VEC_PUSH(arena, &loops, op);
        }
    }
    for (size_t i = 0; i < loops.count; i++) {
        add_form(function, loops.items[i], arena);
    }
}
