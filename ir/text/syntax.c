#include "ir/text/syntax.h"

#include "ir/builder.h"
#include "support/c_locale.h"
#include "support/numeric.h"

#include <math.h>

const AttrInfo *attr_info(AttrKey key) {
    static const AttrInfo table[ATTR_KEY_COUNT] = {
#define ATTR(id, name, form) [ATTR_##id] = {name, FORM_##form},
#include "ir/attrs.def"
#undef ATTR
    };
    return &table[key];
}

bool attr_value_is_valid(AttrKey key, int64_t value) {
    switch (attr_info(key)->form) {
    case FORM_NUMBER: return value >= -MAX_TENSOR_BYTES && value <= MAX_TENSOR_BYTES;
    case FORM_HEX: return value >= 0 && value <= MAX_TENSOR_BYTES;
    case FORM_F32: return value == (uint32_t)value && isfinite(float_from_bits((uint32_t)value));
    case FORM_FLAG: return value == 0 || value == 1;
    case FORM_ELEM: return value >= 0 && value < ELEM_COUNT;
    case FORM_OP: return value >= 0 && value < OP_KIND_COUNT;
    case FORM_PIPE: return value >= 0 && value <= PIPE_ALL;
    }
    return false;
}

const char *size_kind_name(SizeKind kind) {
    static const char *const names[SIZE_KIND_COUNT] = {
        [SIZE_ADD] = "add", [SIZE_SUB] = "sub",   [SIZE_MUL] = "mul",     [SIZE_DIV] = "div",
        [SIZE_MOD] = "mod", [SIZE_CDIV] = "cdiv", [SIZE_MINIMUM] = "min", [SIZE_MAXIMUM] = "max",
        [SIZE_LESS] = "lt", [SIZE_EQUAL] = "eq"};
    return names[kind];
}

const char *scalar_kind_name(TypeKind kind) {
    static const char *const names[] = {
        [TYPE_INT] = "int",   [TYPE_FLOAT] = "float",   [TYPE_BOOL] = "bool",
        [TYPE_TILE] = "tile", [TYPE_TENSOR] = "tensor", [TYPE_ADDRESS] = "address"};
    return names[kind];
}

OpKind op_kind_named(const char *name) {
    OpKind kind = 0;
    while (kind < OP_KIND_COUNT && strcmp(op_info(kind)->name, name) != 0) {
        kind++;
    }
    return kind;
}

bool is_name_char(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '.';
}

bool types_equal(const Type *a, const Type *b) {
    if (a->kind != b->kind || type_is_scalar(a)) {
        return a->kind == b->kind;
    }
    return a->memory == b->memory &&
           (a->kind == TYPE_ADDRESS ||
            (a->elem == b->elem && a->pitch == b->pitch && types_same_shape(a, b)));
}

static Type scalar_type_of(Elem elem) {
    return scalar_type(element_kind(elem));
}

static bool implied_elementwise_type(const Op *op, Type *type) {
    *type = broadcast_type(op->operands.count, op->operands.items);
    const bool is_tile = type->kind == TYPE_TILE;
    for (int axis = 0; is_tile && axis < type->rank; axis++) {
        if (!type->axes[axis]) {
            return false;
        }
    }
    if (op_has_trait(op, TRAIT_COMPARISON)) {
        *type = is_tile ? type_with_elem(*type, ELEM_BOOL) : scalar_type(TYPE_BOOL);
    }
    if (op->kind == OP_CAST) {
        *type = scalar_type_of((Elem)op_attr(op, ATTR_TO));
        return !is_tile;
    }
    return op->kind != OP_BROADCAST && op->kind != OP_BITCAST && type->kind != TYPE_TENSOR;
}

static bool ranks_agree(const Op *op) {
    int rank = 0;
    for (size_t i = 0; i < op->operands.count; i++) {
        const Type *type = &op_operand(op, i)->type;
        if (type->kind == TYPE_TILE) {
            if (rank && rank != type->rank) {
                return false;
            }
            rank = type->rank;
        }
    }
    return true;
}

bool implied_result_type(const Op *op, size_t index, Type *type) {
    const Type *first = op->operands.count ? &op_operand(op, 0)->type : NULL;
    if (op_has_trait(op, TRAIT_ELEMENTWISE)) {
        return first && ranks_agree(op) && implied_elementwise_type(op, type);
    }
    switch (op->kind) {
    case OP_FOR:
        if (op->body_count == 0 || index + 1 >= loop_body(op)->arguments.count) {
            return false;
        }
        *type = loop_carried(op, index)->type;
        return true;
    case OP_LOAD:
    case OP_ELEMENT: *type = scalar_type_of(first ? first->elem : ELEM_NONE); return true;
    case OP_INSTR: *type = scalar_type_of(op->types[0]); return true;
    case OP_WINDOW: *type = address_type(MEMORY_GM); return true;
    case OP_OFFSET:
    case OP_SLOT: *type = address_type(first ? first->memory : MEMORY_NONE); return true;
    default: /* any other gives an int, or must say what it gives */
        *type = scalar_type(TYPE_INT);
        return !op_has_trait(op, TRAIT_STRUCTURED);
    }
}

void text_real(Text *out, double value, bool single) {
    enum { MOST_DIGITS = 17 };
    char digits[40];
    if (fabs(value) < 1e9 && value == (double)(int64_t)value) {
        c_snprintf(digits, sizeof digits, "%.1f", value);
    } else {
        int precision = 0;
        do {
            c_snprintf(digits, sizeof digits, "%.*g", ++precision, value);
        } while (precision < MOST_DIGITS && read_real(digits, NULL, single) != value);
    }
    text_put(out, digits);
    if (isfinite(value) && !strpbrk(digits, ".e")) {
        text_put(out, ".0");
    }
}
