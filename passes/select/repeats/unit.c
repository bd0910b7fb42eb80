/* The hooks of the memory-to-memory vector unit. */
#include "passes/select/repeats/repeats.h"

static void lower_iota(Builder *b, const View *result, Value *start) {
    View target = view_squeeze(b, result, result);
    Sweep sweep = sweep_over(&target);
    sweep_add(&sweep, &target);
    Builder bundle = build_bundle(b, PIPE_V);
    sweep_run(&bundle, &sweep,
              (Instruction){.opcode = ISA_VRAMP, .type = ELEM_I32, .scalar = start});
}

static void copy(Selector *selector, Builder *b, const View *to, const View *from) {
    (void)selector;
    View target = view_squeeze(b, to, to);
    View source = view_squeeze(b, from, to);
    copy_view(b, &target, &source);
}

static void fill(Selector *selector, Builder *b, const View *to, Value *scalar) {
    (void)selector;
    View target = view_squeeze(b, to, to);
    Builder bundle = build_bundle(b, PIPE_V);
    fill_rows(&bundle, &target, scalar, 0);
}

static void lower_transpose(Selector *selector, Builder *b, const View *result, View source) {
    ViewAxis *last_two = &source.axes[source.rank - 2];
    if (value_is_int(last_two[0].length, 1) || value_is_int(last_two[1].length, 1)) {
        ViewAxis rows = last_two[0];
        last_two[0] = last_two[1];
        last_two[1] = rows;
        copy(selector, b, result, &source);
        return;
    }
    View target = view_squeeze(b, result, result);
    source = view_squeeze(b, &source, &source);
    transpose_view(b, &target, &source);
}

static bool lower(Selector *selector, Builder *b, const Op *op) {
    if (op->kind == OP_FUSED) {
        lower_strips(selector, b, op);
        return true;
    }
    Input inputs[MAX_INPUTS] = {0};
    for (size_t i = 0; i < op->operands.count; i++) {
        Value *operand = op_operand(op, i);
        if (value_is_tile(operand)) {
            inputs[i].view = select_view(selector, operand);
        } else {
            inputs[i].scalar = operand;
        }
    }
    View result = select_result(selector, b, op_result(op));
    if (op->kind == OP_IOTA) {
        lower_iota(b, &result, inputs[0].scalar);
    } else if (op->kind == OP_TRANSPOSE) {
        lower_transpose(selector, b, &result, inputs[0].view);
    } else if (op_has_trait(op, TRAIT_REDUCTION)) {
        lower_reduction(b, op, &result, &inputs[0].view);
    } else {
        lower_elementwise(b, op, &result, inputs);
    }
    return true;
}

static bool may_overwrite(const Op *op, size_t result, const Value *operand) {
    (void)result;
    return op_has_trait(op, TRAIT_ELEMENTWISE) && elementwise_may_overwrite(op, operand);
}

const VectorUnit repeat_unit = {lower, may_overwrite, copy, fill};
