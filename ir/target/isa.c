#include "ir/target/isa.h"

#include "ir/target/conversions.h"
#include "support/arena.h"

#include <string.h>

#define REQUIRED FIELD_REQUIRED
#define WAS(min, max) .version_1 = (&(const FieldRange){min, max})
#define NAMED(...) .names = ((const char *const[]){__VA_ARGS__, NULL})
#define FIELD_ROW(field, of_kind, in_memory, least, most, ...)                                     \
    {.name = #field,                                                                               \
     .kind = FIELD_##of_kind,                                                                      \
     .memory = MEMORY_##in_memory,                                                                 \
     .min = (least),                                                                               \
     .max = (most),                                                                                \
     .fallback = __VA_ARGS__},
#define FORMAT_TABLE(format)                                                                       \
    static const FieldInfo format##_fields[] = {FORMAT_##format(FIELD_ROW)};
EACH_FORMAT(FORMAT_TABLE)

_Static_assert(sizeof(Fields) == MAX_FIELDS * sizeof(int64_t), "a format has too many fields");

/* One column holds an instruction's types, the types that only version 1 has, and its traits. */
enum { TYPE_BITS = 24, TYPE_MASK = (1 << TYPE_BITS) - 1 };
_Static_assert(ELEM_COUNT <= TYPE_BITS, "the column has no room for another type");
#define RETIRED(types) ((uint64_t)(types) << TYPE_BITS)
#define TRAIT(name) ((uint64_t)INSTR_##name << 2 * TYPE_BITS)
#define CONVERTS TRAIT(CONVERTS)
#define READS_DST TRAIT(READS_DST)
#define VERSION_1 TRAIT(VERSION_1)
#define MAY_TRAP TRAIT(MAY_TRAP)
#define REDUCES TRAIT(REDUCES)
#define FLUSHES TRAIT(FLUSHES)
#define BY_BLOCKS TRAIT(BY_BLOCKS)

enum {
    UNTYPED = 0,
#define ELEM(id, ...) id = 1 << ELEM_##id,
#include "ir/elems.def"
#undef ELEM
    FP8 = F8E4M3 | F8E5M2,
    /* By width, for what only moves bits. */
    B8 = I8 | U8 | FP8,
    B16 = F16 | BF16 | I16 | U16,
    B32 = F32 | I32 | U32,
    UNSIGNED = U8 | U16 | U32,
    ALL_TYPES = F32 | F16 | BF16 | I32 | I16 | I8,
};

#define WHERE_ANY_CORE CORE_ANY, 0
#define WHERE_AIV CORE_AIV, 0
#define WHERE_AIC CORE_AIC, 0
#define WHERE_AIV_WITH(feature) CORE_AIV, FEATURE_##feature
#define WHERE_AIC_WITH(feature) CORE_AIC, FEATURE_##feature
#define WHERE_ANY_CORE_WITH(feature) CORE_ANY, FEATURE_##feature
#define WHERE_BY_REPEATS CORE_AIV, FEATURE_VECTOR_REPEATS
#define WHERE_BY_REGISTERS CORE_AIV, FEATURE_VECTOR_REGISTERS

const InstrInfo isa_table[OPCODE_LIMIT] = {
#define ISA(id, mnemonic, opcode, format, unit, pipe, where, types, from, to)                      \
    [opcode] = {mnemonic,                                                                          \
                FORMAT_ID_##format,                                                                \
                format##_fields,                                                                   \
                FORMAT_ID_##format == FORMAT_ID_nothing ? 0 : (int)COUNT_OF(format##_fields),      \
                UNIT_##unit,                                                                       \
                PIPE_##pipe,                                                                       \
                WHERE_##where,                                                                     \
                ((types) & CONVERTS) ? 2 : ((types) & (TYPE_MASK | RETIRED(TYPE_MASK))) != 0,      \
                (types) & TYPE_MASK,                                                               \
                (uint64_t)(types) >> TYPE_BITS & TYPE_MASK,                                        \
                (uint64_t)(types) >> 2 * TYPE_BITS,                                                \
                MEMORY_##from,                                                                     \
                MEMORY_##to},
#include "ir/target/isa.def"
#undef ISA
};

const InstrInfo *isa_info(int opcode) {
    bool known = opcode >= 0 && opcode < OPCODE_LIMIT && isa_table[opcode].mnemonic;
    return known ? &isa_table[opcode] : NULL;
}

int isa_named(const char *mnemonic) {
    for (int opcode = 0; opcode < OPCODE_LIMIT; opcode++) {
        if (isa_table[opcode].mnemonic && strcmp(isa_table[opcode].mnemonic, mnemonic) == 0) {
            return opcode;
        }
    }
    return -1;
}

bool field_is_address(const FieldInfo *field) {
    return field->kind == FIELD_READ || field->kind == FIELD_WRITE || field->kind == FIELD_UPDATE;
}

bool field_takes_register(const FieldInfo *field) {
    return field->kind == FIELD_NUMBER || field->kind == FIELD_SCALAR ||
           field->kind == FIELD_FLOAT || field->kind == FIELD_RESULT || field_is_address(field);
}

Memory isa_field_memory(const InstrInfo *info, int field) {
    const FieldInfo *row = &info->fields[field];
    if (!field_is_address(row) || row->memory != MEMORY_NONE) {
        return row->memory;
    }
    return row->kind == FIELD_READ ? info->from : info->to;
}

bool isa_field_writes(const InstrInfo *info, int field) {
    return info->fields[field].kind == FIELD_WRITE || info->fields[field].kind == FIELD_UPDATE;
}

const char *compare_name(Compare compare) {
    static const char *const names[] = {"eq", "ne", "lt", "le", "gt", "ge"};
    return names[compare];
}

bool isa_available_in(int version, const Arch *arch, Opcode opcode) {
    const InstrInfo *info = &isa_table[opcode];
    const bool has_path = info->from == MEMORY_NONE || arch_path(arch, info->from, info->to);
    const uint32_t features = arch->features | (version == 1 ? FEATURE_SCALAR_SQRT : 0);
    return has_path && (features & info->features) == info->features &&
           (version == 1 || !isa_has_trait(info, INSTR_VERSION_1));
}

bool isa_supports_in(int version, const Arch *arch, Opcode opcode, Elem type, Elem from) {
    const InstrInfo *info = &isa_table[opcode];
    const bool names_fp8 = ((1U << type | 1U << from) & FP8) != 0;
    if (!isa_available_in(version, arch, opcode) || (names_fp8 && !arch_has(arch, FEATURE_FP8))) {
        return false;
    }
    if (info->type_count == 2) {
        const bool scales = info->format == FORMAT_ID_fixpipe && version > 1 &&
                            fixpipe_scales(arch, type, from) &&
                            (opcode != ISA_FIX_L1 || type != ELEM_F32);
        return scales || conversion_roundings(opcode, type, from) != 0;
    }
    const unsigned types = info->types | (version == 1 ? info->retired_types : 0);
    return from == ELEM_NONE && (info->type_count ? (types >> type & 1U) : type == ELEM_NONE);
}

bool isa_available(const Arch *arch, Opcode opcode) {
    return isa_available_in(ISA_VERSION, arch, opcode);
}

bool isa_supports(const Arch *arch, Opcode opcode, Elem type, Elem from) {
    return isa_supports_in(ISA_VERSION, arch, opcode, type, from);
}

/* The vendor does not list the instructions that the mode touches, so all vector work counts. */
bool isa_obeys_saturation(Opcode opcode, Elem type, Elem from) {
    const InstrInfo *info = &isa_table[opcode];
    const bool computes = info->unit == UNIT_REPEATS || info->unit == UNIT_REGISTERS ||
                          isa_has_trait(info, INSTR_CONVERTS) || opcode == ISA_SET_ATOMIC;
    if (opcode == ISA_MMAD) {
        return elem_is_float(type);
    }
    return computes && ((1U << type | 1U << from) & (F16 | BF16 | FP8)) != 0;
}

bool isa_allows_flag_in(int version, const Arch *arch, Core core, Pipe source, Pipe destination) {
    /* In version 1 every flag went both ways. */
    return arch_allows_flag(arch, core, source, destination) ||
           (version == 1 && arch_allows_flag(arch, core, destination, source));
}

FieldRange isa_gm_gap_range(const Arch *arch, Opcode opcode, int64_t length) {
    const bool overlaps = opcode == ISA_COPY_GM_UB && arch_has(arch, FEATURE_OVERLAPPING_BURSTS);
    return (FieldRange){overlaps ? -length : 0, arch->gm_gap_limit};
}
