/* The scalar unit's time: it runs the program, and appends each job to its pipe's queue. */
#include "runtime/sim/timing/chain.h"
#include "runtime/sim/timing/profile.h"
#include "support/numeric.h"

bool model_require_known(Model *model, const CoreState *core, const Issue *issue, uint32_t fields) {
    uint32_t unknown = issue->unknown & fields;
    if (unknown) {
        model->result->needs_data |= !model->failed;
        model_fail(model, core, issue->index, "'%s' of %s " DATA_ADVICE,
                   issue->info->fields[__builtin_ctz(unknown)].name, issue->info->mnemonic);
    }
    return !unknown;
}

bool model_step(Model *model, CoreState *core, Issue *issue) {
    ScalarStatus status = scalar_step(&core->unit, issue);
    if (status != SCALAR_ISSUED && status != SCALAR_HALTED) {
        model->result->needs_data |= !model->failed && status == SCALAR_STEERED_BY_UNKNOWN;
        Text text = {.arena = model->arena};
        scalar_describe(&core->unit, status, issue, &text);
        model_fail(model, core, issue->index, "%s", text_string(&text));
    }
    core->halted = status != SCALAR_ISSUED;
    return !core->halted;
}

void core_spend(Model *model, CoreState *core, int64_t cycles) {
    PipeState *scalar = &core->pipes[PIPE_S];
    const uint32_t instr = core->unit.next - (core->unit.next > 0);
    if (model->result->profile) {
        profile_add(model->result->profile, core->number,
                    (Span){scalar->free, scalar->free + cycles, core->iteration, instr,
                           .pipe = PIPE_S, .kind = SPAN_ISSUE});
    }
    chain_work(model, core, PIPE_S, instr, scalar->free + cycles);
    scalar->free += cycles;
    scalar->done = scalar->free;
    scalar->busy += cycles;
    scalar->work += cycles;
}

static void stall_for_access(Model *model, CoreState *core, const Issue *issue, int64_t cycles) {
    Job job = {
        .kind = JOB_WORK, .instr = issue->index, .cycles = cycles, .iteration = core->iteration};
    pipe_try(model, core, PIPE_S, &job);
}

/* The scalar cache is taken as direct-mapped. */
static CacheTag *cache_tag(Model *model, CoreState *core, int64_t address) {
    size_t lines = (size_t)model->costs->scalar_cache_bytes[core->unit.core] / CACHE_LINE_BYTES;
    if (!core->cache_tags) {
        core->cache_tags = NEW_ARRAY(model->arena, CacheTag, lines);
    }
    return &core->cache_tags[(uint64_t)address / CACHE_LINE_BYTES % lines];
}

/* Asks for the line unless the cache has it, and returns when it is there. */
static int64_t fetch_line(Model *model, CoreState *core, int64_t address) {
    CacheTag *tag = cache_tag(model, core, address);
    if (tag->line != address / CACHE_LINE_BYTES) {
        *tag = (CacheTag){address / CACHE_LINE_BYTES,
                          core->pipes[PIPE_S].free + model->costs->port.miss_latency};
    }
    return tag->arrives;
}

static void preload_line(Model *model, CoreState *core, int64_t address) {
    for (int i = 0; i < MOST_PRELOADS; i++) {
        if (core->preloads[i] <= core->pipes[PIPE_S].free) {
            core->preloads[i] = fetch_line(model, core, address);
            return;
        }
    }
}

/* Nothing writes an input, so its elements can be read with no run of the values. */
static bool read_input(const Model *model, const CoreState *core, const Issue *issue,
                       int64_t *value) {
    const Signature *signature = &model->program->signature;
    const Elem type = issue->instr->types[0];
    const Transfer element = {
        .address = issue->fields.load_gm.src, .length = elem_bytes(type), .bursts = 1, .planes = 1};
    const size_t index = (size_t)(element.address >> GM_REGION_SHIFT) - 1;
    if (issue->instr->opcode != ISA_LOAD_GM || index >= signature->params.count ||
        !memory_contains(&model->memory, &element)) {
        return false;
    }
    const Param *param = &signature->params.items[index];
    const uint8_t *data = core->unit.arguments[index].data;
    if (param->kind != PARAM_IN || elem_is_float(param->elem) || !data) {
        return false;
    }
    *value = element_value(type, data + (element.address - gm_region_address(index)));
    return true;
}

static void run_load(Model *model, CoreState *core, const Issue *issue) {
    const Fields *f = &issue->fields;
    int64_t cycles = model->costs->scalar_load;
    if (issue->instr->opcode == ISA_LOAD_GM &&
        model_require_known(model, core, issue, UINT32_MAX)) {
        cycles +=
            f->load_gm.uncached
                ? model->costs->port.miss_latency
                : int_max(fetch_line(model, core, f->load_gm.src) - core->pipes[PIPE_S].free, 0);
    }
    stall_for_access(model, core, issue, cycles - 1);
    const LoadLog *log = core->log;
    int64_t value = 0;
    bool known = !log && read_input(model, core, issue, &value);
    if (log && core->loads < log->values.count) {
        known = log->unknown.count == 0 || !log->unknown.items[core->loads];
        value = log->values.items[core->loads++];
    }
    scalar_set_result(&core->unit, issue, value, !known);
}

static void set_mask(Model *model, CoreState *core, const Issue *issue) {
    model_require_known(model, core, issue, UINT32_MAX);
    mask_apply(&core->mask, issue, model->program->version);
    if (issue->instr->opcode == ISA_SET_MASK_COUNTER && model->program->version > 1) {
        core_spend(model, core, 1); /* the mode and the count are set one after the other */
    }
}

static void run_on_scalar_pipe(Model *model, CoreState *core, const Issue *issue) {
    const Fields *f = &issue->fields;
    switch (issue->instr->opcode) {
    case ISA_ITERATION:
        core->iteration = int_max(f->number.value, -1);
        core->has_iterated |= core->iteration >= 0;
        return;
    case ISA_LOAD_GM:
    case ISA_LOAD_UB: run_load(model, core, issue); break;
    case ISA_STORE_GM:
        if (f->store_gm.uncached) {
            stall_for_access(model, core, issue, model->costs->port.write_latency);
        }
        break;
    case ISA_CLEAN_LINE:
        model_require_known(model, core, issue, UINT32_MAX);
        cache_tag(model, core, f->cache_line.address)->line = 0;
        stall_for_access(model, core, issue, model->costs->port.write_latency);
        break;
    case ISA_PRELOAD_LINE:
        model_require_known(model, core, issue, UINT32_MAX);
        preload_line(model, core, f->cache_line.address);
        break;
    case ISA_ATOMIC_GM: /* it gives the old value, so it waits as a load does (assumed) */
        stall_for_access(model, core, issue, model->costs->port.miss_latency);
        break;
    case ISA_SET_ATOMIC: core->atomic = f->atomic.mode != ATOMIC_OFF; break;
    case ISA_SET_MASK:
    case ISA_SET_MASK_LANES:
    case ISA_SET_MASK_MODE:
    case ISA_SET_MASK_COUNTER: set_mask(model, core, issue); break;
    default: break; /* any other takes just its one cycle */
    }
    core_spend(model, core, 1);
}

static Job *hold_job(Model *model, CoreState *core, const Issue *issue, Pipe pipe) {
    static const Job blank; /* quicker to copy than to clear */
    Job *job = &core->held;
    if (pipe != PIPE_S && pipe != PIPE_ALL) {
        PipeState *state = &core->pipes[pipe];
        if (!state->queue) {
            state->queue = NEW_ARRAY(model->arena, Job, QUEUE_SLOTS);
        }
        job = queued_job(state, state->tail);
        prefetch_job(state, state->tail + 2);
        chain_prefetch(queued_job(state, state->tail + 1)->chain);
    }
    Chain *kept = job->chain;
    *job = blank;
    job->chain = kept;
    job->instr = issue->index;
    job->iteration = core->iteration;
    core->holds_job = true;
    core->held_pipe = pipe;
    return job;
}

static bool decode_flag(Model *model, CoreState *core, const Issue *issue) {
    Pipe source = (Pipe)issue->fields.flag.source;
    Pipe destination = (Pipe)issue->fields.flag.destination;
    bool sets = issue->instr->opcode == ISA_SET_FLAG;
    Job *job = hold_job(model, core, issue, sets ? source : destination);
    job->kind = sets ? JOB_SET_FLAG : JOB_WAIT_FLAG;
    job->peer = (uint8_t)(sets ? destination : source);
    job->id = (uint8_t)issue->fields.flag.id;
    model->result->flags += sets;
    return isa_allows_flag_in(model->program->version, model->arch, core->unit.core, source,
                              destination);
}

static bool decode_barrier(Model *model, CoreState *core, const Issue *issue) {
    Pipe pipe = (Pipe)issue->fields.barrier.pipe;
    hold_job(model, core, issue, pipe)->kind = JOB_BARRIER;
    *(pipe == PIPE_ALL ? &model->result->all_pipe_barriers : &model->result->barriers) += 1;
    return pipe == PIPE_ALL ||
           (pipe != PIPE_S && arch_has_pipe(model->arch, core->unit.core, pipe));
}

static bool decode_cross(Model *model, CoreState *core, const Issue *issue) {
    const Fields *f = &issue->fields;
    bool sets = issue->instr->opcode == ISA_SET_CROSS;
    bool by_pipe = sets || arch_has(model->arch, FEATURE_CROSS_WAIT_BY_PIPE);
    Job *job = hold_job(model, core, issue, by_pipe ? (Pipe)f->cross.pipe : PIPE_S);
    job->kind = sets ? JOB_SET_CROSS : JOB_WAIT_CROSS;
    job->peer = (uint8_t)f->cross.mode;
    job->id = (uint8_t)f->cross.id;
    model->result->cross_flags += sets;
    return arch_has_pipe(model->arch, core->unit.core, core->held_pipe) &&
           cross_is_legal(model, core, f->cross.mode, f->cross.id);
}

static bool takes_a_job(const Issue *issue) {
    return issue->info->unit == UNIT_SYNC || issue->info->pipe != PIPE_S;
}

/* Carries the instruction out, or leaves it as the core's held job. */
static void decode(Model *model, CoreState *core, const Issue *issue) {
    FormatId format = issue->info->format;
    bool syncs = issue->info->unit == UNIT_SYNC;
    if (!takes_a_job(issue)) {
        run_on_scalar_pipe(model, core, issue);
        return;
    }
    core_spend(model, core, syncs ? model->costs->flag_dispatch : model->costs->dispatch);
    if (!syncs) {
        job_from_issue(model, core, issue, hold_job(model, core, issue, issue->info->pipe));
        return;
    }
    bool legal = format == FORMAT_ID_flag      ? decode_flag(model, core, issue)
                 : format == FORMAT_ID_barrier ? decode_barrier(model, core, issue)
                                               : decode_cross(model, core, issue);
    if (model_require_known(model, core, issue, UINT32_MAX) && !legal) {
        model_fail(model, core, issue->index, "this core has no %s with these operands",
                   issue->info->mnemonic);
    }
}

static void stall_until(Model *model, CoreState *core, int64_t time, Pipe cause) {
    PipeState *scalar = &core->pipes[PIPE_S];
    if (model->result->profile && core->held_pipe == PIPE_ALL) {
        profile_add(model->result->profile, core->number,
                    (Span){scalar->free, time, core->iteration, core->held.instr, .pipe = PIPE_S,
                           .kind = SPAN_DRAIN, .from_core = (uint8_t)core->number,
                           .from_pipe = (uint8_t)cause, .from_instr = core->held.instr,
                           .flag_latency = (uint16_t)model->costs->flag_latency});
    }
    scalar->done = scalar->free = int_max(scalar->free, time);
}

static bool drain_all_pipes(Model *model, CoreState *core) {
    Pipe last = PIPE_S;
    for (Pipe pipe = PIPE_V; pipe < PIPE_COUNT; pipe++) {
        if (core->pipes[pipe].head < core->pipes[pipe].tail) {
            return false;
        }
        last = core->pipes[pipe].done > core->pipes[last].done ? pipe : last;
    }
    const int64_t drained = core->pipes[last].done;
    chain_hand_on(model, core, last, drained, &core->drain_chain);
    chain_follow(model, core, PIPE_S, core->drain_chain, drained + model->costs->flag_latency);
    stall_until(model, core, drained + model->costs->flag_latency, last);
    return true;
}

static bool release_job(Model *model, CoreState *core) {
    if (core->held_pipe == PIPE_ALL) {
        return drain_all_pipes(model, core);
    }
    if (core->held_pipe == PIPE_S) {
        return pipe_try(model, core, PIPE_S, &core->held);
    }
    PipeState *pipe = &core->pipes[core->held_pipe];
    uint64_t depth = (uint64_t)model->costs->queue_depth;
    if (pipe->tail - pipe->head == depth) {
        return false;
    }
    /* The queue has room from the time that the job a whole queue ahead left it. */
    const Job *ahead = queued_job(pipe, pipe->tail + QUEUE_SLOTS - depth);
    if (ahead->time > core->pipes[PIPE_S].free) {
        chain_follow(model, core, PIPE_S, ahead->chain, 0);
    }
    stall_until(model, core, ahead->time, core->held_pipe);
    Job *job = queued_job(pipe, pipe->tail++);
    job->time = core->pipes[PIPE_S].free;
    if (job->time > pipe->free) {
        chain_hand_on(model, core, PIPE_S, job->time, &job->chain);
    }
    return true;
}

bool core_issue(Model *model, CoreState *core) {
    bool moved = false;
    while (!model->failed) {
        if (core->holds_job && !release_job(model, core)) {
            break;
        }
        moved |= core->holds_job;
        core->holds_job = false;
        if (core->halted) {
            break;
        }
        Issue issue;
        bool issued = model_step(model, core, &issue);
        if (issue.scalar_count > 0 || !issued || !takes_a_job(&issue)) {
            core_spend(model, core, issue.scalar_count);
        }
        if (issued) {
            decode(model, core, &issue);
        }
    }
    return moved;
}
