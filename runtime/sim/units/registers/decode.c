/* Decodes one instruction into a step, and holds it to the rules that its fields' ranges cannot. */
#include "runtime/sim/units/registers/function.h"

#include <inttypes.h>

enum { MOST_SHIFT = INT16_MAX, PAIR_LANE_BYTES = 4 };

static const struct {
    VfAction action;
    LaneOp op;
} meanings[OPCODE_LIMIT] = {
    [ISA_VF_LOOP] = {.action = ACTION_LOOP},
    [ISA_VF_NEXT] = {.action = ACTION_NEXT},
    [ISA_VF_BARRIER] = {.action = ACTION_BARRIER},
    [ISA_VF_LOAD] = {.action = ACTION_LOAD},
    [ISA_VF_LOAD_UNALIGNED] = {.action = ACTION_LOAD},
    [ISA_VF_PRIME] = {.action = ACTION_PRIME},
    [ISA_VF_STORE] = {.action = ACTION_STORE},
    [ISA_VF_GATHER] = {.action = ACTION_GATHER},
    [ISA_VF_GATHER_BLOCKS] = {.action = ACTION_GATHER_BLOCKS},
    [ISA_VF_SCATTER] = {.action = ACTION_SCATTER},
    [ISA_VF_MASK] = {.action = ACTION_MASK},
    [ISA_VF_DUP] = {.action = ACTION_DUP},
    [ISA_VF_SPLAT] = {.action = ACTION_SPLAT},
    [ISA_VF_RAMP] = {.action = ACTION_RAMP},
    [ISA_VF_DEINTERLEAVE] = {.action = ACTION_DEINTERLEAVE},
    [ISA_VF_SQUEEZE] = {.action = ACTION_SQUEEZE},
    [ISA_VF_CONV] = {.action = ACTION_CONVERT},
    [ISA_VF_ROUND] = {.action = ACTION_CONVERT},
    [ISA_VF_SEL] = {.action = ACTION_SELECT},
    [ISA_VF_CMP] = {ACTION_COMPARE, LANE_EQ},
    [ISA_VF_CMPS] = {ACTION_COMPARE, LANE_EQ},
    [ISA_VF_MULL] = {ACTION_LONG_MULTIPLY, LANE_MULHI},
    [ISA_VF_SHLV] = {ACTION_SHIFT_BY_LANES, LANE_SHL},
    [ISA_VF_SHRV] = {ACTION_SHIFT_BY_LANES, LANE_SHR},
    [ISA_VF_SUM] = {ACTION_REDUCE, LANE_ADD},
    [ISA_VF_HIGHEST] = {ACTION_REDUCE, LANE_MAX},
    [ISA_VF_LOWEST] = {ACTION_REDUCE, LANE_MIN},
    [ISA_VF_MOV] = {ACTION_EACH, LANE_COPY},
    [ISA_VF_ADD] = {ACTION_EACH, LANE_ADD},
    [ISA_VF_ADDS] = {ACTION_EACH, LANE_ADD},
    [ISA_VF_SUB] = {ACTION_EACH, LANE_SUB},
    [ISA_VF_MUL] = {ACTION_EACH, LANE_MUL},
    [ISA_VF_MULS] = {ACTION_EACH, LANE_MUL},
    [ISA_VF_MAX] = {ACTION_EACH, LANE_MAX},
    [ISA_VF_MAXS] = {ACTION_EACH, LANE_MAX},
    [ISA_VF_MIN] = {ACTION_EACH, LANE_MIN},
    [ISA_VF_MINS] = {ACTION_EACH, LANE_MIN},
    [ISA_VF_AND] = {ACTION_EACH, LANE_AND},
    [ISA_VF_OR] = {ACTION_EACH, LANE_OR},
    [ISA_VF_XOR] = {ACTION_EACH, LANE_XOR},
    [ISA_VF_NOT] = {ACTION_EACH, LANE_NOT},
    [ISA_VF_SHL] = {ACTION_EACH, LANE_SHL},
    [ISA_VF_SHR] = {ACTION_EACH, LANE_SHR},
    [ISA_VF_ABS] = {ACTION_EACH, LANE_ABS},
    [ISA_VF_NEG] = {ACTION_EACH, LANE_NEG},
    [ISA_VF_RELU] = {ACTION_EACH, LANE_RELU},
    [ISA_VF_MLA] = {ACTION_EACH, LANE_FUSED_MLA},
    [ISA_VF_AXPY] = {ACTION_EACH, LANE_FUSED_MLA},
    [ISA_VF_MADD] = {ACTION_EACH, LANE_FUSED_MADD},
    [ISA_VF_DIV] = {ACTION_EACH, LANE_ROUGH_DIV},
    [ISA_VF_SQRT] = {ACTION_EACH, LANE_ROUGH_SQRT},
    [ISA_VF_DIV_EXACT] = {ACTION_EACH, LANE_DIV},
    [ISA_VF_SQRT_EXACT] = {ACTION_EACH, LANE_SQRT},
    [ISA_VF_EXP] = {ACTION_EACH, LANE_FLUSHED_EXP},
    [ISA_VF_LN] = {ACTION_EACH, LANE_FLUSHED_LN},
};

static LaneOp step_op(const VfRun *run, const Instr *instr) {
    const LaneOp op = meanings[instr->opcode].op;
    if (run->version == 1 && (op == LANE_ROUGH_DIV || op == LANE_ROUGH_SQRT)) {
        return op == LANE_ROUGH_DIV ? LANE_FLUSHED_DIV : LANE_FLUSHED_SQRT;
    }
    return lane_op_as_built(run->core, op, instr->types[0]);
}

static uint64_t register_bit(const FieldInfo *field, int64_t number) {
    return (uint64_t)1 << (number + (field->kind == FIELD_MREG ? VECTOR_REGISTERS : 0));
}

/* The results come first, and the sources follow in order. A store's one source is its data, and a
 * gather's its indices, which are `b` as a scatter's are. */
static void decode_registers(VfStep *step) {
    const InstrInfo *info = step->issue->info;
    const int results = vf_result_count(info);
    bool wants_a = info->format != FORMAT_ID_vf_gather;
    for (int i = 0; i < info->field_count; i++) {
        const FieldInfo *field = &info->fields[i];
        const int number = (int)step->issue->fields.at[i];
        if (!field_is_vf_register(field) || number < 0) {
            continue;
        }
        *(i < results ? &step->writes : &step->reads) |= register_bit(field, number);
        if (i < results) {
            *(i == 0 ? &step->dst : &step->second_dst) = number;
        } else if (field->kind == FIELD_MREG) {
            step->mask_number = number;
        } else {
            *(wants_a ? &step->a : &step->b) = number;
            wants_a = false;
        }
    }
    step->merge = vf_merges(info, &step->issue->fields);
    if (step->merge || isa_has_trait(info, INSTR_READS_DST)) {
        step->reads |= step->writes;
    }
}

static void use_address(VfRun *run, VfStep *step, AccessMode mode) {
    static const int spreads[] = {[ACCESS_PLAIN] = 1,
                                  [ACCESS_ELEMENT] = 1,
                                  [ACCESS_SPREAD_2] = 2,
                                  [ACCESS_SPREAD_4] = 4,
                                  [ACCESS_UNALIGNED] = 1};
    step->mode = mode;
    step->stores = step->a >= 0;
    step->alignment = mode == ACCESS_ELEMENT || mode == ACCESS_UNALIGNED ? step->size : BLOCK_BYTES;
    step->width *= spreads[mode];
    step->live = (LiveBytes){0, VECTOR_BYTES, 1};
    step->ordered_after = 0;
    trail_reset(&step->trail);
    if (spreads[mode] > 1 &&
        step->width > (run->version > 1 && step->size == 4 ? WIDEST_LANE : 4)) {
        FAULT_STEP(run, step, "field out of range",
                   "would spread its elements over lanes of %d bytes", step->width);
    }
    if (mode == ACCESS_ELEMENT && step->size == WIDEST_LANE) {
        FAULT_STEP(run, step, "field out of range", "cannot move one element of 64 bits");
    }
}

static void decode_contiguous(VfRun *run, VfStep *step, int64_t mode) {
    use_address(run, step, (AccessMode)mode);
    if (mode == ACCESS_ELEMENT && run->version > 1) {
        step->mask_number = -1; /* the hardware ignores it */
    }
}

static void decode_memory(VfRun *run, VfStep *step, const Fields *f) {
    switch (step->issue->instr->opcode) {
    case ISA_VF_LOAD: decode_contiguous(run, step, f->vf_load.mode); break;
    case ISA_VF_STORE: decode_contiguous(run, step, f->vf_store.mode); break;
    case ISA_VF_LOAD_UNALIGNED:
        decode_contiguous(run, step, ACCESS_UNALIGNED);
        step->via = (int)f->vf_load_unaligned.via;
        break;
    case ISA_VF_PRIME:
        use_address(run, step, ACCESS_UNALIGNED);
        step->via = (int)f->vf_prime.via;
        break;
    case ISA_VF_GATHER:
    case ISA_VF_SCATTER:
        use_address(run, step, run->version == 1 ? ACCESS_ELEMENT : ACCESS_PLAIN);
        step->width = vf_index_bytes(run->version, step->issue->instr->types[0]);
        break;
    case ISA_VF_GATHER_BLOCKS:
        use_address(run, step, ACCESS_PLAIN);
        step->width = sizeof(uint32_t);
        break;
    default: UNEXPECTED_OPCODE(core_arena(run->core), step->issue->instr->opcode);
    }
}

/* A count is a signed 16-bit number of its own, and is not wrapped to the instruction's type. */
static int64_t shift_count(VfRun *run, const VfStep *step, int64_t count) {
    if (count < 0 || count > MOST_SHIFT) {
        FAULT_STEP(run, step, "field out of range", "shifts by %" PRId64 ", outside 0..%d", count,
                   MOST_SHIFT);
    }
    return int_min(count, 8 * (int64_t)step->size + 1); /* at the width, a sign still stays */
}

static void decode_arithmetic(VfRun *run, VfStep *step) {
    const Issue *issue = step->issue;
    const Opcode opcode = issue->instr->opcode;
    const bool shifts = run->version > 1 && (opcode == ISA_VF_SHL || opcode == ISA_VF_SHR);
    step->op = step_op(run, issue->instr);
    for (int i = 0; i < issue->info->field_count; i++) {
        const int64_t value = issue->fields.at[i];
        if (issue->info->fields[i].kind == FIELD_SCALAR) {
            step->value = splat_value(issue, shifts ? shift_count(run, step, value) : value,
                                      step->value_group);
        } else if (issue->info->fields[i].kind == FIELD_COMPARE) {
            step->op = lane_comparison((Compare)value);
        }
    }
    step->kernel = run->kernels->lanes[step->op][issue->instr->types[0]];
    step->b_bytes = step->b < 0 ? step->value.bytes : run->registers[step->b].bytes;
}

/* The hardware's mask comes from a counter that falls by one register each time it is read. */
static void check_mask_steps(VfRun *run, const VfStep *step) {
    int innermost = -1;
    for (const VfStep *loop = step->loop; loop; loop = loop->loop) {
        innermost++;
    }
    for (int depth = 0; depth < HARDWARE_LOOP_DEPTH; depth++) {
        const int64_t amount = step->loop_steps[depth];
        if (amount != 0 && (depth != innermost || amount != -step->lanes)) {
            FAULT_STEP(run, step, "field out of range",
                       "has step%d=%" PRId64 ", but only its innermost loop may step it, by -%d",
                       depth, amount, step->lanes);
        }
    }
}

static void check_conversion(VfRun *run, const VfStep *step) {
    const Instr *instr = step->issue->instr;
    const Rounding rounding = (Rounding)step->issue->fields.vf_unary.rounding;
    if (instr->types[0] == instr->types[1]) {
        FAULT_STEP(run, step, "illegal instruction",
                   "converts a type to itself; vf_round gives whole numbers");
    }
    if (instr->opcode == ISA_VF_CONV) {
        run->core->issue = step->issue;
        require_rounding(run->core, rounding);
    } else if (rounding == ROUND_ODD) {
        FAULT_STEP(run, step, "field out of range", "cannot round to odd");
    }
}

static void check_hardware_rules(VfRun *run, const VfStep *step) {
    const Opcode opcode = step->issue->instr->opcode;
    if (step->merge && vf_merge_support(opcode) == MERGE_NEVER) {
        FAULT_STEP(run, step, "field out of range",
                   "cannot merge; follow it with a vf_sel, or a vf_mov that merges");
    }
    if (opcode == ISA_VF_MOV && step->mask_number >= 0 && !step->merge) {
        FAULT_STEP(run, step, "field out of range", "has a mask, so it needs merge=1");
    }
    if (step->second_dst >= 0 && step->second_dst == step->dst) {
        FAULT_STEP(run, step, "field out of range", "puts both of its results in one register");
    }
    if (step->action == ACTION_MASK) {
        check_mask_steps(run, step);
    } else if (step->action == ACTION_CONVERT) {
        check_conversion(run, step);
    }
}

/* Two 4-bit elements go together: their byte, and the two 16-bit elements, share a lane. */
static int lane_width(const Elem *types) {
    const bool in_pairs = elem_bits(types[0]) == 4 || elem_bits(types[1]) == 4;
    return in_pairs ? PAIR_LANE_BYTES
                    : (int)int_max(int_max(elem_bytes(types[0]), elem_bytes(types[1])), 1);
}

void decode_step(VfRun *run, VfStep *step, const Issue *issue) {
    const InstrInfo *info = issue->info;
    step->action = meanings[issue->instr->opcode].action;
    if (step->action == ACTION_NONE) {
        UNEXPECTED_OPCODE(core_arena(run->core), issue->instr->opcode);
    }
    step->issue = issue;
    step->reads = step->writes = 0;
    step->dst = step->second_dst = step->a = step->b = step->mask_number = step->via = -1;
    step->alignment = 0;
    step->stores = false;
    step->b_bytes = zero_vector;
    step->value = (Lanes){zero_vector, NULL};
    step->size = elem_bytes(issue->instr->types[0]);
    step->width = lane_width(issue->instr->types);
    decode_registers(step);
    const int stepped_field = vf_stepped_field(info);
    if (stepped_field == NO_FIELD) {
        decode_arithmetic(run, step);
    } else {
        step->base = issue->fields.at[stepped_field];
        step->loop_steps = &issue->fields.at[vf_first_step_field(info)];
        if (field_is_address(&info->fields[stepped_field])) {
            decode_memory(run, step, &issue->fields);
        }
    }
    step->lanes = VECTOR_BYTES / step->width;
    step->mask = step->mask_number < 0 ? &run->every_lane : &run->masks[step->mask_number];
    step->dst_bytes = step->dst < 0 ? NULL : run->registers[step->dst].bytes;
    step->a_bytes = step->a < 0 ? step->value.bytes : run->registers[step->a].bytes;
    if (run->version > 1) {
        check_hardware_rules(run, step);
    }
    step->shortcut = find_shortcut(run, step);
}
