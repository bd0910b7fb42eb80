/* Decodes vector functions into plans, and keeps the plans for the next time round a loop. */
#include "runtime/sim/units/registers/function.h"

enum { MOST_PLANNED_STEPS = 16384 };

/* Whether the instruction's fields bear on which bytes the function touches. */
static bool shapes_accesses(Opcode opcode) {
    return opcode == ISA_VF_LOOP ||
           (opcode != ISA_VF_RAMP && vf_stepped_field(isa_info(opcode)) != NO_FIELD);
}

static bool data_steer_accesses(const VfPlan *plan) {
    uint64_t compared = 0;
    uint64_t masks_used = 0;
    for (const VfStep *step = plan->steps; step < plan->steps + plan->count; step++) {
        if (step_touches_memory(step) && step->b >= 0) {
            return true;
        }
        compared |= step->action == ACTION_COMPARE ? step->writes : 0;
        masks_used |= step_touches_memory(step) ? step->reads : 0;
    }
    return (compared & masks_used) != 0;
}

static RegisterOp register_op(const VfRun *run, const VfStep *step, int depth) {
    RegisterOp op = {.op = LANE_OP_COUNT,
                     .kernel = step->shortcut,
                     .lanes = (size_t)step->lanes,
                     .b_step = step->b >= 0,
                     .dst = step->dst_bytes,
                     .a = step->a_bytes,
                     .b = step->b_bytes};
    if (step_touches_memory(step)) {
        *(step->stores ? &op.dst_pitch : &op.a_pitch) = step->loop_steps[depth];
    }
    if (step->shortcut == run->kernels->registers.copy) {
        op.op = LANE_COPY;
    } else if (step->action == ACTION_EACH && step->issue->instr->types[0] == ELEM_F32) {
        op.op = step->op;
    }
    return op;
}

/* A plain loop runs only once the plan is checked, and vf_prime has nothing left to do by then. */
static void plan_loop(const VfRun *run, VfPlan *plan, VfStep *loop, int depth) {
    RegisterOp *ops = plan->ops + (loop - plan->steps);
    loop->is_plain = false;
    loop->plain_count = 0;
    loop->plain_reads = loop->plain_writes = 0;
    for (const VfStep *step = loop + 1; step < loop->partner; step++) {
        if (step->action != ACTION_PRIME && !step->shortcut) {
            return;
        }
    }
    for (const VfStep *step = loop + 1; step < loop->partner; step++) {
        if (step->action != ACTION_PRIME) {
            ops[loop->plain_count++] = register_op(run, step, depth);
            loop->plain_reads |= step->reads & ~loop->plain_writes;
            loop->plain_writes |= step->writes;
        }
    }
    loop->is_plain = true;
}

static void decode_plan(VfRun *run, VfPlan *plan) {
    SimCore *core = run->core;
    size_t count = core->function.count;
    if (count >= plan->capacity) {
        plan->capacity = plan->capacity + count + 1;
        plan->issues = NEW_ARRAY(core_arena(core), Issue, plan->capacity);
        plan->steps = NEW_ARRAY(core_arena(core), VfStep, plan->capacity);
        plan->ops = NEW_ARRAY(core_arena(core), RegisterOp, plan->capacity);
    }
    plan->count = count;
    VfStep *loop = NULL;
    int depth = 0;
    for (size_t i = 0; i < count; i++) {
        VfStep *step = &plan->steps[i];
        plan->issues[i] = core->function.items[i];
        core->issue = &plan->issues[i];
        step->loop = loop;
        decode_step(run, step, core->issue);
        if (step->action == ACTION_LOOP) {
            if (++depth > HARDWARE_LOOP_DEPTH) {
                fault(core, "illegal instruction", "nests hardware loops more than %d deep",
                      HARDWARE_LOOP_DEPTH);
            }
            loop = step;
        } else if (step->action == ACTION_NEXT) {
            if (!loop) {
                fault(core, "illegal instruction", "closes no loop");
            }
            step->partner = loop;
            loop->partner = step;
            plan_loop(run, plan, loop, --depth);
            loop = loop->loop;
        }
    }
    if (loop) {
        core->issue = loop->issue;
        fault(core, "illegal instruction", "has no vf_next");
    }
    if (run->version > 1) {
        find_live_lanes(plan);
    }
}

/* A key is the function's place in the code, and every register value that shapes its accesses. */
static void start_key(VfRun *run, size_t end, size_t count) {
    run->key.count = 0;
    VEC_PUSH(core_arena(run->core), &run->key, (int64_t)end);
    VEC_PUSH(core_arena(run->core), &run->key, (int64_t)count);
}

static uint32_t key_fields(const Instr *instr) {
    return instr->registers && shapes_accesses(instr->opcode) ? instr->registers : 0;
}

static bool takes_values(const Instr *instr) {
    return instr->registers && !shapes_accesses(instr->opcode);
}

static void recall_values(VfRun *run, VfPlan *plan) {
    for (size_t i = 0; i < plan->count; i++) {
        Issue *issue = &plan->issues[i];
        const Instr *instr = issue->instr;
        bool changed = issue->unknown != 0;
        for (uint32_t left = takes_values(instr) ? instr->registers : 0; left; left &= left - 1) {
            int field = __builtin_ctz(left);
            int64_t value = run->core->scalar.registers[instr->fields.at[field]];
            changed = changed || issue->fields.at[field] != value;
            issue->fields.at[field] = value;
        }
        if (changed) {
            issue->unknown = 0;
            decode_step(run, &plan->steps[i], issue);
        }
    }
    plan->takes_poison = false;
}

VfPlan *recall_plan(VfRun *run) {
    const ScalarUnit *unit = &run->core->scalar;
    size_t count = 0;
    const Instr *body = scalar_peek_function(unit, &count);
    if (!body) {
        return NULL;
    }
    start_key(run, unit->next + count, count);
    for (const Instr *instr = body; instr < body + count; instr++) {
        for (uint32_t left = key_fields(instr); left; left &= left - 1) {
            VEC_PUSH(core_arena(run->core), &run->key,
                     unit->registers[instr->fields.at[__builtin_ctz(left)]]);
        }
    }
    VfPlan *plan = map_get(&run->plans, run->key.items, run->key.count * sizeof(int64_t));
    if (!plan || !plan->checked) {
        return NULL;
    }
    recall_values(run, plan);
    return plan;
}

static void make_key(VfRun *run) {
    const SimCore *core = run->core;
    start_key(run, core->issue->index, core->function.count);
    for (size_t i = 0; i < core->function.count; i++) {
        const Issue *issue = &core->function.items[i];
        for (uint32_t left = key_fields(issue->instr); left; left &= left - 1) {
            VEC_PUSH(core_arena(core), &run->key, issue->fields.at[__builtin_ctz(left)]);
        }
    }
}

static void refresh_values(VfRun *run, VfPlan *plan) {
    plan->takes_poison = false;
    for (size_t i = 0; i < plan->count; i++) {
        const Issue *issue = &run->core->function.items[i];
        if (takes_values(issue->instr)) {
            plan->issues[i] = *issue;
            plan->takes_poison = plan->takes_poison || issue->unknown;
            decode_step(run, &plan->steps[i], &plan->issues[i]);
        }
    }
}

VfPlan *plan_function(VfRun *run) {
    make_key(run);
    size_t key_bytes = run->key.count * sizeof(int64_t);
    VfPlan *plan = map_get(&run->plans, run->key.items, key_bytes);
    if (plan && plan->checked) {
        refresh_values(run, plan);
        return plan;
    }
    if (!plan && run->planned_steps < MOST_PLANNED_STEPS) {
        plan = NEW(core_arena(run->core), VfPlan);
        map_put(&run->plans, run->key.items, key_bytes, plan);
        run->planned_steps += run->core->function.count + 1;
    }
    plan = plan ? plan : &run->spare;
    decode_plan(run, plan);
    plan->repeatable = plan != &run->spare && !data_steer_accesses(plan);
    plan->claims.count = 0;
    return plan;
}
