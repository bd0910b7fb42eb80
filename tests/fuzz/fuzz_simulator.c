/* Reads bytes as a program of valid instructions with mostly plausible fields, so that the
 * simulator's units run rather than the loader's checks. A second run must end the same way. */
#include "backend/bytecode/bytecode.h"
#include "runtime/sim/sim.h"
#include "support/numeric.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

enum { TENSOR_BYTES = 32768, TENSORS = 3, REGISTERS = 8, BUDGET = 500 };

typedef struct Bytes {
    const uint8_t *next, *end;
} Bytes;

static int64_t take(Bytes *bytes, int64_t limit) {
    return bytes->next < bytes->end ? *bytes->next++ % limit : 0;
}

static int64_t take_number(Bytes *bytes, const Arch *arch, const FieldInfo *field, Memory memory) {
    int64_t style = take(bytes, 16);
    int64_t small = take(bytes, 256);
    if (style == 15) {
        return small % 2 ? field->max - small / 2 : field->min + small / 2;
    }
    if (memory == MEMORY_GM) {
        return (1 + style % (TENSORS + 1)) * ((int64_t)1 << GM_REGION_SHIFT) + small * 4;
    }
    if (memory != MEMORY_NONE) {
        int64_t offset = small % 32 * arch->memories[memory].alignment;
        return style == 14 ? arch->memories[memory].bytes - offset : offset * (style % 3 * 4);
    }
    if (style < 7 && field->fallback != FIELD_REQUIRED) {
        return field->fallback;
    }
    return style < 11 ? small % 5 : (style < 14 ? small % 5 * 16 : small);
}

static bool take_instr(Bytes *bytes, const Program *program, Core core, Instr *instr) {
    const Arch *arch = program->part->arch;
    const InstrInfo *info = isa_info(instr->opcode);
    for (int i = 0; i < info->type_count; i++) {
        instr->types[i] = (Elem)(1 + take(bytes, ELEM_COUNT - 1));
    }
    for (int i = 0; i < info->field_count; i++) {
        const FieldInfo *field = &info->fields[i];
        int64_t value = take_number(bytes, arch, field, isa_field_memory(info, i));
        if (field->kind == FIELD_RESULT || (field_takes_register(field) && take(bytes, 16) == 15)) {
            instr->registers |= 1U << i;
            value = floor_mod(value, REGISTERS);
        } else if (field->kind == FIELD_SCALAR || field->kind == FIELD_FLOAT) {
            value = (uint32_t)value;
        } else if (field->kind == FIELD_LABEL || field->kind == FIELD_STRING) {
            value = field->kind == FIELD_LABEL
                        ? floor_mod(value, (int64_t)program->code[core].instrs.count + 1)
                        : 0;
        } else if (value < field->min || value > field->max) {
            uint64_t choices = (uint64_t)field->max - (uint64_t)field->min + 1;
            value = field->min + (int64_t)((uint64_t)value % choices);
        }
        instr->fields.at[i] = instr->opcode == ISA_ARG && i == 1 ? value % TENSORS : value;
    }
    return (info->core == CORE_ANY || info->core == core) &&
           isa_supports(arch, instr->opcode, instr->types[0], instr->types[1]);
}

/* Vector functions are opened and closed as needed, and most instructions are drained after. */
static void take_code(Arena *arena, Bytes *bytes, Program *program, Core core) {
    Code *code = &program->code[core];
    code->register_count = REGISTERS;
    bool in_function = false;
    for (int64_t left = take(bytes, 128); left >= 0; left--) {
        Instr instr = {.opcode = left ? (Opcode)take(bytes, OPCODE_LIMIT) : ISA_HALT};
        if (!isa_info(instr.opcode) || !take_instr(bytes, program, core, &instr) ||
            instr.opcode == ISA_VF_BEGIN || instr.opcode == ISA_VF_END) {
            continue;
        }
        if (in_function != (instr.opcode > ISA_VF_END)) {
            in_function = !in_function;
            VEC_PUSH(arena, &code->instrs,
                     (Instr){.opcode = in_function ? ISA_VF_BEGIN : ISA_VF_END});
        }
        if (!in_function && take(bytes, 8) != 7) {
            VEC_PUSH(arena, &code->instrs,
                     (Instr){.opcode = ISA_PIPE_BARRIER, .fields.barrier.pipe = PIPE_ALL});
        }
        VEC_PUSH(arena, &code->instrs, instr);
    }
}

static void take_program(Arena *arena, Bytes *bytes, Program *program) {
    static const SizeExpr length = {.kind = SIZE_CONST, .value = TENSOR_BYTES};
    static const Param params[TENSORS] = {
        {.name = "x", .kind = PARAM_IN, .elem = ELEM_I8, .rank = 1, .shape = {&length}},
        {.name = "y", .kind = PARAM_OUT, .elem = ELEM_I8, .rank = 1, .shape = {&length}},
        {.name = "w", .kind = PARAM_WORKSPACE, .elem = ELEM_I8, .rank = 1, .shape = {&length}}};
    *program = (Program){.part = arch_default_part(arch_at((size_t)take(bytes, 2))),
                         .signature.kernel = "fuzz",
                         .scratch_bytes = TENSOR_BYTES};
    for (int i = 0; i < TENSORS; i++) {
        VEC_PUSH(arena, &program->signature.params, params[i]);
    }
    VEC_PUSH(arena, &program->strings, "text\n");
    if (take(bytes, 2)) {
        take_code(arena, bytes, program, CORE_AIC);
    }
    take_code(arena, bytes, program, CORE_AIV);
}

static void keep_line(void *user, const char *line, size_t length) {
    text_append(user, line, length);
}

/* All that can be seen of a run. */
static Text outcome(Arena *arena, const Program *program, int cores) {
    Text seen = {.arena = arena};
    Argument arguments[TENSORS] = {
        {.data = memset(arena_alloc(arena, 1, TENSOR_BYTES), 0x3c, TENSOR_BYTES)},
        {.data = arena_alloc(arena, 1, TENSOR_BYTES)}};
    SimOptions options = {
        .cores = cores, .instruction_budget = BUDGET, .print = {keep_line, &seen}};
    Diagnostics diags = {.arena = arena};
    Timing timing;
    bool ok = sim_run(arena, program, arguments, &options, &timing, &diags);
    if (ok == (diags.error_count > 0)) {
        abort();
    }
    for (size_t i = 0; i < diags.list.count; i++) {
        text_put(&seen, diags.list.items[i].message);
    }
    if (ok) {
        text_append(&seen, arguments[1].data, TENSOR_BYTES);
    }
    return seen;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Bytes bytes = {data, data + size};
    Program program;
    int cores = 1 + (int)take(&bytes, 2);
    take_program(&arena, &bytes, &program);
    if (program_validate(&program, &(Diagnostics){.arena = &arena})) {
        Text first = outcome(&arena, &program, cores);
        Text second = outcome(&arena, &program, cores);
        if (first.length != second.length ||
            memcmp(text_string(&first), text_string(&second), first.length) != 0) {
            abort();
        }
    }
    arena_release(&arena);
    return 0;
}
