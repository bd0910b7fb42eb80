/* Flags, barriers, cross-core counters and unit flags, as edges between vector clocks. */
#include "runtime/sim/check/access.h"

enum { UNIT_BYTES = 512, ALL_CORE_SYNC_COST = 1000, CORES_NAMED = 4, MODE_FLAG = 255 };

typedef struct Signal {
    Clock clock;
    uint32_t set_instr, stores_seen;
    /* Of the wait that consumed it. */
    uint32_t wait_instr, wait_tick;
    int set_agent, wait_agent;
} Signal;

/* For a flag, the two ends are agents; for a counter, the positions of cores. */
typedef struct ChannelKey {
    uint8_t mode, from, to, id;
} ChannelKey;

/* What one sender has set for one receiver. A flag is a counter that holds one. */
struct Channel {
    ChannelKey key;
    Channel *next_in_bucket;
    uint64_t sets, arrived, waits; /* an all-core set arrives when every core has made one */
    uint64_t depth;
    Signal signals[];
};

typedef struct L0cUnit {
    Clock clock; /* of the last flip */
    uint32_t instr;
    bool full;
} L0cUnit;

struct UnitFlags {
    int64_t count;
    L0cUnit units[];
};

static size_t channel_bucket(ChannelKey key) {
    uint32_t bits = 0;
    memcpy(&bits, &key, sizeof key);
    return (bits * 0x9e3779b1U >> 24) % CHANNEL_BUCKETS;
}

static Channel *find_channel(const SimBlock *block, ChannelKey key) {
    Channel *channel = block->channel_buckets[channel_bucket(key)];
    while (channel && memcmp(&channel->key, &key, sizeof key) != 0) {
        channel = channel->next_in_bucket;
    }
    return channel;
}

static Channel *open_channel(SimCore *core, ChannelKey key) {
    Channel *channel = find_channel(core->block, key);
    if (!channel) {
        size_t depth = key.mode == MODE_FLAG ? 1 : (size_t)core_arch(core)->cross_counter_limit;
        channel = arena_alloc(core_arena(core), 1, sizeof(Channel) + depth * sizeof(Signal));
        channel->key = key;
        channel->depth = depth;
        Channel **bucket = &core->block->channel_buckets[channel_bucket(key)];
        channel->next_in_bucket = *bucket;
        *bucket = channel;
        VEC_PUSH(core_arena(core), &core->block->channels, channel);
    }
    return channel;
}

/* The channels that a set feeds, or that a wait needs; there are one or two. */
static int channel_keys(int position, const Issue *issue, ChannelKey keys[2]) {
    const Fields *f = &issue->fields;
    Opcode opcode = issue->instr->opcode;
    if (opcode == ISA_SET_FLAG || opcode == ISA_WAIT_FLAG) {
        keys[0] = (ChannelKey){MODE_FLAG, agent_of(position, f->flag.source),
                               agent_of(position, f->flag.destination), f->flag.id};
        return 1;
    }
    int partners[2] = {1, 2};
    int count = 1;
    int id = (int)f->cross.id;
    if (f->cross.mode == CROSS_ALL) {
        partners[0] = position;
    } else if (f->cross.mode != CROSS_PAIR && position != 0) {
        partners[0] = 0;
    } else if (f->cross.mode == CROSS_SINGLE) {
        partners[0] = 1 + id / 16;
        id %= 16;
    } else {
        count = 2;
    }
    for (int i = 0; i < count; i++) {
        keys[i] = opcode == ISA_SET_CROSS ? (ChannelKey){f->cross.mode, position, partners[i], id}
                                          : (ChannelKey){f->cross.mode, partners[i], position, id};
    }
    return count;
}

static const char *describe_channel(Arena *arena, const SimBlock *block, ChannelKey key) {
    if (key.mode == MODE_FLAG) {
        return arena_printf(arena, "flag %d from %s to %s", key.id, pipe_name(agent_pipe(key.from)),
                            pipe_name(agent_pipe(key.to)));
    }
    if (key.mode == CROSS_ALL) {
        return arena_printf(arena, "all-core flag %d", key.id);
    }
    return arena_printf(arena, "cross-core flag %d (mode %d) from %s to %s", key.id, key.mode,
                        describe_core(arena, block, key.from), describe_core(arena, block, key.to));
}

static Pipe cross_pipe(SimCore *core) {
    const Arch *arch = core_arch(core);
    const Fields *f = &core->issue->fields;
    bool single = f->cross.mode == CROSS_SINGLE;
    bool sets = core->issue->instr->opcode == ISA_SET_CROSS;
    Pipe pipe = (Pipe)f->cross.pipe;
    /* The feed has checked it. On any target, it stands for the Matmul class's messages too. */
    if (core_feed(core) && single) {
        return sets || arch_has(arch, FEATURE_CROSS_WAIT_BY_PIPE) ? pipe : PIPE_S;
    }
    if (f->cross.mode == 3 || (single && !arch_has(arch, FEATURE_CROSS_SINGLE_AIV))) {
        fault(core, "illegal instruction", "has mode %d, which %s lacks", (int)f->cross.mode,
              arch->name);
    }
    if (f->cross.mode != CROSS_ALL && !core->block->machine->grouped) {
        fault(core, "illegal instruction", "has mode %d, but the kernel has no code for the AIC",
              (int)f->cross.mode);
    }
    if (f->cross.mode == CROSS_PAIR && core->position == 0) {
        fault(core, "illegal instruction", "has mode 1, which joins the two AIVs only");
    }
    int ids = arch->cross_ids * (single && core->position == 0 ? AIVS_PER_GROUP : 1);
    if (f->cross.id >= ids) {
        fault(core, "field out of range", "has id %d, outside 0..%d", (int)f->cross.id, ids - 1);
    }
    const Program *program = core->block->machine->program;
    if (program->version > 1 && single && f->cross.id % arch->cross_ids >= arch->single_cross_ids) {
        fault(core, "field out of range", "has id %d, but mode 4 has %d ids for each AIV",
              (int)f->cross.id, arch->single_cross_ids);
    }
    if (program->version > 1 && !core->block->machine->grouped && !program->synchronised) {
        fault(core, "illegal instruction",
              "would hang: a kernel with no code for the AIC has cross-core flags only if it is "
              "launched `.synchronised`");
    }
    /* Where a wait ignores its pipe, S is as good as any. */
    const bool pipe_matters = sets || (program->version > 1 && !program->feed &&
                                       arch_has(arch, FEATURE_CROSS_WAIT_BY_PIPE));
    if (!arch_has_pipe(arch, core_kind(core->position), pipe) ||
        (pipe_matters && pipe == PIPE_S && !single)) {
        fault(core, "illegal instruction", "cannot name pipe %s", pipe_name(pipe));
    }
    return sets || arch_has(arch, FEATURE_CROSS_WAIT_BY_PIPE) ? pipe : PIPE_S;
}

Pipe sync_pipe(SimCore *core) {
    const Fields *f = &core->issue->fields;
    Opcode opcode = core->issue->instr->opcode;
    Core kind = core_kind(core->position);
    if (opcode == ISA_SET_CROSS || opcode == ISA_WAIT_CROSS) {
        return cross_pipe(core);
    }
    if (opcode == ISA_PIPE_BARRIER) {
        Pipe pipe = (Pipe)f->barrier.pipe;
        if (pipe != PIPE_ALL && (pipe == PIPE_S || !arch_has_pipe(core_arch(core), kind, pipe))) {
            fault(core, "illegal instruction", "cannot name pipe %s", pipe_name(pipe));
        }
        return pipe == PIPE_ALL ? PIPE_S : pipe;
    }
    if (!isa_allows_flag_in(core_version(core), core_arch(core), kind, f->flag.source,
                            f->flag.destination)) {
        fault(core, "illegal instruction", "names a flag from %s to %s, which this core lacks",
              pipe_name(f->flag.source), pipe_name(f->flag.destination));
    }
    return (Pipe)(opcode == ISA_SET_FLAG ? f->flag.source : f->flag.destination);
}

/* The first of a wait's channels that is empty. */
static bool find_empty_channel(const SimCore *core, const Issue *wait, ChannelKey *empty) {
    ChannelKey keys[2];
    int count = channel_keys(core->position, wait, keys);
    for (int i = 0; i < count; i++) {
        const Channel *channel = find_channel(core->block, keys[i]);
        if (!channel || channel->arrived == channel->waits) {
            *empty = keys[i];
            return true;
        }
    }
    return false;
}

static int64_t unit_flag_mode(const Issue *issue) {
    if (issue->instr->opcode == ISA_MMAD) {
        const Fields *f = &issue->fields;
        return f->mmad.m && f->mmad.k && f->mmad.n ? f->mmad.unit_flag : UNIT_FLAG_OFF;
    }
    bool acts = issue->info->format == FORMAT_ID_fixpipe && issue->fields.fixpipe.m &&
                issue->fields.fixpipe.n;
    return acts ? issue->fields.fixpipe.unit_flag : UNIT_FLAG_OFF;
}

/* The address of the first unit that an mmad finds full, or a FixPipe transfer empty; else -1. */
static int64_t find_unready_unit(const SimBlock *block, const Issue *issue) {
    if (unit_flag_mode(issue) < UNIT_FLAG_KEEP) {
        return -1;
    }
    Footprint area = accumulator_footprint(issue);
    if (area.bounds.end > block->machine->arch->memories[MEMORY_L0C].bytes) {
        return -1; /* running it reports the address */
    }
    bool wanted = issue->instr->opcode != ISA_MMAD;
    FOR_EACH_RUN(at, &area) {
        for (int64_t unit = at / UNIT_BYTES; unit * UNIT_BYTES < at + area.length; unit++) {
            if ((block->unit_flags && block->unit_flags->units[unit].full) != wanted) {
                return unit * UNIT_BYTES;
            }
        }
    }
    return -1;
}

static bool flag_is_up(const SimCore *core) {
    ChannelKey keys[2];
    channel_keys(core->position, core->issue, keys);
    const Channel *channel = find_channel(core->block, keys[0]);
    return channel && channel->sets > channel->waits;
}

bool sync_is_ready(SimCore *core) {
    const Issue *issue = core->issue;
    ChannelKey empty;
    switch (issue->instr->opcode) {
    case ISA_SET_FLAG: return !core_feed(core) || !flag_is_up(core);
    case ISA_WAIT_FLAG:
    case ISA_WAIT_CROSS: return !find_empty_channel(core, issue, &empty);
    case ISA_PIPE_BARRIER:
        return core->pipe != PIPE_S || core->queued == queue_length(&core->queues[PIPE_S]);
    case ISA_MMAD:
    case ISA_FIX_GM:
    case ISA_FIX_L1:
    case ISA_FIX_UB: return find_unready_unit(core->block, issue) < 0;
    default: return true; /* any other instruction waits for nothing */
    }
}

/* What is over once the pipe has drained. */
static Clock drained(const SimCore *core) {
    Clock clock = *core->clock;
    clock.ticks[core->agent] = core->tick;
    return clock;
}

void pass_unit_flags(SimCore *core) {
    int64_t mode = unit_flag_mode(core->issue);
    if (mode == UNIT_FLAG_OFF) {
        return;
    }
    if (mode < UNIT_FLAG_KEEP) {
        fault(core, "field out of range", "has unit_flag 1; the modes are 0, 2 and 3");
    }
    Space *accumulators = memory_space(core, MEMORY_L0C);
    Footprint area = accumulator_footprint(core->issue);
    if (area.bounds.end > accumulators->size) {
        fault_outside(core, accumulators, area.bounds,
                      core->pipe == PIPE_M ? TOUCH_WRITE : TOUCH_READ);
    }
    SimBlock *block = core->block;
    if (!block->unit_flags) {
        int64_t count = accumulators->size / UNIT_BYTES;
        block->unit_flags =
            arena_alloc(core_arena(core), 1, sizeof(UnitFlags) + (size_t)count * sizeof(L0cUnit));
        block->unit_flags->count = count;
    }
    FOR_EACH_RUN(at, &area) {
        for (int64_t i = at / UNIT_BYTES; i * UNIT_BYTES < at + area.length; i++) {
            L0cUnit *unit = &block->unit_flags->units[i];
            clock_join(core->clock, &unit->clock);
            if (mode == UNIT_FLAG_FLIP) {
                *unit = (L0cUnit){drained(core), core->issue->index, core->pipe == PIPE_M};
            }
        }
    }
}

static _Noreturn void fault_overflow(SimCore *core, const Channel *channel, const Signal *oldest) {
    Diagnostics *diags = fault_begin(core->block, FAULT_OTHER);
    Arena *arena = diags->arena;
    Site site = core_site(core);
    Site set = {core->block, oldest->set_agent, oldest->set_instr};
    Site wait = {core->block, oldest->wait_agent, oldest->wait_instr};
    const char *name = describe_channel(arena, core->block, channel->key);
    if (channel->key.mode == MODE_FLAG) {
        diag_error(diags, site_loc(site), "double set: %s sets %s, which may still be up",
                   describe_site(arena, site), name);
    } else {
        diag_error(diags, site_loc(site),
                   "cross-core counter overflow: %s sets %s, whose counter may stand at %" PRIu64,
                   describe_site(arena, site), name, channel->depth);
    }
    diag_note(diags, site_loc(set), "the set that may be outstanding is %s",
              describe_site(arena, set));
    if (channel->waits + channel->depth > channel->sets) {
        diag_note(diags, site_loc(wait),
                  "%s consumes it, but nothing orders that before the new set",
                  describe_site(arena, wait));
    }
    fault_stop(core->block);
}

static bool shares_counter(ChannelKey key) {
    return key.mode != MODE_FLAG && key.mode != CROSS_SINGLE;
}

/* A receiver has one counter for an id, whatever the mode, so a wait could take another mode's
 * signal. The id may change modes only once the earlier signals are known to be consumed. */
static void check_counter_is_free(SimCore *core, ChannelKey key, const Clock *clock) {
    const SimBlock *block = core->block;
    for (size_t i = 0; i < block->channels.count; i++) {
        const Channel *other = block->channels.items[i];
        if (!shares_counter(other->key) || other->key.mode == key.mode || other->key.id != key.id ||
            other->key.to != key.to) {
            continue;
        }
        const Signal *last = &other->signals[(other->sets - 1) % other->depth];
        if (other->sets > other->waits || last->wait_tick > clock->ticks[last->wait_agent]) {
            Arena *arena = core_arena(core);
            fault(core, "shared cross-core counter",
                  "sets %s while %s may be outstanding; modes 0 to 2 share one counter for each id",
                  describe_channel(arena, block, key), describe_channel(arena, block, other->key));
        }
    }
}

static void set_signal(SimCore *core, ChannelKey key) {
    Channel *channel = open_channel(core, key);
    Signal *signal = &channel->signals[channel->sets % channel->depth];
    Clock clock = drained(core);
    if (shares_counter(key) && core_version(core) > 1) {
        check_counter_is_free(core, key, &clock);
    }
    const bool has_waited = core_feed(core) && key.mode == MODE_FLAG;
    if (!has_waited && channel->sets >= channel->depth &&
        (channel->sets - channel->waits == channel->depth ||
         signal->wait_tick > clock.ticks[signal->wait_agent])) {
        fault_overflow(core, channel, signal);
    }
    *signal = (Signal){.clock = clock, .set_instr = core->issue->index, .set_agent = core->agent};
    if (key.mode == MODE_FLAG) {
        signal->stores_seen = core->pipe == PIPE_S ? core->tick : stores_seen(core, &clock);
    }
    channel->sets++;
    if (key.mode == CROSS_ALL) {
        spend_budget(core, ALL_CORE_SYNC_COST);
    } else {
        channel->arrived++;
    }
}

static void consume_signal(SimCore *core, ChannelKey key) {
    Channel *channel = find_channel(core->block, key);
    Signal *signal = &channel->signals[channel->waits++ % channel->depth];
    clock_join(core->clock, &signal->clock);
    uint32_t *seen = &core->stores_seen[core->pipe];
    if (core->pipe == PIPE_S && signal->stores_seen > *seen) {
        core->seen_since = core->tick;
    }
    *seen = (uint32_t)int_max(*seen, signal->stores_seen);
    signal->wait_instr = core->issue->index;
    signal->wait_tick = core->tick;
    signal->wait_agent = core->agent;
}

static void drain_all_pipes(SimCore *core) {
    SimBlock *block = core->block;
    for (int agent = core->agent + 1;
         agent < AGENT_COUNT && agent_position(agent) == core->position; agent++) {
        clock_join(core->clock, &block->clocks[agent]);
        core->clock->ticks[agent] = block->ticks[agent];
        core->stores_seen[agent_pipe(agent)] = core->tick;
    }
}

void run_sync(SimCore *core) {
    Opcode opcode = core->issue->instr->opcode;
    if (opcode == ISA_PIPE_BARRIER) {
        core->clock->ticks[core->agent] = core->tick;
        if (core->pipe == PIPE_S) {
            drain_all_pipes(core);
        }
        return;
    }
    ChannelKey keys[2];
    int count = channel_keys(core->position, core->issue, keys);
    for (int i = 0; i < count; i++) {
        if (opcode == ISA_SET_FLAG || opcode == ISA_SET_CROSS) {
            set_signal(core, keys[i]);
        } else {
            consume_signal(core, keys[i]);
        }
    }
}

void check_signals_consumed(SimBlock *block) {
    for (size_t i = 0; i < block->channels.count; i++) {
        const Channel *channel = block->channels.items[i];
        if (channel->sets > channel->waits) {
            const Signal *signal = &channel->signals[(channel->sets - 1) % channel->depth];
            Site site = {block, signal->set_agent, signal->set_instr};
            Diagnostics *diags = fault_begin(block, FAULT_OTHER);
            diag_error(diags, site_loc(site),
                       "flag left set: %s sets %s, and nothing waits for it before the kernel ends",
                       describe_site(diags->arena, site),
                       describe_channel(diags->arena, block, channel->key));
            fault_stop(block);
        }
    }
    for (int64_t i = 0; block->unit_flags && i < block->unit_flags->count; i++) {
        if (block->unit_flags->units[i].full) {
            Site site = {block, agent_of(0, PIPE_M), block->unit_flags->units[i].instr};
            Diagnostics *diags = fault_begin(block, FAULT_OTHER);
            diag_error(diags, site_loc(site),
                       "flag left set: %s fills the unit flag of L0C bytes %" PRId64 "..%" PRId64
                       ", and nothing empties it before the kernel ends",
                       describe_site(diags->arena, site), i * UNIT_BYTES, (i + 1) * UNIT_BYTES - 1);
            fault_stop(block);
        }
    }
}

/* A core's oldest all-core set that has not arrived yet. */
static Channel *pending_channel(const SimBlock *block, int position, int id) {
    Channel *channel = find_channel(block, (ChannelKey){CROSS_ALL, position, position, id});
    return channel && channel->sets > channel->arrived ? channel : NULL;
}

static bool takes_part(const SimBlock *block, int position, Core kind) {
    return block->cores[position] && core_kind(position) == kind;
}

/* Counts the cores that have not set the flag, and names the first few. */
static int count_missing(const Machine *machine, Core kind, int id, Text *names) {
    int missing = 0;
    for (int b = 0; b < machine->block_count; b++) {
        const SimBlock *block = &machine->blocks[b];
        for (int position = 0; position < GROUP_CORES; position++) {
            if (!takes_part(block, position, kind) || pending_channel(block, position, id)) {
                continue;
            }
            if (!names) {
                return 1;
            }
            if (missing++ < CORES_NAMED) {
                text_printf(names, "%s%s", missing > 1 ? ", " : "",
                            describe_core(names->arena, block, position));
            }
        }
    }
    return missing;
}

/* A sync starts from what the one before knew to be over. */
static Clock *add_sync(Machine *machine, int which) {
    Clock *over = NEW_ARRAY(machine->arena, Clock, (size_t)machine->block_count);
    if (machine->syncs[which].count > 0) {
        memcpy(over, VEC_LAST(&machine->syncs[which]),
               (size_t)machine->block_count * sizeof(Clock));
    }
    VEC_PUSH(machine->arena, &machine->syncs[which], over);
    return over;
}

static Clock *scalar_clock(const ScalarUnit *unit, SimBlock **block) {
    const SimCore *core = (const SimCore *)((const char *)unit - offsetof(SimCore, scalar));
    *block = core->block;
    return &core->block->clocks[agent_of(core->position, PIPE_S)];
}

uint32_t feed_publish(const ScalarUnit *unit) {
    SimBlock *block = NULL;
    const Clock *clock = scalar_clock(unit, &block);
    clock_join(&add_sync(block->machine, 0)[block->index], clock);
    return (uint32_t)block->machine->syncs[0].count;
}

void feed_follow(const ScalarUnit *unit, uint32_t published) {
    SimBlock *block = NULL;
    Clock *clock = scalar_clock(unit, &block);
    Clock over = block->machine->syncs[0].items[published - 1][block->index];
    over.ticks[AGENT_COUNT] = published;
    clock_join(clock, &over);
}

static void complete_sync(Machine *machine, Core kind, int id) {
    int which = kind == CORE_AIC;
    Clock *over = add_sync(machine, which);
    Clock passed = {{0}};
    passed.ticks[AGENT_COUNT + which] = (uint32_t)machine->syncs[which].count;
    for (int handing_out = 0; handing_out < 2; handing_out++) {
        for (int i = 0; i < machine->block_count * GROUP_CORES; i++) {
            const SimBlock *block = &machine->blocks[i / GROUP_CORES];
            if (!takes_part(block, i % GROUP_CORES, kind)) {
                continue;
            }
            Channel *channel = pending_channel(block, i % GROUP_CORES, id);
            Clock *clock = &channel->signals[channel->arrived % channel->depth].clock;
            if (handing_out) {
                *clock = over[block->index];
                clock_join(clock, &passed);
                channel->arrived++;
            } else {
                uint32_t *other = &passed.ticks[AGENT_COUNT + !which];
                *other = (uint32_t)int_max(*other, clock->ticks[AGENT_COUNT + !which]);
                clock_join(&over[block->index], clock);
            }
        }
    }
}

bool complete_all_core_syncs(Machine *machine) {
    bool completed = false;
    for (Core kind = CORE_AIV; kind <= (machine->grouped ? CORE_AIC : CORE_AIV); kind++) {
        for (int id = 0; id < machine->arch->cross_ids; id++) {
            while (count_missing(machine, kind, id, NULL) == 0) {
                complete_sync(machine, kind, id);
                completed = true;
            }
        }
    }
    return completed;
}

static const char *describe_wait(Arena *arena, const SimCore *core, const Issue *issue) {
    const SimBlock *block = core->block;
    Opcode opcode = issue->instr->opcode;
    ChannelKey key = {0};
    if (opcode == ISA_PIPE_BARRIER) {
        return "every pipe to drain";
    }
    if (opcode == ISA_SET_FLAG) {
        return "the flag to be lowered";
    }
    if (opcode != ISA_WAIT_FLAG && opcode != ISA_WAIT_CROSS) {
        return arena_printf(arena, "the unit flag at L0C byte %" PRId64 " to be %s",
                            find_unready_unit(block, issue), opcode == ISA_MMAD ? "empty" : "full");
    }
    find_empty_channel(core, issue, &key);
    Text text = {.arena = arena};
    text_put(&text, describe_channel(arena, block, key));
    if (key.mode == CROSS_ALL) {
        text_put(&text, ", not set by ");
        int missing = count_missing(block->machine, core_kind(core->position), key.id, &text);
        if (missing > CORES_NAMED) {
            text_printf(&text, " and %d more", missing - CORES_NAMED);
        }
    } else if (key.mode != MODE_FLAG && block->cores[key.from]->ended) {
        text_printf(&text, ", but %s has ended", describe_core(arena, block, key.from));
    }
    return text_string(&text);
}

/* The pipes of a block that stand at a wait. S comes last, since it often only waits for them. */
static void list_waits(const SimBlock *block, Diagnostics *diags) {
    for (int i = 0; i < GROUP_CORES * PIPE_COUNT; i++) {
        const SimCore *core = block->cores[i / PIPE_COUNT];
        Pipe pipe = (Pipe)((i + 1) % PIPE_COUNT);
        if (!core || queue_length(&core->queues[pipe]) == 0) {
            continue;
        }
        const Issue *issue = &core->queues[pipe].works.items[core->queues[pipe].head].issue;
        Site site = {block, agent_of(core->position, pipe), issue->index};
        bool first = diags->error_count == 0;
        diag_report(diags, first ? SEVERITY_ERROR : SEVERITY_NOTE, site_loc(site),
                    "%s%s waits for %s", first ? "deadlock: " : "",
                    describe_site(diags->arena, site), describe_wait(diags->arena, core, issue));
    }
}

void report_deadlock(Machine *machine, Diagnostics *diags) {
    int stuck = 0;
    for (int b = 0; b < machine->block_count; b++) {
        if (!machine->blocks[b].finished && stuck++ == 0) {
            list_waits(&machine->blocks[b], diags);
        }
    }
    if (stuck > 1) {
        diag_note(diags, NO_LOC, "%d of the %d blocks are stuck", stuck, machine->block_count);
    }
}
