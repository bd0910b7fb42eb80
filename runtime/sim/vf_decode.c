#include "runtime/sim/vector_function.h"

static uint64_t vector_bit(int64_t number) {
    return (uint64_t)1 << number;
}

static uint64_t mask_bit(int64_t number) {
    return number < 0 ? 0 : (uint64_t)1 << (VECTOR_REGISTERS + number);
}

static void use_mask(VfRun *run, VfStep *step, int64_t mask, bool merge) {
    step->mask = mask < 0 ? &run->every_lane : &run->masks[mask];
    step->merge = merge;
    step->reads |= mask_bit(mask);
}

/* A negative source is absent. */
static void use_registers(VfStep *step, int64_t dst, int64_t a, int64_t b) {
    step->dst = (int)dst;
    step->a = (int)a;
    step->b = (int)b;
    step->reads |= (a < 0 ? 0 : vector_bit(a)) | (b < 0 ? 0 : vector_bit(b));
    step->writes = dst < 0 ? 0 : vector_bit(dst);
}

static void use_address(VfStep *step, int64_t base, const int64_t *loop_steps, int64_t mode) {
    step->base = base;
    step->loop_steps = loop_steps;
    step->mode = (AccessMode)mode;
    step->stores = step->dst < 0;
    step->alignment = mode == ACCESS_ELEMENT || mode == ACCESS_UNALIGNED ? step->size : BLOCK_BYTES;
    step->width *= mode == ACCESS_SPREAD_2 ? 2 : (mode == ACCESS_SPREAD_4 ? 4 : 1);
    step->ordered_after = 0;
    trail_reset(&step->trail);
}

static void decode_memory(VfRun *run, VfStep *step, const Fields *f) {
    switch (step->opcode) {
    case ISA_VF_LOAD:
        use_registers(step, f->vf_load.dst, -1, -1);
        use_mask(run, step, f->vf_load.mask, false);
        use_address(step, f->vf_load.src, &f->vf_load.step0, f->vf_load.mode);
        break;
    case ISA_VF_STORE:
        use_registers(step, -1, f->vf_store.src, -1);
        use_mask(run, step, f->vf_store.mask, false);
        use_address(step, f->vf_store.dst, &f->vf_store.step0, f->vf_store.mode);
        break;
    case ISA_VF_GATHER:
        use_registers(step, f->vf_gather.dst, -1, f->vf_gather.indices);
        use_mask(run, step, f->vf_gather.mask, false);
        use_address(step, f->vf_gather.src, &f->vf_gather.step0, ACCESS_ELEMENT);
        step->width = sizeof(int32_t);
        break;
    default:
        use_registers(step, -1, f->vf_scatter.src, f->vf_scatter.indices);
        use_mask(run, step, f->vf_scatter.mask, false);
        use_address(step, f->vf_scatter.dst, &f->vf_scatter.step0, ACCESS_ELEMENT);
        step->width = sizeof(int32_t);
        break;
    }
    if (step->width > 4) {
        fault(run->core, "field out of range", "would spread its elements over lanes of %d bytes",
              step->width);
    }
}

static void use_value(VfStep *step, int64_t value) {
    step->value = splat_value(step->issue, value, step->value_group);
}

static void decode_arithmetic(VfRun *run, VfStep *step, const Fields *f) {
    FormatId format = step->issue->info->format;
    int64_t compare = 0;
    switch (format) {
    case FORMAT_ID_vf_fill:
        use_registers(step, f->vf_fill.dst, -1, -1);
        use_value(step, f->vf_fill.value);
        use_mask(run, step, f->vf_fill.mask, f->vf_fill.merge);
        break;
    case FORMAT_ID_vf_unary:
        use_registers(step, f->vf_unary.dst, f->vf_unary.src, -1);
        use_mask(run, step, f->vf_unary.mask, f->vf_unary.merge);
        break;
    case FORMAT_ID_vf_binary:
        use_registers(step, f->vf_binary.dst, f->vf_binary.src0, f->vf_binary.src1);
        use_mask(run, step, f->vf_binary.mask, f->vf_binary.merge);
        break;
    case FORMAT_ID_vf_with_scalar:
        use_registers(step, f->vf_with_scalar.dst, f->vf_with_scalar.src, -1);
        use_value(step, f->vf_with_scalar.value);
        use_mask(run, step, f->vf_with_scalar.mask, f->vf_with_scalar.merge);
        break;
    case FORMAT_ID_vf_compare:
        use_registers(step, f->vf_compare.dst, f->vf_compare.src0, f->vf_compare.src1);
        use_mask(run, step, f->vf_compare.mask, false);
        compare = f->vf_compare.compare;
        break;
    case FORMAT_ID_vf_compare_scalar:
        use_registers(step, f->vf_compare_scalar.dst, f->vf_compare_scalar.src, -1);
        use_value(step, f->vf_compare_scalar.value);
        use_mask(run, step, f->vf_compare_scalar.mask, false);
        compare = f->vf_compare_scalar.compare;
        break;
    default:
        use_registers(step, f->vf_select.dst, f->vf_select.src0, f->vf_select.src1);
        use_mask(run, step, f->vf_select.bits, false);
        break;
    }
    step->op = lane_op(step->opcode, compare);
    step->kernel = run->kernels->lanes[step->op][step->issue->instr->types[0]];
    if (step->op >= LANE_EQ) {
        step->writes = mask_bit(step->dst);
    }
    if (step->merge || step->issue->info->reads_dst) {
        step->reads |= step->writes;
    }
}

static void decode_step(VfRun *run, VfStep *step, const Issue *issue) {
    const Fields *f = &issue->fields;
    const Elem *types = issue->instr->types;
    step->opcode = issue->instr->opcode;
    step->issue = issue;
    step->reads = step->writes = 0;
    step->value = (Lanes){zero_vector, NULL};
    step->size = elem_bytes(types[0]);
    step->width = (int)int_max(step->size, elem_bytes(types[1]));
    if (step->opcode >= ISA_VF_LOAD && step->opcode <= ISA_VF_SCATTER) {
        decode_memory(run, step, f);
    } else if (step->opcode == ISA_VF_MASK) {
        step->dst = (int)f->vf_mask.dst;
        step->writes = mask_bit(step->dst);
        step->base = f->vf_mask.count;
        step->loop_steps = &f->vf_mask.step0;
    } else if (step->opcode == ISA_VF_RAMP) {
        use_registers(step, f->vf_ramp.dst, -1, -1);
        use_mask(run, step, -1, false);
        step->base = f->vf_ramp.start;
        step->loop_steps = &f->vf_ramp.step0;
    } else if (step->opcode > ISA_VF_BARRIER) {
        decode_arithmetic(run, step, f);
    }
    step->lanes = VECTOR_BYTES >> (step->width / 2);
}

static VfStep *reserve_steps(Worker *worker, size_t count) {
    if (count > worker->step_capacity) {
        worker->steps = NEW_ARRAY(worker->arena, VfStep, 2 * count);
        worker->step_capacity = 2 * count;
    }
    return worker->steps;
}

VfStep *decode_function(VfRun *run) {
    SimCore *core = run->core;
    size_t count = core->function.count;
    run->steps = reserve_steps(core->block->worker, count + 1);
    VfStep *loop = NULL;
    int depth = 0;
    for (size_t i = 0; i < count; i++) {
        VfStep *step = &run->steps[i];
        core->issue = &core->function.items[i];
        decode_step(run, step, core->issue);
        step->loop = loop;
        if (step->opcode == ISA_VF_LOOP) {
            if (++depth > LOOP_DEPTH) {
                fault(core, "illegal instruction", "nests hardware loops more than %d deep",
                      LOOP_DEPTH);
            }
            loop = step;
        } else if (step->opcode == ISA_VF_NEXT) {
            if (!loop) {
                fault(core, "illegal instruction", "closes no loop");
            }
            step->partner = loop;
            loop->partner = step;
            loop = loop->loop;
            depth--;
        }
    }
    if (loop) {
        core->issue = loop->issue;
        fault(core, "illegal instruction", "has no vf_next");
    }
    return run->steps + count;
}
