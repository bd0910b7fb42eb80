/* Runs a vector function: its loops, and the quick ways through steps that meet no poison. */
#include "runtime/sim/units/registers/function.h"

static inline bool take_shortcut(VfRun *run, const VfStep *step) {
    if (!step->shortcut || lanes_on(step) != step->lanes || (run->tainted & step->reads) ||
        step->value.poison) {
        return false;
    }
    uint8_t *dst = step->dst_bytes;
    const uint8_t *a = step->a_bytes;
    if (step_touches_memory(step)) {
        if (!run->ub_is_clean) {
            return false;
        }
        uint8_t *place = run->ub->bytes + stepped(run, step);
        dst = step->stores ? place : dst;
        a = step->stores ? a : place;
    }
    step->shortcut(dst, a, step->b_bytes, (size_t)step->lanes, step->b >= 0);
    run->tainted &= ~step->writes;
    return true;
}

/* All of a plain loop at once, if every lane is on and no poison is about. */
static bool run_plain_loop(VfRun *run, const VfStep *loop) {
    if (!loop->is_plain || !run->ub_is_clean || (run->tainted & loop->plain_reads) ||
        run->plan->takes_poison) {
        return false;
    }
    int64_t trips = loop->issue->fields.vf_loop.count;
    RegisterOp *ops = run->plan->ops + (loop - run->plan->steps);
    RegisterOp *op = ops;
    for (const VfStep *step = loop + 1; step < loop->partner; step++) {
        if (lanes_on(step) != step->lanes) {
            return false;
        }
        if (step->action == ACTION_LOAD) {
            op->a = run->ub->bytes + stepped(run, step);
        } else if (step->action == ACTION_STORE) {
            op->dst = run->ub->bytes + stepped(run, step);
        }
        op += step->action != ACTION_PRIME;
    }
    run->core->issue = loop->partner->issue;
    spend_budget(run->core, (trips - 1) * (loop->partner - loop));
    run->kernels->run_loop(ops, loop->plain_count, trips, &run->core->block->worker->ahead);
    run->tainted &= ~loop->plain_writes;
    return true;
}

static void run_steps(VfRun *run) {
    const VfStep *end = run->plan->steps + run->plan->count;
    int depth = -1;
    for (VfStep *step = run->plan->steps; step < end; step++) {
        if (take_shortcut(run, step)) {
            continue;
        }
        switch (step->action) {
        case ACTION_LOOP:
            if (step->issue->fields.vf_loop.count == 0 || run_plain_loop(run, step)) {
                step = step->partner;
            } else {
                depth++;
            }
            break;
        case ACTION_NEXT:
            if (++run->counters[depth] < step->partner->issue->fields.vf_loop.count) {
                run->core->issue = step->issue;
                spend_budget(run->core, step - step->partner);
                step = step->partner;
            } else {
                run->counters[depth--] = 0;
            }
            break;
        case ACTION_NONE: break; /* decode_step has refused it */
        case ACTION_BARRIER: pass_memory_barrier(run); break;
        case ACTION_PRIME: prime_register(run, step); break;
        case ACTION_LOAD: load_register(run, step); break;
        case ACTION_STORE: store_register(run, step); break;
        case ACTION_GATHER: gather_register(run, step); break;
        case ACTION_GATHER_BLOCKS: gather_blocks(run, step); break;
        case ACTION_SCATTER: scatter_register(run, step); break;
        case ACTION_MASK: set_prefix(&run->masks[step->dst], step->size, stepped(run, step)); break;
        case ACTION_DUP: broadcast_lane(run, step, step->value); break;
        case ACTION_SPLAT: broadcast_lane(run, step, register_lanes(run, step->a)); break;
        case ACTION_RAMP: count_lanes(run, step); break;
        case ACTION_EACH: compute_lanes(run, step); break;
        case ACTION_SHIFT_BY_LANES: shift_by_lanes(run, step); break;
        case ACTION_LONG_MULTIPLY: multiply_long(run, step); break;
        case ACTION_DEINTERLEAVE: deinterleave_registers(run, step); break;
        case ACTION_SQUEEZE: squeeze_register(run, step); break;
        case ACTION_CONVERT: convert_register(run, step); break;
        case ACTION_COMPARE: compare_registers(run, step); break;
        case ACTION_SELECT: select_registers(run, step); break;
        case ACTION_REDUCE: reduce_register(run, step); break;
        }
    }
}

static VfRun *vector_unit(Worker *worker) {
    if (!worker->vector_unit) {
        VfRun *run = worker_temporary(worker, TEMPORARY_VECTOR_UNIT, sizeof(VfRun));
        memset(run, 0, sizeof *run);
        run->kernels = worker->machine->kernels;
        run->version = worker->machine->program->version;
        run->plans.arena = worker->arena;
        set_prefix(&run->every_lane, 1, VECTOR_BYTES);
        worker->vector_unit = run;
    }
    return worker->vector_unit;
}

void skip_known_function(SimCore *core) {
    VfRun *run = vector_unit(core->block->worker);
    run->core = core;
    run->recalled = recall_plan(run);
    if (run->recalled) {
        scalar_skip(&core->scalar, run->recalled->count);
    }
}

void run_vector_function(SimCore *core) {
    VfRun *run = vector_unit(core->block->worker);
    run->core = core;
    memset(run->counters, 0, sizeof run->counters);
    run->tainted = run->unset = UINT32_MAX;
    run->ub = memory_space(core, MEMORY_UB);
    run->ub_is_clean = false;
    run->active = NULL;
    pass_memory_barrier(run);
    for (int i = 0; i < MASK_REGISTERS; i++) {
        set_mask_bits(&run->masks[i], (Lanes){all_poison, all_poison});
    }
    run->plan = run->recalled ? run->recalled : plan_function(run);
    run->recalled = NULL;
    if (run->plan->checked) {
        repeat_claims(run);
    }
    run_steps(run);
    pass_memory_barrier(run);
    run->plan->checked = run->plan->repeatable;
}
