/* Registers are assigned in one scan. The hardware renames them, so reuse costs nothing. */
#include "passes/select/registers/code.h"

static FieldKind destination_kind(const Step *step) {
    const InstrInfo *info = isa_info(step->opcode);
    return info->field_count > 0 ? info->fields[0].kind : FIELD_MODE;
}

static bool is_register(FieldKind kind) {
    return kind == FIELD_VREG || kind == FIELD_MREG;
}

static Reg append(Code *code, StepList *list, Step step) {
    if (!step.dst && is_register(destination_kind(&step))) {
        step.dst = ++code->last_reg;
    }
    step.loc = code->loc;
    VEC_PUSH(code->arena, list, step);
    return step.dst;
}

Reg code_add(Code *code, Step step) {
    return append(code, &code->body, step);
}

Reg code_add_invariant(Code *code, Step step) {
    int64_t key[MAX_FIELDS + STEP_SOURCES + 3] = {step.opcode, step.type, step.mask};
    for (int i = 0; i < STEP_SOURCES; i++) {
        key[3 + i] = step.sources[i];
    }
    for (int i = 0; i < MAX_FIELDS; i++) {
        key[3 + STEP_SOURCES + i] = step.operands.at[i] ? (int64_t)step.operands.at[i]->id : -1;
    }
    Reg *known = map_get(&code->invariants, key, sizeof key);
    if (!known) {
        known = NEW(code->arena, Reg);
        *known = append(code, &code->prologue, step);
        map_put(&code->invariants, key, sizeof key, known);
    }
    return *known;
}

typedef struct Life {
    size_t first, last;
    bool defined, is_mask;
    Reg assigned; /* the register's number plus one */
} Life;

typedef struct Assigner {
    Life *lives;      /* by Reg */
    uint64_t free[2]; /* a bit per vector register, and per mask register */
    size_t at;
} Assigner;

void step_list_reads(Step *step, Reg *reads[STEP_READS]) {
    for (int i = 0; i < STEP_SOURCES; i++) {
        reads[i] = &step->sources[i];
    }
    reads[STEP_SOURCES] = &step->mask;
    reads[STEP_SOURCES + 1] = &step->updates;
}

/* What a loop reads from before it lives to the loop's end. */
static void extend_over_loop(Life *lives, const StepList *steps, size_t start, size_t end) {
    for (size_t at = start; at < end; at++) {
        Reg *reads[STEP_READS];
        step_list_reads(&steps->items[at], reads);
        for (int i = 0; i < STEP_READS; i++) {
            if (lives[*reads[i]].first < start) {
                lives[*reads[i]].last = end;
            }
        }
    }
}

static Life *find_lives(const Code *code, const StepList *steps) {
    Life *lives = NEW_ARRAY(code->arena, Life, (size_t)code->last_reg + 1);
    VEC(size_t) loops = {0};
    for (size_t at = 0; at < steps->count; at++) {
        Step *step = &steps->items[at];
        Reg *reads[STEP_READS];
        step_list_reads(step, reads);
        for (int i = 0; i < STEP_READS; i++) {
            lives[*reads[i]].last = at;
        }
        if (step->dst && !lives[step->dst].defined) {
            lives[step->dst] = (Life){at, at, true, destination_kind(step) == FIELD_MREG, NO_REG};
        }
        if (step->opcode == ISA_VF_LOOP) {
            VEC_PUSH(code->arena, &loops, at);
        } else if (step->opcode == ISA_VF_NEXT && loops.count > 0) {
            extend_over_loop(lives, steps, loops.items[--loops.count], at);
        }
    }
    return lives;
}

static bool dies_here(const Assigner *a, Reg reg) {
    return a->lives[reg].last == a->at;
}

/* Of the two multiply-adds, the one that overwrites a value that is no longer needed. */
static void choose_multiply_add(const Assigner *a, Step *step) {
    for (int i = 0; i < 2 && step->opcode == ISA_VF_MLA && !dies_here(a, step->updates); i++) {
        Reg factor = step->sources[i];
        if (dies_here(a, factor)) {
            step->opcode = ISA_VF_MADD;
            step->sources[0] = step->sources[1 - i];
            step->sources[1] = step->updates;
            step->updates = factor;
        }
    }
}

static void release_dead(Assigner *a, const Life *const *holders, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (holders[i]->assigned && holders[i]->last == a->at) {
            a->free[holders[i]->is_mask] |= (uint64_t)1 << (holders[i]->assigned - 1);
        }
    }
}

static bool take_register(Assigner *a, Life *life, Reg wanted) {
    uint64_t *pool = &a->free[life->is_mask];
    if (!*pool) {
        return false;
    }
    life->assigned = wanted ? wanted : __builtin_ctzll(*pool) + 1;
    *pool &= ~((uint64_t)1 << (life->assigned - 1));
    return true;
}

static bool assign_step(Assigner *a, Code *code, Step step) {
    choose_multiply_add(a, &step);
    Life *result = &a->lives[step.dst];
    bool is_new = step.dst && result->first == a->at;
    bool copies = is_new && step.updates && !dies_here(a, step.updates);
    Reg *reads[STEP_READS];
    const Life *read[STEP_READS];
    step_list_reads(&step, reads);
    for (int i = 0; i < STEP_READS; i++) {
        read[i] = &a->lives[*reads[i]];
        *reads[i] = read[i]->assigned;
    }
    /* The copy comes first, so it may not land on a source. */
    if (copies && !take_register(a, result, NO_REG)) {
        return false;
    }
    release_dead(a, read, STEP_READS);
    if (is_new && !copies && !take_register(a, result, step.updates)) {
        return false;
    }
    step.dst = result->assigned;
    if (copies) {
        VEC_PUSH(code->arena, &code->body,
                 (Step){ISA_VF_MOV, step.type, .dst = step.dst, .sources = {step.updates},
                        .loc = step.loc});
    }
    VEC_PUSH(code->arena, &code->body, step);
    const Life *unread = result;
    release_dead(a, &unread, is_new);
    return true;
}

bool code_assign_registers(Code *code, const Arch *arch) {
    StepList steps = code->prologue;
    for (size_t i = 0; i < code->body.count; i++) {
        VEC_PUSH(code->arena, &steps, code->body.items[i]);
    }
    code->prologue = code->body = (StepList){0};
    Assigner a = {
        find_lives(code, &steps),
        {((uint64_t)1 << arch->vector_registers) - 1, ((uint64_t)1 << arch->mask_registers) - 1},
        0};
    for (; a.at < steps.count; a.at++) {
        for (Reg reg = 1; steps.items[a.at].opcode == ISA_VF_NEXT && reg <= code->last_reg; reg++) {
            const Life *life = &a.lives[reg];
            release_dead(&a, &life, 1);
        }
        if (!assign_step(&a, code, steps.items[a.at])) {
            return false;
        }
    }
    return true;
}

const Step *code_find_unsupported(const Code *code, const Arch *arch) {
    for (size_t i = 0; i < code->body.count; i++) {
        const Step *step = &code->body.items[i];
        if (!isa_supports(arch, step->opcode, step->type, step->from)) {
            return step;
        }
    }
    return NULL;
}

static void emit_step(Builder *b, const Step *step) {
    const InstrInfo *info = isa_info(step->opcode);
    Operands operands = step->operands;
    const Reg *source = step->sources;
    for (int i = 0; i < info->field_count; i++) {
        const FieldInfo *field = &info->fields[i];
        if (!is_register(field->kind)) {
            continue;
        }
        Reg reg = step->dst;
        if (i > 0) {
            reg = field->fallback == FIELD_REQUIRED ? *source++ : step->mask;
        }
        operands.at[i] = build_int(b, reg - 1);
    }
    b->loc = step->loc;
    build_instr(b, step->opcode, step->type, step->from, &operands);
}

void code_emit(const Code *code, Builder *b) {
    Builder bundle = build_bundle(b, PIPE_V);
    build_instr(&bundle, ISA_VF_BEGIN, ELEM_NONE, ELEM_NONE, NULL);
    for (size_t i = 0; i < code->body.count; i++) {
        emit_step(&bundle, &code->body.items[i]);
    }
    bundle.loc = b->loc;
    build_instr(&bundle, ISA_VF_END, ELEM_NONE, ELEM_NONE, NULL);
}
