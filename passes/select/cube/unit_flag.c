/* The unit flag lets FixPipe drain an accumulator while its last product is still being written.
 * That needs one mmad known to be the last, and FixPipe reading just the area that it wrote. */
#include "passes/analysis/ranges.h"
#include "passes/select/cube/cube.h"

typedef struct Uses {
    Op *product;
    int products, drains;
} Uses;

static const char *find_obstacle(const Arch *arch, Ranges *ranges, const Value *sum,
                                 const Uses *uses) {
    const Op *product = uses->product;
    int64_t side = accumulator_side(&sum->type);
    if (!is_multiple_of(ranges, sum->type.axes[0], side) ||
        !is_multiple_of(ranges, sum->type.axes[1], side)) {
        return "its rows or columns may be ragged; fix the dimensions, or `require` multiples of "
               "16";
    }
    const Value *depth = op_operand(product, 0)->type.axes[!op_attr(product, ATTR_TRANSPOSE_A)];
    bool known = uses->products == 1 && !product_is_cut_across(arch, product) &&
                 range_of(ranges, depth).lo > 0;
    for (const Op *op = product; known && op->block != sum->op->block;) {
        op = op->block->parent;
        known = op->kind == OP_FOR && (op->block == sum->op->block ||
                                       prove_lt(ranges, op_operand(op, 0), op_operand(op, 1)));
    }
    return known ? NULL : "which product comes last is not known";
}

void choose_unit_flags(Selector *selector) {
    Pass *pass = selector->pass;
    Function *function = selector->function;
    Uses *uses = NEW_ARRAY(pass->scratch, Uses, function->value_count);
    FOR_EACH_NESTED_OP (op, function->body) {
        bool drains = op->kind == OP_STORE || op->kind == OP_MOVE;
        const Value *tile = op->kind == OP_MMAD ? op_result(op) : NULL;
        const Value *sum =
            drains || tile ? selector->cube->owner[(drains ? VEC_LAST(&op->operands) : tile)->id]
                           : NULL;
        if (sum) {
            uses[sum->id].product = drains ? uses[sum->id].product : op;
            ++*(drains ? &uses[sum->id].drains : &uses[sum->id].products);
        }
    }
    Ranges *ranges = ranges_of_function(pass->scratch, function);
    FOR_EACH_NESTED_OP (op, function->body) {
        const Value *sum = op->kind == OP_ACCUMULATOR ? op_result(op) : NULL;
        /* With room for a second slot, that overlaps more. */
        if (!sum || !uses[sum->id].drains || !uses[sum->id].products ||
            pass->options->sync != SYNC_FLAGS ||
            2 * accumulator_elements(&sum->type) * elem_bytes(sum->type.elem) <=
                pass->arch->memories[MEMORY_L0C].usable_bytes) {
            continue;
        }
        const char *obstacle = find_obstacle(pass->arch, ranges, sum, &uses[sum->id]);
        diag_remark(pass->diags, op->loc, "'%s' %s%s", sum->name ? sum->name : "the sum",
                    obstacle ? "cannot use the unit flag: " : "drains under the unit flag",
                    obstacle ? obstacle : "");
        if (!obstacle) {
            op_set_attr(function, op, ATTR_UNIT_FLAG, 1);
        }
    }
}

bool use_unit_flag(Selector *selector, const Builder *bundle, const Value *sum) {
    bool used = op_attr(selector->cube->owner[sum->id]->op, ATTR_UNIT_FLAG);
    if (used) {
        op_set_attr(selector->function, bundle->block->parent, ATTR_UNIT_FLAG, 1);
    }
    return used;
}

Value *unit_flag_for_product(Builder *bundle, const Value *accumulator) {
    Value *last = const_bool(bundle->function, true);
    for (const Op *op = bundle->block->parent; op->block != accumulator->op->block;) {
        op = op->block->parent;
        Value *next = build_add(bundle, op->bodies[0]->arguments.items[0], op_operand(op, 2));
        last = build_binary(bundle, OP_AND, last,
                            build_binary(bundle, OP_GE, next, op_operand(op, 1)));
    }
    return build_where(bundle, last, build_int(bundle, UNIT_FLAG_FLIP),
                       build_int(bundle, UNIT_FLAG_KEEP));
}
