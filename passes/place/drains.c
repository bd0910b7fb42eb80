/* FixPipe applies a ReLU, multiplies by a scale in f32, and converts, in that order. A kernel may
 * write these in any order that gives the same values. `i8(round(f32(sum) * 0.25))` is one drain.
 */
#include "passes/place/drains.h"

#include "ir/target/conversions.h"
#include "passes/place/paths.h"
#include "support/numeric.h"

#include <math.h>

/* The steps so far. */
typedef struct DrainSteps {
    SumDrain drain;
    bool is_rounded; /* to whole numbers */
    bool is_regrouped;
    double lowest, highest; /* that it was clipped to; a ReLU is apart */
} DrainSteps;

const Value *place_drain_source(const Op *op) {
    if (op->kind == OP_CAST || op->kind == OP_ROUND || place_keeps_rows(op)) {
        return value_is_tile(op_operand(op, 0)) ? op_operand(op, 0) : NULL;
    }
    if (op->kind != OP_MUL && op->kind != OP_DIV && op->kind != OP_MAX && op->kind != OP_MIN) {
        return NULL;
    }
    const size_t tile = op->kind != OP_DIV && value_is_tile(op_operand(op, 1));
    return value_is_tile(op_operand(op, tile)) && !value_is_tile(op_operand(op, !tile))
               ? op_operand(op, tile)
               : NULL;
}

static bool is_clipped(const DrainSteps *steps) {
    return isfinite(steps->lowest) || isfinite(steps->highest);
}

/* Only a power of two has an exact reciprocal. */
static float exact_factor(const Op *op, const Value *scalar) {
    if (!value_is_const(scalar) || scalar->type.kind != TYPE_FLOAT) {
        return 0;
    }
    int exponent = 0;
    const float written = (float)scalar->real;
    const float factor = op->kind == OP_DIV ? 1 / written : written;
    const bool is_exact = op->kind != OP_DIV || fabsf(frexpf(written, &exponent)) == 0.5F;
    return is_exact && isnormal(factor) && fixpipe_scale(float_bits(factor)) == factor ? factor : 0;
}

static bool take_scale(DrainSteps *steps, const Op *op, const Value *scalar) {
    if (op_result(op)->type.elem != ELEM_F32 || steps->drain.scale != 0 || steps->is_rounded ||
        is_clipped(steps)) {
        return false;
    }
    const float factor = exact_factor(op, scalar);
    steps->drain.inexact = factor == 0 ? op : NULL;
    steps->drain.scale = factor == 0 ? 1 : factor;
    return true;
}

static bool take_bound(DrainSteps *steps, const Op *op, const Value *bound) {
    if (op->kind == OP_MAX && value_is_zero(bound)) {
        steps->drain.relu = true;
        return true;
    }
    if (!value_is_const(bound)) {
        return false;
    }
    const double value = bound->type.kind == TYPE_FLOAT ? bound->real : (double)bound->integer;
    steps->lowest = op->kind == OP_MAX ? fmax(steps->lowest, value) : steps->lowest;
    steps->highest = op->kind == OP_MIN ? fmin(steps->highest, value) : steps->highest;
    return isfinite(value);
}

/* The language converts to an integer toward zero, and FixPipe to the nearest. */
static bool take_cast(const DrainSteps *steps, Elem to, Elem from) {
    const bool is_whole =
        steps->is_rounded || (steps->drain.sum->type.elem == ELEM_I32 && steps->drain.scale == 0);
    if (elem_is_int(to)) {
        return is_whole && elem_bits(to) == 8 && elem_bits(from) == 32;
    }
    /* An i32 that is too large for f32 to hold is infinite in f16 anyway. */
    return from == ELEM_F32 ? elem_bits(to) == 16
                            : from == ELEM_I32 && (to == ELEM_F32 || to == ELEM_F16);
}

static bool take_step(DrainSteps *steps, const Op *op) {
    const Value *source = place_drain_source(op);
    if (op->kind == OP_CAST) {
        return take_cast(steps, op_result(op)->type.elem, source->type.elem);
    }
    if (op->kind == OP_ROUND) {
        steps->is_rounded = true;
        return source->type.elem == ELEM_F32;
    }
    if (place_keeps_rows(op)) {
        steps->is_regrouped = true;
        return true;
    }
    const Value *scalar = op_operand(op, op_operand(op, 0) == source);
    return op->kind == OP_MUL || op->kind == OP_DIV ? take_scale(steps, op, scalar)
                                                    : take_bound(steps, op, scalar);
}

/* FixPipe rounds to whole numbers and clips only as it converts to an integer type. */
static bool ends_well(const DrainSteps *steps, Opcode opcode, Elem to) {
    if (steps->is_regrouped && (opcode != ISA_FIX_GM || !is_one_matrix(&steps->drain.sum->type))) {
        return false;
    }
    if (steps->drain.relu && steps->drain.scale < 0) {
        return false;
    }
    if (elem_is_int(to)) {
        return steps->lowest <= (double)elem_lowest(to) &&
               steps->highest >= (double)elem_highest(to);
    }
    return !steps->is_rounded && !is_clipped(steps);
}

SumDrain place_drain(const Arch *arch, Opcode opcode, const Value *result) {
    const Op *ops[MAX_DRAIN_STEPS];
    int count = 0;
    const Value *sum = result;
    while (count < MAX_DRAIN_STEPS && sum->kind == VALUE_RESULT && place_drain_source(sum->op)) {
        ops[count++] = sum->op;
        sum = place_drain_source(sum->op);
    }
    DrainSteps steps = {.drain = {.sum = sum}, .lowest = -INFINITY, .highest = INFINITY};
    while (count > 0) {
        if (!take_step(&steps, ops[--count])) {
            return (SumDrain){0};
        }
    }
    const Elem to = result->type.elem;
    const Elem from = sum->type.elem;
    if (!ends_well(&steps, opcode, to)) {
        return (SumDrain){0};
    }
    if (steps.drain.scale == 0 && fixpipe_converts(opcode, to, from)) {
        return steps.drain;
    }
    /* The manual promises a scaled f32 result only to about three digits. */
    if (to == ELEM_F32 || !fixpipe_scales(arch, to, from)) {
        return (SumDrain){0};
    }
    steps.drain.scale = steps.drain.scale == 0 ? 1 : steps.drain.scale;
    return steps.drain;
}

bool place_drain_is_exact(Pass *pass, const SumDrain *drain) {
    if (drain->inexact) {
        diag_missed(pass->diags, drain->inexact->loc,
                    "the Vector unit applies this factor; FixPipe takes only a constant of at most "
                    "11 significant bits, such as 0.125");
    }
    return !drain->inexact;
}

void place_mark_drain(Pass *pass, Op *op, const SumDrain *drain) {
    if (drain->relu) {
        op_set_attr(pass->function, op, ATTR_RELU, 1);
    }
    if (drain->scale != 0) {
        op_set_attr(pass->function, op, ATTR_SCALE, float_bits(drain->scale));
        diag_remark(pass->diags, op->loc, "FixPipe scales the sum as it leaves L0C");
    }
}
