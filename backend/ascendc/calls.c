/* Spells an instruction by the rows of spellings.def. */
#include "backend/ascendc/printer.h"
#include "ir/target/isa/registers.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct CxxSpelling {
    Opcode opcode;
    const char *conditions, *text;
} CxxSpelling;

static const CxxSpelling spellings[] = {
#define SPELL(id, conditions, text) {ISA_##id, conditions, text},
#include "backend/ascendc/spellings.def"
#undef SPELL
};

/* One instruction on its way to text. */
typedef struct CxxCall {
    CxxPrinter *p;
    const Op *op;
    const InstrInfo *info;
    uint32_t covered; /* a bit for each field that has been printed or tested */
} CxxCall;

/* The field with the longest name that `text` starts with, or NO_FIELD. */
static int field_at(const InstrInfo *info, const char *text) {
    int found = NO_FIELD;
    for (int i = 0; i < info->field_count; i++) {
        const size_t length = strlen(info->fields[i].name);
        if (strncmp(text, info->fields[i].name, length) == 0 &&
            (found == NO_FIELD || length > strlen(info->fields[found].name))) {
            found = i;
        }
    }
    return found;
}

static bool has_value(const Op *op, int field, int64_t expected) {
    const Value *value = op_operand(op, (size_t)field);
    return value_is_const(value) && value->type.kind != TYPE_FLOAT && value->integer == expected;
}

/* Of a mode, which is always a constant; 0 if the instruction has no such field. */
static int64_t take_mode(CxxCall *c, const char *name) {
    const int field = field_at(c->info, name);
    if (field == NO_FIELD) {
        return 0;
    }
    c->covered |= 1U << field;
    return op_operand(c->op, (size_t)field)->integer;
}

static bool is_fp8(Elem elem) {
    return elem_is_float(elem) && elem_bits(elem) == 8;
}

static bool holds(CxxCall *c, const char *condition) {
    const char *equals = strchr(condition, '=');
    if (!equals) {
        return arch_has(c->p->arch, FEATURE_VECTOR_REPEATS) == (strcmp(condition, "repeats") == 0);
    }
    const char *name = arena_substring(c->p->arena, condition, (size_t)(equals - condition));
    const int64_t number = strtoll(equals + 1, NULL, 10);
    const int field = field_at(c->info, name);
    if (field != NO_FIELD && strcmp(c->info->fields[field].name, name) == 0) {
        c->covered |= 1U << field;
        return equals[1] == '*' || has_value(c->op, field, number);
    }
    if (strcmp(name, "width") == 0) {
        return elem_bits(c->op->types[0]) == number;
    }
    return c->op->types[strcmp(name, "from") == 0] == elem_named(equals + 1);
}

static const CxxSpelling *choose_row(CxxCall *c) {
    for (const CxxSpelling *row = spellings; row < spellings + COUNT_OF(spellings); row++) {
        bool fits = (int)row->opcode == c->op->opcode;
        c->covered = 0;
        for (const char *word = row->conditions; fits && *word;) {
            const size_t length = strcspn(word, " ");
            fits = holds(c, arena_substring(c->p->arena, word, length));
            word += length + (word[length] == ' ');
        }
        if (fits) {
            return row;
        }
    }
    return NULL;
}

static Elem lettered_type(const Op *op, char letter) {
    const Elem elem = op->types[0];
    const bool on_cube = isa_info(op->opcode)->unit == UNIT_CUBE;
    switch (letter) {
    case 'F': return op->types[1];
    case 'S': return is_fp8(elem) ? ELEM_U8 : elem;
    case 'B': return elem_integer(CLASS_UNSIGNED, elem_bits(elem));
    case 'Z': return elem_integer(CLASS_SIGNED, elem_bits(elem));
    case 'I':
        return op->opcode == ISA_VF_GATHER_BLOCKS || elem_bits(elem) > 16 ? ELEM_U32 : ELEM_U16;
    case 'W': return ELEM_U16;
    case 'A':
        return on_cube               ? elem_info(elem)->product
               : elem_is_float(elem) ? elem
                                     : elem_integer(elem_info(elem)->class, 32);
    case 'M': return elem == ELEM_F8E4M3 ? ELEM_F8E5M2 : ELEM_F8E4M3;
    default: return elem;
    }
}

static const char *round_mode(CxxCall *c) {
    static const char *const names[] = {
        [ROUND_EVEN] = "CAST_RINT", [ROUND_AWAY] = "CAST_ROUND",  [ROUND_FLOOR] = "CAST_FLOOR",
        [ROUND_CEIL] = "CAST_CEIL", [ROUND_TRUNC] = "CAST_TRUNC", [ROUND_ODD] = "CAST_ODD"};
    const int64_t rounding = take_mode(c, "rounding");
    const Elem to = c->op->types[0];
    const Elem from = c->op->types[1];
    const bool is_exact =
        from && from != to && ((elem_is_int(to) && elem_is_int(from)) || elem_holds(to, from));
    return !is_exact ? names[rounding] : c->info->unit == UNIT_REGISTERS ? "UNKNOWN" : "CAST_NONE";
}

/* The vendor's table wants UNKNOWN wherever a setting has no meaning. */
static const char *saturation(Elem to, Elem from) {
    if (elem_is_float(to)) {
        return elem_is_float(from) && from != ELEM_F16 && to != ELEM_F32 ? "NO_SAT" : "UNKNOWN";
    }
    const bool fits =
        elem_is_int(from) ? elem_bits(to) > elem_bits(from) : from == ELEM_F16 && to == ELEM_I32;
    return fits ? "UNKNOWN" : "SAT";
}

static const char *cast_trait(CxxCall *c) {
    CxxPrinter *p = c->p;
    const Elem to = c->op->types[0];
    const Elem from = c->op->types[1];
    const char *rounding = round_mode(c);
    char *name = cxx_format(p, "%s_TO_%s%s", elem_name(from), elem_name(to),
                            strchr(rounding, '_') ? strchr(rounding, '_') : "");
    for (char *letter = name; *letter; letter++) {
        *letter = (char)toupper(*letter);
    }
    if (!map_get_string(&p->constants, name)) {
        map_put_string(&p->constants, name, name);
        text_printf(&p->functions,
                    "constexpr Reg::CastTrait %s = {\n    Reg::RegLayout::%s, Reg::SatMode::%s, "
                    "Reg::MaskMergeMode::ZEROING, RoundMode::%s};\n\n",
                    name, elem_bits(to) == elem_bits(from) ? "UNKNOWN" : "ZERO",
                    saturation(to, from), rounding);
    }
    return name;
}

static const char *quant_mode(CxxCall *c) {
    static const char *const names[][ELEM_COUNT][ELEM_COUNT] = {
        [SCALING_NONE][ELEM_F32] =
            {[ELEM_F32] = "NoQuant", [ELEM_F16] = "F322F16", [ELEM_BF16] = "F322BF16"},
        [SCALING_NONE][ELEM_I32] = {[ELEM_I32] = "NoQuant"},
        [SCALING_TILE][ELEM_F32] = {[ELEM_F16] = "QF322F16_PRE",
                                    [ELEM_BF16] = "QF322BF16_PRE",
                                    [ELEM_I8] = "QF322B8_PRE",
                                    [ELEM_U8] = "QF322B8_PRE"},
        [SCALING_TILE][ELEM_I32] = {
            [ELEM_F16] = "DEQF16",
            [ELEM_BF16] = "QS322BF16_PRE",
            [ELEM_I8] = "REQ8",
            [ELEM_U8] = "REQ8"}};
    const char *name = names[take_mode(c, "scaling")][c->op->types[1]][c->op->types[0]];
    return name ? cxx_format(c->p, "QuantMode_t::%s", name) : NULL;
}

static const char *expand_letter(CxxCall *c, char letter) {
    switch (letter) {
    case 'G': return take_mode(c, "stream") ? "GmPastL2" : "Gm";
    case 'R': return cxx_format(c->p, "RoundMode::%s", round_mode(c));
    case 'C': return cast_trait(c);
    case 'Q': return quant_mode(c);
    default: return cxx_elem_type(lettered_type(c->op, letter));
    }
}

static const char *string_literal(Arena *arena, const char *string) {
    Text text = {.arena = arena};
    text_char(&text, '"');
    for (const char *c = string; *c; c++) {
        if (*c == '\n') {
            text_put(&text, "\\n");
        } else if (*c < ' ' || *c > '~' || strchr("\"\\?", *c)) {
            text_printf(&text, "\\%03o", (unsigned char)*c);
        } else {
            text_char(&text, *c);
        }
    }
    text_char(&text, '"');
    return text_string(&text);
}

static const char *upper_case(Arena *arena, const char *word) {
    char *copy = arena_string(arena, word);
    for (char *c = copy; *c; c++) {
        *c = (char)toupper(*c);
    }
    return copy;
}

/* The vendor's structures have narrow members, and C++ does not narrow inside braces. */
static const char *number(CxxCall *c, const FieldInfo *field, const Value *value) {
    const char *text = cxx_value(c->p, value).text;
    if (value_is_const(value) && c->op->opcode == ISA_SET_MASK && value->integer != -1 &&
        (uint64_t)value->integer > UINT16_MAX) {
        return cxx_format(c->p, "0x%" PRIx64, (uint64_t)value->integer);
    }
    const bool takes_any = c->info->unit == UNIT_SYNC || c->info->format == FORMAT_ID_copy_in ||
                           c->info->format == FORMAT_ID_copy_out;
    if (value_is_const(value) || field->max > UINT16_MAX || takes_any) {
        return text;
    }
    return cxx_format(c->p, "%s(%s)", field->max > UINT8_MAX ? "uint16_t" : "uint8_t", text);
}

static const char *expand_field(CxxCall *c, int index, char letter) {
    CxxPrinter *p = c->p;
    const FieldInfo *field = &c->info->fields[index];
    const Value *value = op_operand(c->op, (size_t)index);
    c->covered |= 1U << index;
    if (c->info->unit == UNIT_REGISTERS && field->kind != FIELD_COMPARE) {
        for (int i = 0; index == vf_stepped_field(c->info) && i < HARDWARE_LOOP_DEPTH; i++) {
            c->covered |= 1U << (vf_first_step_field(c->info) + i);
        }
        return cxx_function_field(p, c->op, index, lettered_type(c->op, letter));
    }
    switch (field->kind) {
    case FIELD_NUMBER: return number(c, field, value);
    case FIELD_SCALAR: return cxx_element(p, value, c->op->types[0]);
    case FIELD_FLOAT: return cxx_element(p, value, ELEM_F32);
    case FIELD_READ:
    case FIELD_WRITE:
    case FIELD_UPDATE: return cxx_value(p, value).text;
    case FIELD_MODE:
        return field->max != 1 ? cxx_value(p, value).text : value->integer ? "true" : "false";
    case FIELD_PIPE: return pipe_name((Pipe)value->integer);
    case FIELD_COMPARE: return upper_case(p->arena, compare_name((Compare)value->integer));
    case FIELD_STRING: return string_literal(p->arena, c->op->text ? c->op->text : "");
    case FIELD_RESULT:
    case FIELD_LABEL:
    case FIELD_VREG:
    case FIELD_MREG: break;
    }
    return NULL;
}

/* `*at` is just past a $, and moves past what that stands for. NULL if it has no form. */
static const char *expand(CxxCall *c, const char **at) {
    const int field = field_at(c->info, *at);
    if (field == NO_FIELD) {
        return isupper(**at) ? expand_letter(c, *(*at)++) : NULL;
    }
    *at += strlen(c->info->fields[field].name);
    const bool is_typed = **at == ':';
    *at += is_typed ? 2 : 0;
    return expand_field(c, field, (char)(is_typed ? (*at)[-1] : 'T'));
}

const char *cxx_spell(CxxPrinter *p, const Op *op) {
    CxxCall c = {p, op, isa_info(op->opcode), 0};
    const CxxSpelling *row = choose_row(&c);
    /* The one `mov` in the IR takes an address in UB as a number. */
    if (!row || (op->opcode == ISA_MOV && op_operand(op, 1)->type.memory != MEMORY_UB)) {
        cxx_refuse(p, op, "the printer has no call for this form of it");
        return "";
    }
    Text text = {.arena = p->arena};
    for (const char *at = row->text; *at;) {
        const size_t plain = strcspn(at, "$");
        text_append(&text, at, plain);
        at += plain;
        const char *part = *at ? (at++, expand(&c, &at)) : "";
        if (!part) {
            cxx_refuse(p, op, "the printer has no call for its types");
            return "";
        }
        text_put(&text, part);
    }
    for (int i = 0; i < c.info->field_count; i++) {
        const FieldInfo *field = &c.info->fields[i];
        if (!(c.covered >> i & 1U) && field->kind != FIELD_RESULT &&
            !has_value(op, i, field->fallback)) {
            cxx_refuse(p, op, cxx_format(p, "its call has no place for '%s'", field->name));
        }
    }
    return text_string(&text);
}

/* Folding can leave a number that does not fit in code that never runs. */
bool cxx_fields_fit(const Op *op) {
    const InstrInfo *info = isa_info(op->opcode);
    for (int i = 0; i < info->field_count; i++) {
        const FieldInfo *field = &info->fields[i];
        const Value *value = op_operand(op, (size_t)i);
        if (field->kind == FIELD_NUMBER && value_is_const(value) &&
            (value->integer < field->min || value->integer > field->max)) {
            return false;
        }
    }
    return true;
}
