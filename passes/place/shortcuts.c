/* From one product straight to the next. A sum that is only narrowed on its way to L1, perhaps with
 * a ReLU or a scale, needs no Vector unit: FixPipe does these as it copies from L0C. */
#include "passes/place/place.h"

/* An i8 product rounds its sides up to 32, and relies on the zeros that ND2NZ leaves in a row's
 * last block. FixPipe writes none. */
static bool fills_its_blocks(const Placer *placer, const Value *tile) {
    return elem_bytes(tile->type.elem) > 1 ||
           is_multiple_of(placer->ranges, matrix_columns(&tile->type), BLOCK_BYTES);
}

/* Without a GEMV switch, a single row is multiplied as two. Read turned, the second is a column,
 * which ND2NZ would have filled with zeros and FixPipe leaves undefined. */
static bool may_read_spare_column(const Placer *placer, const Value *tile) {
    if (arch_has(placer->pass->arch, FEATURE_GEMV_SWITCH) ||
        range_of(placer->ranges, matrix_columns(&tile->type)).lo > 1) {
        return false;
    }
    FOR_EACH_NESTED_OP (op, tile->op->block) {
        if (op->operands.count && op_operand(op, 0) == tile &&
            (op->kind != OP_MMAD || op_attr(op, ATTR_TRANSPOSE_A))) {
            return true;
        }
    }
    return false;
}

void place_shortcuts(Placer *placer) {
    Pass *pass = placer->pass;
    for (size_t i = 0; i < placer->sent.count; i++) {
        Op *move = placer->sent.items[i];
        const SumDrain steps = place_drain(pass->arch, ISA_FIX_L1, op_operand(move, 0));
        Op *drain = steps.sum ? value_producer(steps.sum, OP_MOVE) : NULL;
        if (!drain || !is_one_matrix(&steps.sum->type) ||
            !fills_its_blocks(placer, op_result(move)) ||
            may_read_spare_column(placer, op_result(move)) ||
            !has_direct_path(pass, move, MEMORY_L0C, MEMORY_L1) ||
            !place_drain_is_exact(pass, &steps)) {
            diag_remark(pass->diags, move->loc, "'%s' goes %s", place_name(op_result(move)),
                        has_direct_path(pass, move, MEMORY_UB, MEMORY_L1) ? "UB->L1"
                                                                          : "UB->GM->L1");
            continue;
        }
        op_remove(move);
        block_insert(drain->block, drain, move);
        move->operands.items[0] = op_operand(drain, 0);
        move->core = CORE_AIC;
        place_mark_drain(pass, move, &steps);
        diag_remark(pass->diags, move->loc, "'%s' goes L0C->L1", place_name(op_result(drain)));
    }
}
