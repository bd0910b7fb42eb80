/* What each instruction costs its pipe, and what it adds to the run's counters. */
#include "runtime/sim/timing/model.h"
#include "runtime/sim/timing/profile.h"
#include "support/numeric.h"

enum { MEMO_COUNT = 2048, L0C_TILE_BYTES = 1024, ACCUMULATOR_BYTES = 4 };
/* How much of a long instruction counts as one against the budget. */
enum { LINES_PER_STEP = 64, VECTOR_CYCLES_PER_STEP = 1024 };

static void note_use(Model *model, Memory memory, int64_t address, int64_t bytes) {
    int64_t capacity = model->arch->memories[memory].bytes;
    if (bytes > 0 && address < capacity && model->program->buffers.count == 0) {
        int64_t *used = &model->result->memory_used[memory];
        *used = int_max(*used, address + int_min(bytes, capacity - address));
    }
}

static void count_bytes(Model *model, const Issue *issue, int64_t bytes) {
    int64_t *total = &model->result->path_bytes[issue->info->from][issue->info->to];
    *total += issue->info->from == MEMORY_NONE ? 0 : bytes;
}

/* Work that the model does on a core's behalf counts against its budget too. */
static void charge(Model *model, CoreState *core, const Issue *issue, int64_t steps) {
    if (!scalar_spend(&core->unit, steps)) {
        Text text = {.arena = model->arena};
        scalar_describe(&core->unit, SCALAR_OUT_OF_BUDGET, issue, &text);
        model_fail(model, core, issue->index, "%s", text_string(&text));
    }
}

static void set_transfer(Model *model, CoreState *core, const Issue *issue, Job *job,
                         Transfer transfer) {
    const int64_t bursts = transfer_bursts(&transfer);
    const int64_t bytes = transfer.length * bursts;
    job->cycles = int_max(job->cycles, 1);
    if (bytes == 0) {
        return;
    }
    if (!memory_contains(&model->memory, &transfer)) {
        model_fail(model, core, issue->index, "%s reaches outside its tensor in GM",
                   issue->info->mnemonic);
    }
    int64_t lines = bytes / L2_LINE_BYTES + bursts;
    charge(model, core, issue, lines / LINES_PER_STEP);
    count_bytes(model, issue, bytes);
    if (transfer.pitch == transfer.length && bytes <= INT32_MAX) {
        transfer.length *= transfer.bursts;
        transfer.bursts = 1;
    }
    transfer.writes = issue->info->to == MEMORY_GM;
    transfer.atomic = transfer.writes && core->atomic;
    job->kind = JOB_TRANSFER;
    job->transfer = transfer;
}

static Transfer strided(int64_t address, int64_t length, int64_t bursts, int64_t pitch,
                        int64_t stream) {
    return (Transfer){address, pitch, 0, (int32_t)length, (int32_t)bursts, 1, .bypasses = stream};
}

static void set_local_copy(Model *model, const Issue *issue, Job *job, int64_t bytes,
                           int64_t least_cycles) {
    const PathInfo *path = arch_path(model->arch, issue->info->from, issue->info->to);
    int rate = path ? path->bytes_per_cycle : VECTOR_BYTES;
    job->cycles = model->costs->local_copy.issue + int_max(ceil_div(bytes, rate), least_cycles);
    job->latency = model->costs->local_copy.latency;
    count_bytes(model, issue, bytes);
}

static void plan_copy(Model *model, CoreState *core, const Issue *issue, Job *job) {
    const Fields *f = &issue->fields;
    const int64_t unit = copy_unit_bytes(model->program->version, model->arch, issue->info->to);
    int64_t length = f->copy.blocks * unit;
    int64_t src_pitch = length + f->copy.src_gap * BLOCK_BYTES;
    int64_t dst_pitch = length + f->copy.dst_gap * unit;
    note_use(model, issue->info->to, f->copy.dst, (f->copy.bursts - 1) * dst_pitch + length);
    if (issue->info->from == MEMORY_GM) {
        set_transfer(model, core, issue, job,
                     strided(f->copy.src, length, f->copy.bursts, src_pitch, f->copy.stream));
    } else if (issue->info->to == MEMORY_GM) {
        set_transfer(model, core, issue, job,
                     strided(f->copy.dst, length, f->copy.bursts, dst_pitch, f->copy.stream));
    } else {
        set_local_copy(model, issue, job, length * f->copy.bursts, f->copy.bursts);
    }
}

static void plan_bursts(Model *model, CoreState *core, const Issue *issue, Job *job,
                        Transfer transfer) {
    const FieldRange range = isa_gm_gap_range(model->arch, issue->instr->opcode, transfer.length);
    const int64_t gap = transfer.pitch - transfer.length;
    if (gap < range.min || gap > range.max) {
        model_fail(model, core, issue->index, "field out of range: %s has a GM gap that %s lacks",
                   issue->info->mnemonic, model->arch->name);
        return;
    }
    set_transfer(model, core, issue, job, transfer);
}

static void plan_copy_in(Model *model, CoreState *core, const Issue *issue, Job *job) {
    const Fields *f = &issue->fields;
    int64_t pad = (f->copy_in.left + f->copy_in.right) * elem_bytes(issue->instr->types[0]);
    int64_t row = round_up(f->copy_in.length + pad, BLOCK_BYTES);
    note_use(model, MEMORY_UB, f->copy_in.dst,
             (f->copy_in.bursts - 1) * (row + f->copy_in.dst_gap * BLOCK_BYTES) + row);
    plan_bursts(model, core, issue, job,
                strided(f->copy_in.src, f->copy_in.length, f->copy_in.bursts,
                        f->copy_in.length + f->copy_in.src_gap, f->copy_in.stream));
}

/* The vendor gives no rate. Each contiguous run in GM is taken to cost what a burst does. */
static void plan_copy_nd(Model *model, CoreState *core, const Issue *issue, Job *job) {
    const Fields *f = &issue->fields;
    const int64_t size = elem_bytes(issue->instr->types[0]);
    Transfer transfer = strided(f->copy_nd.src, size, 1, 0, f->copy_nd.stream);
    TransferAxis axes[ND_AXES];
    int count = 0;
    int64_t bytes = size;
    for (int axis = 0; axis < f->copy_nd.axes; axis++) {
        const TransferAxis next = {f->at[nd_size_field(axis)], f->at[nd_stride_field(axis)] * size};
        bytes *= next.count;
        if (bytes > model->arch->memories[MEMORY_UB].bytes) {
            model_fail(model, core, issue->index, "copy_nd moves more than UB holds");
            return;
        }
        if (count == 0 && next.pitch == transfer.length) {
            transfer.length = (int32_t)bytes;
        } else if (next.count > 1) {
            axes[count++] = next;
        }
    }
    if (count > 0) {
        transfer.bursts = (int32_t)axes[0].count;
        transfer.pitch = axes[0].pitch;
    }
    if (count > 1) {
        transfer.planes = (int32_t)axes[1].count;
        transfer.plane_pitch = axes[1].pitch;
    }
    if (count > 2) {
        transfer.outer_count = (uint8_t)(count - 2);
        transfer.outer = arena_copy(model->arena, axes + 2, transfer.outer_count * sizeof *axes);
    }
    note_use(model, MEMORY_UB, f->copy_nd.dst, bytes);
    set_transfer(model, core, issue, job, transfer);
}

static void plan_nd2nz(Model *model, CoreState *core, const Issue *issue, Job *job) {
    const Fields *f = &issue->fields;
    int64_t size = elem_bytes(issue->instr->types[0]);
    Transfer transfer = strided(f->nd2nz.src, f->nd2nz.columns * size, f->nd2nz.rows,
                                f->nd2nz.src_pitch * size, f->nd2nz.stream);
    transfer.planes = (int32_t)f->nd2nz.matrices;
    transfer.plane_pitch = f->nd2nz.src_matrix_pitch * size;
    int64_t last_block = (ceil_div(transfer.length, BLOCK_BYTES) - 1) * f->nd2nz.group_pitch +
                         (f->nd2nz.rows - 1) * f->nd2nz.row_pitch +
                         (f->nd2nz.matrices - 1) * f->nd2nz.dst_matrix_pitch;
    note_use(model, MEMORY_L1, f->nd2nz.dst, (last_block + 1) * BLOCK_BYTES);
    set_transfer(model, core, issue, job, transfer);
}

static void plan_load_l0(Model *model, const Issue *issue, Job *job) {
    const Fields *f = &issue->fields;
    bool pairs = f->load_l0.transpose && elem_bytes(issue->instr->types[0]) != 2;
    int64_t last = (f->load_l0.outer - 1) * f->load_l0.dst_outer +
                   (f->load_l0.count - 1) * f->load_l0.dst_stride + pairs * f->load_l0.dst_pair;
    note_use(model, issue->info->to, f->load_l0.dst, (last + 1) * FRACTAL_BYTES);
    set_local_copy(model, issue, job,
                   f->load_l0.count * f->load_l0.outer * (1 + pairs) * FRACTAL_BYTES, 0);
    job->cycles = (int64_t)((double)job->cycles * model->costs->l0_load_factor + 0.5);
}

static void plan_load3d(Model *model, const Issue *issue, Job *job) {
    const Fields *f = &issue->fields;
    int64_t bytes =
        round_up(f->load3d.m, FRACTAL_ROWS) * f->load3d.k * elem_bytes(issue->instr->types[0]);
    note_use(model, issue->info->to, f->load3d.dst, bytes);
    set_local_copy(model, issue, job, bytes,
                   f->load3d.stride_w > 1 ? ceil_div(bytes, model->costs->strided_window_rate) : 0);
}

static L0cArea l0c_area(int64_t address, int64_t m, int64_t n, int64_t pitch_rows) {
    return (L0cArea){(uint16_t)(address / L0C_TILE_BYTES % L0C_TILE_LIMIT),
                     (uint16_t)int_min(ceil_div(m, FRACTAL_ROWS), L0C_TILE_LIMIT),
                     (uint16_t)ceil_div(n, FRACTAL_ROWS),
                     (uint16_t)ceil_div(pitch_rows, FRACTAL_ROWS)};
}

static void plan_mmad(Model *model, const Issue *issue, Job *job) {
    const Fields *f = &issue->fields;
    Elem type = issue->instr->types[0];
    int64_t outputs = round_up(f->mmad.m, FRACTAL_ROWS) * round_up(f->mmad.n, FRACTAL_ROWS);
    int64_t cycles = ceil_div(outputs * round_up(f->mmad.k, BLOCK_BYTES / elem_bytes(type)),
                              model->costs->macs_per_cycle[type]);
    job->cycles = model->costs->mmad.issue + cycles;
    job->latency = model->costs->mmad.latency;
    job->unit_flag = (uint8_t)(cycles ? f->mmad.unit_flag : UNIT_FLAG_OFF);
    job->area = l0c_area(f->mmad.dst, f->mmad.m, f->mmad.n, f->mmad.m);
    note_use(model, MEMORY_L0C, f->mmad.dst, outputs * ACCUMULATOR_BYTES);
    model->result->cube_macs += f->mmad.m * f->mmad.n * f->mmad.k;
    model->least_cycles[CORE_AIC] += cycles;
}

static void plan_fixpipe(Model *model, CoreState *core, const Issue *issue, Job *job) {
    const Fields *f = &issue->fields;
    int64_t size = elem_bytes(issue->instr->types[0]);
    int64_t elements = f->fixpipe.m * f->fixpipe.n;
    int64_t reading = ceil_div(elements * ACCUMULATOR_BYTES, model->costs->l0c_read_rate);
    if (f->fixpipe.scaling == SCALING_COLUMNS) {
        reading += ceil_div(f->fixpipe.n * SCALE_WORD_BYTES, model->costs->scale_load_rate);
    }
    job->unit_flag = (uint8_t)f->fixpipe.unit_flag;
    job->area = l0c_area(f->fixpipe.src, f->fixpipe.m, f->fixpipe.n, f->fixpipe.src_rows);
    if (issue->info->to == MEMORY_GM) {
        job->cycles = reading;
        set_transfer(model, core, issue, job,
                     strided(f->fixpipe.dst, f->fixpipe.n * size, f->fixpipe.m,
                             f->fixpipe.dst_pitch * size, f->fixpipe.stream));
        return;
    }
    /* Two receivers take their halves at the same time. */
    bool split = issue->info->to == MEMORY_UB && f->fixpipe.receiver == RECEIVER_BOTH;
    int64_t each = elements * size / (1 + split);
    set_local_copy(model, issue, job, each, reading);
    count_bytes(model, issue, elements * size - each);
    note_use(model, issue->info->to, f->fixpipe.dst, each);
}

/* The entry for a key; if it does not hold that key, the caller fills it. */
static Memo *find_memo(Model *model, uint64_t key) {
    if (!model->memos) {
        model->memos = NEW_ARRAY(model->arena, Memo, MEMO_COUNT);
    }
    return &model->memos[key % MEMO_COUNT];
}

static void set_vector_time(Model *model, CoreState *core, const Issue *issue, Job *job,
                            VectorTime time) {
    charge(model, core, issue, time.cycles / VECTOR_CYCLES_PER_STEP);
    job->cycles = time.cycles;
    model->result->bank_conflict_cycles += time.conflicts;
    model->least_cycles[CORE_AIV] += time.least;
    if (model->result->profile) {
        model->result->profile->cores[core->number].instrs[job->instr].conflicts += time.conflicts;
    }
}

static void plan_repeats(Model *model, CoreState *core, const Issue *issue, Job *job) {
    const VectorMask *mask = &core->mask;
    uint64_t key = hash_mix(hash_mix(HASH_SEED, issue->index), mask->counter);
    key = hash_mix(hash_mix(key, (int64_t)mask->bits[0]), (int64_t)mask->bits[1]);
    for (uint32_t fields = issue->instr->registers; fields; fields &= fields - 1) {
        int i = __builtin_ctz(fields);
        key = hash_mix(key, issue->info->fields[i].kind == FIELD_SCALAR ? 0 : issue->fields.at[i]);
    }
    Memo *memo = find_memo(model, key);
    if (memo->key != key) {
        *memo = (Memo){key, repeats_time(model->arena, model->program, issue, mask)};
        note_use(model, MEMORY_UB, 0, repeats_end(model->arena, model->program, issue, mask));
    }
    set_vector_time(model, core, issue, job, memo->time);
    if (issue->instr->opcode == ISA_COPY_UB_UB) {
        count_bytes(model, issue,
                    issue->fields.copy.blocks * issue->fields.copy.bursts * BLOCK_BYTES);
    }
}

static void note_function_store(Model *model, const Issue *store, const int64_t *trips, int depth) {
    int64_t address = store->fields.vf_store.dst;
    const int64_t *steps = &store->fields.at[store->info->field_count - MAX_VF_LOOPS];
    for (int i = 0; i < depth; i++) {
        address = wrapping_add(address, wrapping_mul(int_max(steps[i], 0), trips[i] - 1));
    }
    note_use(model, MEMORY_UB, int_max(address, 0), VECTOR_BYTES);
}

/* Takes the instructions up to vf_end; false if they are not a well-formed function. */
static bool collect_function(Model *model, CoreState *core) {
    int64_t trips[MAX_VF_LOOPS];
    int depth = 0;
    model->function.count = 0;
    for (Issue issue; model_step(model, core, &issue);) {
        Opcode opcode = issue.instr->opcode;
        if (issue.scalar_count > 0 ||
            (issue.info->unit != UNIT_REGISTERS && opcode != ISA_VF_END) ||
            (opcode == ISA_VF_LOOP && depth == MAX_VF_LOOPS) ||
            (opcode == ISA_VF_NEXT && depth == 0)) {
            return false;
        }
        if (opcode == ISA_VF_END) {
            return depth == 0;
        }
        if (opcode == ISA_VF_LOOP) {
            trips[depth++] = issue.fields.vf_loop.count;
        } else if (opcode == ISA_VF_STORE) {
            note_function_store(model, &issue, trips, depth);
        }
        depth -= opcode == ISA_VF_NEXT;
        /* Each scalar register is handed over when the function is called. */
        core_spend(model, core, __builtin_popcount(issue.instr->registers));
        VEC_PUSH(model->arena, &model->function, issue);
    }
    return false;
}

/* A function may fuse several source lines, so its instructions share its time by how often each
 * runs. */
static void share_function_time(Profile *profile, const Issue *body, size_t count,
                                VectorTime time) {
    double total = 0;
    for (int sharing = 0; sharing < 2; sharing++) {
        double runs[MAX_VF_LOOPS + 1] = {1};
        int depth = 0;
        for (size_t i = 0; i < count; i++) {
            if (body[i].instr->opcode == ISA_VF_LOOP) {
                runs[depth + 1] = runs[depth] * (double)body[i].fields.vf_loop.count;
                depth++;
            } else if (body[i].instr->opcode == ISA_VF_NEXT) {
                depth--;
            } else if (!sharing) {
                total += runs[depth];
            } else if (total > 0) {
                profile->function_shares[body[i].index] +=
                    (double)time.cycles * runs[depth] / total;
            }
        }
    }
}

/* A loop calls a function with the same registers again and again, so it is not read each time.
 * `call` gets the key to remember this call by, or 0. */
static bool repeat_function(Model *model, CoreState *core, const Issue *issue, Job *job,
                            uint64_t *call) {
    size_t count = 0;
    const Instr *body = scalar_peek_function(&core->unit, &count);
    if (!body || issue->instr->opcode != ISA_VF_BEGIN) {
        return false;
    }
    int handed_over = 0;
    *call = hash_mix(HASH_SEED, -1 - (int64_t)issue->index);
    for (const Instr *instr = body; instr < body + count; instr++) {
        for (uint32_t left = instr->registers; left; left &= left - 1, handed_over++) {
            *call = hash_mix(*call, core->unit.registers[instr->fields.at[__builtin_ctz(left)]]);
        }
    }
    const Memo *memo = find_memo(model, *call);
    if (memo->key != *call) {
        return false;
    }
    scalar_skip(&core->unit, count + 1);
    core_spend(model, core, handed_over);
    set_vector_time(model, core, issue, job, memo->time);
    return true;
}

static void plan_function(Model *model, CoreState *core, const Issue *issue, Job *job) {
    uint64_t call = 0;
    job->latency = model->costs->function.call.latency;
    if (repeat_function(model, core, issue, job, &call)) {
        return;
    }
    if (issue->instr->opcode != ISA_VF_BEGIN || !collect_function(model, core)) {
        model_fail(model, core, issue->index,
                   "a vector function holds only vf_ instructions, from vf_begin to vf_end, with "
                   "each of its loops closed and at most %d deep",
                   MAX_VF_LOOPS);
        return;
    }
    const Issue *body = model->function.items;
    size_t count = model->function.count;
    for (size_t i = 0; i < count; i++) {
        if (body[i].unknown) {
            model_require_known(model, core, &body[i],
                                function_timed_fields(&body[i], function_has_indices(body, count)));
        }
    }
    uint64_t key = function_key(body, count);
    Memo *memo = find_memo(model, key);
    if (memo->key != key) {
        int64_t steps = 0;
        *memo = (Memo){key, function_time(core->unit.program, body, count, &steps)};
        charge(model, core, issue, steps);
    }
    set_vector_time(model, core, issue, job, memo->time);
    if (model->result->profile && !model->failed) {
        share_function_time(model->result->profile, body, count, memo->time);
    }
    if (call) {
        *find_memo(model, call) = (Memo){call, memo->time};
    }
}

static uint32_t fields_but_values(const InstrInfo *info) {
    uint32_t fields = 0;
    for (int i = 0; i < info->field_count; i++) {
        fields |= (uint32_t)(info->fields[i].kind != FIELD_SCALAR) << i;
    }
    return fields;
}

void job_from_issue(Model *model, CoreState *core, const Issue *issue, Job *job) {
    const Fields *f = &issue->fields;
    if (issue->unknown &&
        !model_require_known(model, core, issue, fields_but_values(issue->info))) {
        return;
    }
    if (issue->info->unit == UNIT_FUNCTION || issue->info->unit == UNIT_REGISTERS) {
        plan_function(model, core, issue, job);
        return;
    }
    if (issue->info->pipe == PIPE_V) {
        plan_repeats(model, core, issue, job);
        return;
    }
    switch (issue->info->format) {
    case FORMAT_ID_copy_in: plan_copy_in(model, core, issue, job); break;
    case FORMAT_ID_copy_out:
        plan_bursts(model, core, issue, job,
                    strided(f->copy_out.dst, f->copy_out.length, f->copy_out.bursts,
                            f->copy_out.length + f->copy_out.dst_gap, f->copy_out.stream));
        break;
    case FORMAT_ID_copy: plan_copy(model, core, issue, job); break;
    case FORMAT_ID_copy_nd: plan_copy_nd(model, core, issue, job); break;
    case FORMAT_ID_nothing: job->cycles = 1; break; /* invalidate_nd (assumed) */
    case FORMAT_ID_nd2nz: plan_nd2nz(model, core, issue, job); break;
    case FORMAT_ID_load_l0: plan_load_l0(model, issue, job); break;
    case FORMAT_ID_load3d: plan_load3d(model, issue, job); break;
    case FORMAT_ID_mmad: plan_mmad(model, issue, job); break;
    case FORMAT_ID_fixpipe: plan_fixpipe(model, core, issue, job); break;
    case FORMAT_ID_fill_l1:
        set_local_copy(model, issue, job, f->fill_l1.blocks * f->fill_l1.bursts * BLOCK_BYTES,
                       f->fill_l1.bursts);
        break;
    default: UNEXPECTED_OPCODE(model->arena, issue->instr->opcode);
    }
}
