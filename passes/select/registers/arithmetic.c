/* The instructions for each op. Only accesses and reductions are masked: what the other lanes
 * compute goes nowhere. */
#include "passes/select/registers/writer.h"

#include <math.h>

/* ISA_HALT stands for a form that does not exist. */
typedef struct Forms {
    Opcode vectors, with_scalar;
} Forms;

static const Forms forms[OP_KIND_COUNT] = {
    [OP_ADD] = {ISA_VF_ADD, ISA_VF_ADDS},     [OP_SUB] = {ISA_VF_SUB, ISA_HALT},
    [OP_MUL] = {ISA_VF_MUL, ISA_VF_MULS},     [OP_DIV] = {ISA_VF_DIV, ISA_HALT},
    [OP_MIN] = {ISA_VF_MIN, ISA_VF_MINS},     [OP_MAX] = {ISA_VF_MAX, ISA_VF_MAXS},
    [OP_ABS] = {ISA_VF_ABS, ISA_HALT},        [OP_EXP] = {ISA_VF_EXP, ISA_HALT},
    [OP_LOG] = {ISA_VF_LN, ISA_HALT},         [OP_SQRT] = {ISA_VF_SQRT, ISA_HALT},
    [OP_SHIFT_LEFT] = {ISA_HALT, ISA_VF_SHL}, [OP_SHIFT_RIGHT] = {ISA_HALT, ISA_VF_SHR},
};

typedef struct Operation {
    Writer *w;
    const Node *node;
    const Reg *regs;
} Operation;

static Value *scalar_at(const Operation *o, size_t index) {
    return o->regs[index] ? NULL : o->node->operands[index]->value;
}

static Reg vector_at(const Operation *o, size_t index, Elem elem) {
    return o->regs[index] ? o->regs[index] : write_constant(o->w, elem, scalar_at(o, index));
}

static Reg refuse(const Operation *o) {
    o->w->illegal = o->node->op;
    return write_constant(o->w, o->node->elem, build_int(o->w->b, 0));
}

static Reg write_by_table(const Operation *o) {
    const Forms *form = &forms[o->node->op->kind];
    Step step = {form->vectors, o->node->elem, .sources = {vector_at(o, 0, o->node->elem)}};
    bool binary = o->node->operand_count == 2;
    if (binary && scalar_at(o, 1) && form->with_scalar != ISA_HALT &&
        isa_supports(o->w->arch, form->with_scalar, step.type, ELEM_NONE)) {
        step.opcode = form->with_scalar;
        step.operands.vf_with_scalar.value = scalar_at(o, 1);
    } else if (binary) {
        step.sources[1] = vector_at(o, 1, step.type);
    }
    return step.opcode == ISA_HALT ? refuse(o) : code_add(&o->w->code, step);
}

static Reg write_conversion(const Operation *o, int64_t rounding) {
    if (scalar_at(o, 0)) {
        return refuse(o);
    }
    return code_add(&o->w->code,
                    (Step){ISA_VF_CONV, o->node->elem, o->node->operands[0]->elem,
                           .sources = {o->regs[0]},
                           .operands.vf_unary.rounding = build_int(o->w->b, rounding)});
}

/* Register assignment turns vf_mla into vf_madd where that saves a copy. */
static Reg write_multiply_add(const Operation *o) {
    Elem elem = o->node->elem;
    Step step = {ISA_VF_MLA, elem, .sources = {vector_at(o, 0, elem)}};
    step.updates = vector_at(o, 2, elem);
    if (scalar_at(o, 1) && o->node->operands[2]->wide &&
        isa_supports(o->w->arch, ISA_VF_AXPY, elem, ELEM_NONE)) {
        step.opcode = ISA_VF_AXPY;
        step.operands.vf_with_scalar.value = scalar_at(o, 1);
    } else {
        step.sources[1] = vector_at(o, 1, elem);
    }
    return code_add(&o->w->code, step);
}

static Reg write_choice(const Operation *o) {
    static const Compare compares[] = {COMPARE_EQ, COMPARE_NE, COMPARE_LT,
                                       COMPARE_LE, COMPARE_GT, COMPARE_GE};
    int64_t kind = op_attr(o->node->op, ATTR_COMPARE);
    Elem compared = o->node->operands[0]->elem;
    if (kind < OP_EQ || kind > OP_GE || scalar_at(o, 0) ||
        elem_bytes(compared) != elem_bytes(o->node->elem)) {
        return refuse(o);
    }
    Value *compare = build_int(o->w->b, compares[kind - OP_EQ]);
    Step test = {ISA_VF_CMP, compared, .sources = {o->regs[0], o->regs[1]}};
    if (scalar_at(o, 1)) {
        test.opcode = ISA_VF_CMPS;
        test.operands.vf_compare_scalar.value = scalar_at(o, 1);
        test.operands.vf_compare_scalar.compare = compare;
    } else {
        test.operands.vf_compare.compare = compare;
    }
    Step select = {ISA_VF_SEL, o->node->elem, .sources = {code_add(&o->w->code, test)}};
    select.sources[1] = vector_at(o, 2, select.type);
    select.sources[2] = vector_at(o, 3, select.type);
    return code_add(&o->w->code, select);
}

Reg write_operation(Writer *w, const Node *node, const Reg *operands, const Chunk *chunk) {
    Operation o = {w, node, operands};
    switch (node->op->kind) {
    case OP_IOTA:
        return write_ramp(w, chunk ? build_add(w->b, scalar_at(&o, 0), chunk->start)
                                   : scalar_at(&o, 0));
    case OP_BROADCAST:
    case OP_BITCAST: return vector_at(&o, 0, node->elem);
    /* Over an axis of length 1. */
    case OP_REDUCE_SUM:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN: return node->elem == node->operands[0]->elem ? operands[0] : refuse(&o);
    case OP_CAST: return write_conversion(&o, op_attr(node->op, ATTR_ROUNDING));
    case OP_FLOOR: return write_conversion(&o, ROUND_FLOOR);
    case OP_CEIL: return write_conversion(&o, ROUND_CEIL);
    case OP_ROUND: return write_conversion(&o, ROUND_EVEN);
    case OP_FMA: return write_multiply_add(&o);
    case OP_CHOOSE: return write_choice(&o);
    default: return write_by_table(&o);
    }
}

typedef struct Reduction {
    Opcode combine, fold;
    float real;
    int64_t integer;
} Reduction;

static Reduction reduction_of(const Node *node) {
    int64_t highest = ((int64_t)1 << (8 * elem_bytes(node->elem) - 1)) - 1;
    switch (node->op->kind) {
    case OP_REDUCE_MAX: return (Reduction){ISA_VF_MAX, ISA_VF_HIGHEST, -INFINITY, -highest - 1};
    case OP_REDUCE_MIN: return (Reduction){ISA_VF_MIN, ISA_VF_LOWEST, INFINITY, highest};
    default: return (Reduction){ISA_VF_ADD, ISA_VF_SUM, 0, 0};
    }
}

Reg write_identity(Writer *w, const Node *reduction) {
    Reduction r = reduction_of(reduction);
    Value *value = elem_is_float(reduction->elem) ? const_float(w->b->function, r.real)
                                                  : build_int(w->b, r.integer);
    return code_add(&w->code, (Step){ISA_VF_DUP, reduction->elem, .operands.vf_fill.value = value});
}

Reg write_combine(Writer *w, const Node *reduction, Reg dst, Reg total, Reg value, Reg mask) {
    return code_add(&w->code, (Step){reduction_of(reduction).combine, reduction->elem, .dst = dst,
                                     .sources = {total, value}, .mask = mask,
                                     .updates = mask ? total : NO_REG,
                                     .operands.vf_binary.merge = build_int(w->b, mask != NO_REG)});
}

Reg write_fold(Writer *w, const Node *reduction, Reg total, Reg mask) {
    if (!mask && elem_bytes(reduction->elem) < w->lane_bytes) {
        mask = write_mask(w, build_int(w->b, writer_lanes(w)));
    }
    return code_add(&w->code, (Step){reduction_of(reduction).fold, reduction->elem,
                                     .sources = {total}, .mask = mask});
}
