/* When each queued job starts and ends. */
#include "runtime/sim/timing/chain.h"
#include "runtime/sim/timing/profile.h"
#include "support/numeric.h"

enum { LISTED_WAITERS = 8 };

static Flag *flag_of(Model *model, CoreState *core, Pipe source, Pipe destination, int id) {
    Flag **flags = &core->flags[source][destination];
    if (!*flags) {
        *flags = NEW_ARRAY(model->arena, Flag, EVENT_IDS);
    }
    return &(*flags)[id];
}

SPECIALISED void record_wait(Model *model, CoreState *core, Pipe pipe, const Job *job,
                             int64_t start, Arrival signal) {
    PipeState *state = &core->pipes[pipe];
    const bool crosses = job->kind == JOB_WAIT_CROSS;
    if (model->result->profile) {
        profile_add(model->result->profile, core->number,
                    (Span){.start = int_max(start, state->done),
                           .end = signal.time,
                           .instr = job->instr,
                           .iteration = job->iteration,
                           .pipe = (uint8_t)pipe,
                           .kind = crosses ? SPAN_CROSS_WAIT : SPAN_FLAG_WAIT,
                           .flag_id = job->id,
                           .cross_mode = job->peer,
                           .from_core = (uint8_t)signal.core,
                           .from_pipe = (uint8_t)signal.pipe,
                           .from_instr = signal.instr,
                           .flag_latency = (uint16_t)signal.latency});
    }
    if (crosses && job->peer == CROSS_ALL) {
        state->waited_for_all += int_max(signal.time - int_max(start, state->done), 0);
    }
    if (signal.time > start) {
        chain_follow(model, core, pipe, signal.chain, signal.time);
    }
    state->free = int_max(start, signal.time);
    state->done = int_max(state->done, state->free);
}

/* The state of an area's unit flags. An mmad needs them empty, and FixPipe full. */
typedef struct UnitScan {
    bool ready;
    int64_t start, end;
} UnitScan;

static UnitState *unit_at(CoreState *core, L0cArea area, int column, int row) {
    return &core->units[(area.first + column * area.pitch + row) % L0C_TILE_LIMIT];
}

static UnitScan scan_units(Model *model, CoreState *core, Pipe pipe, const Job *job) {
    UnitScan scan = {.ready = true};
    if (job->unit_flag < UNIT_FLAG_KEEP) {
        return scan;
    }
    if (!core->units) {
        core->units = NEW_ARRAY(model->arena, UnitState, L0C_TILE_LIMIT);
    }
    for (int column = 0; column < job->area.columns && scan.ready; column++) {
        for (int row = 0; row < job->area.rows; row++) {
            const UnitState *unit = unit_at(core, job->area, column, row);
            scan.ready &= unit->full == (pipe == PIPE_FIX);
            scan.start = int_max(scan.start, unit->start);
            scan.end = int_max(scan.end, unit->end);
        }
    }
    return scan;
}

static void flip_units(CoreState *core, Pipe pipe, const Job *job, int64_t start, int64_t end) {
    for (int column = 0; column < job->area.columns; column++) {
        for (int row = 0; row < job->area.rows; row++) {
            UnitState *unit = unit_at(core, job->area, column, row);
            *unit = (UnitState){start, end, pipe == PIPE_M, unit->chain};
        }
    }
}

/* The scalar unit may come to wait for the job's place, unless it is past that time already. */
static void leave_queue(Model *model, CoreState *core, Pipe pipe, Job *job, int64_t time) {
    if (pipe != PIPE_S && time > core->pipes[PIPE_S].free) {
        chain_hand_on(model, core, pipe, time, &job->chain);
    }
}

/* Under the unit flag a job trails the one before it through L0C, and cannot overtake it. */
SPECIALISED void finish_work(Model *model, CoreState *core, Pipe pipe, Job *job, int64_t start,
                             Served served) {
    PipeState *state = &core->pipes[pipe];
    int64_t delay = int_max(state->trails - served.free, 0);
    served.free += delay;
    served.done += delay;
    if (job->unit_flag >= UNIT_FLAG_KEEP) {
        chain_follow(model, core, pipe, unit_at(core, job->area, 0, 0)->chain, 0);
    }
    leave_queue(model, core, pipe, job, start);
    chain_work(model, core, pipe, job->instr, served.free);
    if (job->unit_flag == UNIT_FLAG_FLIP) {
        chain_hand_on(model, core, pipe, served.free, &unit_at(core, job->area, 0, 0)->chain);
        int64_t lag = pipe == PIPE_M ? job->latency : 0;
        flip_units(core, pipe, job, start + lag, served.free + lag);
    }
    int64_t shown_start = int_max(start, state->done);
    if (model->result->profile) {
        profile_add(
            model->result->profile, core->number,
            (Span){shown_start, served.done, job->iteration, job->instr, .pipe = (uint8_t)pipe});
    }
    /* A device's counters take FixPipe as busy while it waits for the unit flag. */
    const bool polls = pipe == PIPE_FIX && job->unit_flag >= UNIT_FLAG_KEEP;
    const int64_t busy_from = polls ? int_max(job->time, state->done) : shown_start;
    state->busy += int_max(served.done - busy_from, 0);
    state->work += served.port_cycles;
    state->free = served.free;
    state->done = int_max(state->done, served.done);
    job->time = start;
}

static bool try_work(Model *model, CoreState *core, Pipe pipe, Job *job, int64_t start) {
    UnitScan units = scan_units(model, core, pipe, job);
    if (!units.ready) {
        return false;
    }
    start = int_max(start, units.start);
    core->pipes[pipe].trails = units.end;
    if (job->kind == JOB_TRANSFER) {
        core->pipes[pipe].awaits_memory = true;
        model_request(model, (Request){start, core->number, pipe});
        return false;
    }
    int64_t free = start + job->cycles;
    finish_work(model, core, pipe, job, start, (Served){job->cycles, free, free + job->latency});
    return true;
}

bool pipe_try(Model *model, CoreState *core, Pipe pipe, Job *job) {
    PipeState *state = &core->pipes[pipe];
    int64_t start = int_max(job->time, state->free);
    int64_t drained = int_max(start, state->done);
    Arrival signal = {0};
    Flag *flag = NULL;
    if (job->time > state->free) {
        chain_follow(model, core, pipe, job->chain, 0);
    }
    switch ((JobKind)job->kind) {
    case JOB_WORK:
    case JOB_TRANSFER: return try_work(model, core, pipe, job, start);
    case JOB_BARRIER:
        state->free = drained;
        chain_drain(model, core, pipe, drained);
        break;
    case JOB_SET_CROSS: cross_set(model, core, pipe, job, drained); break;
    case JOB_SET_FLAG:
        flag = flag_of(model, core, pipe, job->peer, job->id);
        if (flag->up) {
            return false;
        }
        *flag = (Flag){drained + model->costs->flag_latency, true, job->instr, flag->chain};
        chain_hand_on(model, core, pipe, drained, &flag->chain);
        break;
    case JOB_WAIT_FLAG:
        flag = flag_of(model, core, job->peer, pipe, job->id);
        if (!flag->up) {
            return false;
        }
        flag->up = false;
        record_wait(model, core, pipe, job, start,
                    (Arrival){flag->time, model->costs->flag_latency, core->number, job->peer,
                              flag->instr, flag->chain});
        break;
    case JOB_WAIT_CROSS:
        if (!cross_wait(model, core, job, &signal)) {
            return false;
        }
        record_wait(model, core, pipe, job, start, signal);
        break;
    }
    job->time = state->free = int_max(state->free, start);
    leave_queue(model, core, pipe, job, job->time);
    return true;
}

static Job *head_job(PipeState *state) {
    return queued_job(state, state->head);
}

bool pipe_drain(Model *model, CoreState *core, Pipe pipe) {
    PipeState *state = &core->pipes[pipe];
    uint64_t first = state->head;
    for (; state->head < state->tail && !state->awaits_memory; state->head++) {
        prefetch_job(state, state->head + 2);
        if (!pipe_try(model, core, pipe, head_job(state))) {
            break;
        }
    }
    return state->head != first;
}

void pipe_serve(Model *model, Request request) {
    CoreState *core = &model->cores[request.core];
    PipeState *state = &core->pipes[request.pipe];
    Job *job = head_job(state);
    prefetch_job(state, state->head + 1);
    Served served =
        memory_serve(&model->memory, &job->transfer, request.time, core->unit.core, core->number);
    /* The on-chip end may be the slower one. */
    int64_t delay = int_max(request.time + job->cycles - served.free, 0);
    served = (Served){int_max(served.port_cycles, job->cycles), served.free + delay,
                      served.done + delay};
    finish_work(model, core, request.pipe, job, request.time, served);
    state->awaits_memory = false;
    state->head++;
    model_wake(model, core);
}

static const char *describe_wait(Model *model, Pipe pipe, const Job *job) {
    const char *name = pipe_name(pipe);
    switch ((JobKind)job->kind) {
    case JOB_WAIT_FLAG:
        return arena_printf(model->arena, "%s waits for flag %d from %s", name, job->id,
                            pipe_name(job->peer));
    case JOB_SET_FLAG:
        return arena_printf(model->arena, "%s sets flag %d for %s, which is already set", name,
                            job->id, pipe_name(job->peer));
    case JOB_WAIT_CROSS:
        return arena_printf(model->arena, "%s waits for cross-core flag %d of mode %d", name,
                            job->id, job->peer);
    case JOB_WORK:
    case JOB_TRANSFER:
    case JOB_BARRIER:
    case JOB_SET_CROSS: break;
    }
    return arena_printf(model->arena, "%s waits for the unit flag to show that L0C is %s", name,
                        pipe == PIPE_M ? "empty" : "full");
}

void model_report_deadlock(Model *model) {
    int listed = 0;
    for (int i = 0; i < model->core_count && listed < LISTED_WAITERS; i++) {
        CoreState *core = &model->cores[i];
        for (Pipe pipe = 0; pipe < PIPE_COUNT; pipe++) {
            PipeState *state = &core->pipes[pipe];
            const Job *job = state->head < state->tail ? head_job(state) : NULL;
            if (pipe == PIPE_S && core->holds_job && core->held_pipe == PIPE_S) {
                job = &core->held;
            }
            if (job && listed++ == 0) {
                model_fail(model, core, job->instr, "deadlock: %s",
                           describe_wait(model, pipe, job));
            } else if (job) {
                uint32_t line = model->program->code[core->unit.core].instrs.items[job->instr].line;
                diag_note(model->diags, ((SourceLoc){.line = line}), "on %s, %s",
                          model_core_name(model->arena, model->program, i),
                          describe_wait(model, pipe, job));
            }
        }
    }
}
