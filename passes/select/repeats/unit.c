/* The hooks of the memory-to-memory vector unit. */
#include "passes/select/repeats/repeats.h"

/* A tile far larger than UB is only touched, which is enough for `allocate` to report it. Planning
 * its code could overflow. */
static bool touch_if_huge(Selector *selector, Builder *b, const View *view) {
    int64_t limit = select_pass(selector)->arch->memories[MEMORY_UB].bytes;
    int64_t elements = 1;
    for (int axis = 0; axis < view->rank && elements <= limit; axis++) {
        elements *= view->axes[axis].capacity;
    }
    if (elements > limit) {
        Builder bundle = build_bundle(b, PIPE_V);
        BUILD_INSTR(&bundle, ISA_VDUP, ELEM_I32, fill, .dst = view->address);
    }
    return elements > limit;
}

static void lower_iota(Builder *b, const View *result, Value *start) {
    View target = view_squeeze(b, result, result);
    Sweep sweep = sweep_over(&target);
    sweep_add(&sweep, &target);
    Builder bundle = build_bundle(b, PIPE_V);
    sweep_run(&bundle, &sweep,
              (Instruction){.opcode = ISA_VRAMP, .type = ELEM_I32, .scalar = start});
}

static void copy(Selector *selector, Builder *b, const View *to, const View *from) {
    if (touch_if_huge(selector, b, to)) {
        return;
    }
    View target = view_squeeze(b, to, to);
    View source = view_squeeze(b, from, to);
    copy_view(b, &target, &source);
}

static void fill(Selector *selector, Builder *b, const View *to, Value *scalar) {
    if (touch_if_huge(selector, b, to)) {
        return;
    }
    View target = view_squeeze(b, to, to);
    Builder bundle = build_bundle(b, PIPE_V);
    fill_rows(&bundle, &target, scalar, ALL_EXACT);
}

static void lower_transpose(Builder *b, const View *result, View source) {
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
    if (touch_if_huge(selector, b, &result) || touch_if_huge(selector, b, &inputs[0].view)) {
        return true;
    }
    if (op->kind == OP_IOTA) {
        lower_iota(b, &result, inputs[0].scalar);
    } else if (op->kind == OP_TRANSPOSE) {
        lower_transpose(b, &result, inputs[0].view);
    } else if (op_has_trait(op, TRAIT_REDUCTION)) {
        lower_reduction(b, op, &result, &inputs[0].view);
    } else {
        lower_elementwise(b, op, &result, inputs);
    }
    return true;
}

static bool may_overwrite(Selector *selector, const Op *op, size_t result, const Value *operand) {
    (void)selector;
    (void)result;
    return op_has_trait(op, TRAIT_ELEMENTWISE) && elementwise_may_overwrite(op, operand);
}

const VectorUnit repeat_unit = {lower, may_overwrite, copy, fill};
