/* Keeps what an effect or a trap depends on, and drops the rest: ops, and the values that loops
 * carry and branches yield. */
#include "passes/simplify/simplify.h"

typedef struct Liveness {
    Arena *scratch;
    bool *live_values, *live_ops; /* by id */
    ValueList pending;
} Liveness;

static void need_value(Liveness *l, Value *value) {
    if (value->op && !l->live_values[value->id]) {
        l->live_values[value->id] = true;
        VEC_PUSH(l->scratch, &l->pending, value);
    }
}

static void need_op(Liveness *l, const Op *op) {
    for (; op && !l->live_ops[op->id]; op = op->block->parent) {
        l->live_ops[op->id] = true;
        const size_t count = op->kind == OP_FOR ? 3 : op->operands.count;
        for (size_t i = 0; i < count; i++) {
            need_value(l, op_operand(op, i));
        }
        for (size_t i = 0; op->body_count == 0 && i < op->results.count; i++) {
            need_value(l, op->results.items[i]);
        }
    }
}

static void follow(Liveness *l, const Value *value) {
    const Op *op = value->op;
    const size_t index = (size_t)value->index;
    need_op(l, op);
    for (int axis = 0; value_is_tile(value) && axis < value->type.rank; axis++) {
        need_value(l, value->type.axes[axis]);
    }
    if (value->kind == VALUE_ARGUMENT) {
        if (op->kind == OP_FOR && index > 0) {
            need_value(l, op->results.items[index - 1]);
        }
        return;
    }
    for (int i = 0; i < op->body_count; i++) {
        need_value(l, op_operand(op->bodies[i]->last, index));
    }
    if (op->kind == OP_FOR) {
        need_value(l, op_operand(op, 3 + index));
        need_value(l, op->bodies[0]->arguments.items[1 + index]);
    }
}

/* Past its first `skipped` entries, `list` runs parallel to the op's results. */
static void keep_live_entries(const Liveness *l, const Op *op, ValueList *list, size_t skipped) {
    size_t kept = skipped;
    for (size_t i = 0; i < op->results.count; i++) {
        if (l->live_values[op->results.items[i]->id]) {
            list->items[kept++] = list->items[skipped + i];
        }
    }
    list->count = kept;
}

static void renumber(const ValueList *values) {
    for (size_t i = 0; i < values->count; i++) {
        values->items[i]->index = (int)i;
    }
}

static void sweep(const Liveness *l, Block *block) {
    FOR_EACH_OP_SAFE (op, block) {
        if (!l->live_ops[op->id] && op->kind != OP_YIELD) {
            op_remove(op);
            continue;
        }
        for (int i = 0; i < op->body_count; i++) {
            keep_live_entries(l, op, &op->bodies[i]->last->operands, 0);
            sweep(l, op->bodies[i]);
        }
        if (op->kind == OP_FOR) {
            keep_live_entries(l, op, &op->operands, 3);
            keep_live_entries(l, op, &op->bodies[0]->arguments, 1);
            renumber(&op->bodies[0]->arguments);
        }
        keep_live_entries(l, op, &op->results, 0);
        renumber(&op->results);
    }
}

void drop_dead_code(Function *function, Arena *scratch) {
    Liveness liveness = {.scratch = scratch,
                         .live_values = NEW_ARRAY(scratch, bool, function->value_count),
                         .live_ops = NEW_ARRAY(scratch, bool, function->op_count)};
    FOR_EACH_NESTED_OP (op, function->body) {
        if (op->kind != OP_YIELD && (op_has_trait(op, TRAIT_EFFECT) || op_may_trap(op))) {
            need_op(&liveness, op);
        }
    }
    while (liveness.pending.count) {
        follow(&liveness, liveness.pending.items[--liveness.pending.count]);
    }
    sweep(&liveness, function->body);
}
