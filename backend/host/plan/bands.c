/* Finds the parallel loops whose iterations can be cut into *bands* of rows. Tiles around a product
 * are large and few, so without that some threads would wait for the last ones.
 *
 * Guarantees: an iteration gives the same values if it runs once for each band, with the index and
 *             the axis of that band, in any order or at once. */
#include "backend/host/plan/plan.h"

typedef struct RowCut {
    const Value *index; /* of the loop */
    const Value *left;  /* hi - index */
    const Value *length;
    const Value *axis;
    int *written_axes; /* by parameter index: 1 + the axis that the rows of its stores run along */
} RowCut;

/* Whether the axis is `min(hi - index, step)` of this level. */
static bool match_level(const Op *parallel, size_t level, const Value *axis, RowCut *cut) {
    const Op *extent = value_producer(axis, OP_EXTENT);
    const Op *least = extent ? value_producer(op_operand(extent, 0), OP_MIN) : NULL;
    const Op *left = least ? value_producer(op_operand(least, 0), OP_SUB) : NULL;
    if (!left || op_operand(least, 1) != loop_step(parallel, level) ||
        op_operand(left, 0) != loop_hi(parallel, level) ||
        op_operand(left, 1) != loop_induction(parallel, level)) {
        return false;
    }
    *cut = (RowCut){op_operand(left, 1), op_result(left), op_result(least), axis, NULL};
    return true;
}

static bool has_rows(const RowCut *cut, const Value *value) {
    return value_is_tile(value) && value->type.axes[0] == cut->axis;
}

/* The tensor's axis that a load or a store runs its rows along from the index on, or else -1. */
static int tensor_axis(const RowCut *cut, const Op *op) {
    if ((op->kind != OP_LOAD && op->kind != OP_STORE) || !has_rows(cut, access_value(op))) {
        return -1;
    }
    int axis = 0;
    while (!access_step(op, axis)) {
        axis++;
    }
    return access_step(op, axis) == 1 && access_start(op, axis) == cut->index ? axis : -1;
}

/* Whether a scalar operand would tell the op where its band lies. */
static bool shows_band(const RowCut *cut, const Op *op, size_t operand) {
    const Value *value = op_operand(op, operand);
    if (value == cut->index) {
        const int axis = tensor_axis(cut, op);
        return op != cut->left->op &&
               (axis < 0 || &op->operands.items[operand] != &access_starts(op)[axis]);
    }
    return (value == cut->left && op != cut->length->op) ||
           (value == cut->length && op != cut->axis->op) || value == cut->axis;
}

static bool touches_own_rows(const RowCut *cut, const Op *op) {
    if (op->kind != OP_LOAD && op->kind != OP_STORE) {
        return false;
    }
    const int axis = tensor_axis(cut, op);
    const int written = cut->written_axes[access_base(op)->index];
    if (axis < 0) {
        return op->kind == OP_LOAD && !written && !has_rows(cut, op_result(op));
    }
    return !written || written == 1 + axis;
}

/* Whether each row of its result needs only that row of its operands. */
static bool works_by_rows(const RowCut *cut, const Op *op) {
    bool carries = false;
    for (size_t i = 0; i < op->operands.count; i++) {
        if (has_rows(cut, op_operand(op, i))) {
            const AxisUse use = op_axis_use(op, i, 0);
            if (use.role != AXIS_CARRIED || use.result_axis != 0) {
                return false;
            }
            carries = true;
        }
    }
    return carries || !op->results.count || !has_rows(cut, op_result(op)) ||
           op_has_trait(op, TRAIT_ELEMENTWISE);
}

static bool allows_bands(const RowCut *cut, const Op *op) {
    for (size_t i = 0; i < op->operands.count; i++) {
        if (shows_band(cut, op, i)) {
            return false;
        }
    }
    for (size_t i = 0; i < op->results.count; i++) {
        const Value *result = op->results.items[i];
        for (int axis = 1; value_is_tile(result) && axis < result->type.rank; axis++) {
            if (result->type.axes[axis] == cut->axis) {
                return false;
            }
        }
    }
    if (op->kind == OP_FOR || op->kind == OP_IF || op->kind == OP_YIELD) {
        return true;
    }
    if (op_tensor_use(op).tensor) {
        return touches_own_rows(cut, op);
    }
    return !op->body_count && op->kind != OP_PRINT && works_by_rows(cut, op);
}

static bool body_allows_bands(const Plan *plan, const Block *body, RowCut cut) {
    cut.written_axes = NEW_ARRAY(plan->arena, int, plan->function->params.count);
    bool amx = false;
    bool vectors = false;
    FOR_EACH_NESTED_OP (op, body) {
        if (op->kind == OP_STORE) {
            cut.written_axes[access_base(op)->index] = 1 + tensor_axis(&cut, op);
        } else if (op->kind == OP_MATMUL) {
            *(plan_tile(plan, op_operand(op, 0))->amx ? &amx : &vectors) = true;
        }
    }
    FOR_EACH_NESTED_OP (op, body) {
        if (!allows_bands(&cut, op)) {
            return false;
        }
    }
    /* Strips for both are no multiple of AMX's block, so a band would move the blocks. */
    return !(amx && vectors);
}

static const Op *first_product(const Block *body) {
    FOR_EACH_NESTED_OP (op, body) {
        if (op->kind == OP_MATMUL) {
            return op;
        }
    }
    return NULL;
}

Bands plan_bands(const Plan *plan, const Op *parallel) {
    const Op *product = first_product(loop_body(parallel));
    const Value *axis = product ? op_result(product)->type.axes[0] : NULL;
    for (size_t level = 0; axis && level < loop_levels(parallel); level++) {
        RowCut cut;
        if (match_level(parallel, level, axis, &cut) && axis_capacity(axis) >= 2 * BAND_ROWS &&
            body_allows_bands(plan, loop_body(parallel), cut)) {
            return (Bands){axis, level};
        }
    }
    return (Bands){0};
}
