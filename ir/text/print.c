/* Prints a function as docs/ir.md describes. Invalid IR prints too, so that it can be looked at. */
#include "ir/operands.h"
#include "ir/text/syntax.h"
#include "ir/text/text.h"
#include "support/numeric.h"

#include <inttypes.h>
#include <math.h>

typedef struct IrPrinter {
    const Function *function;
    Text *out;
    Arena *scratch;
    const char **names; /* by value id */
    Map name_counts;
    size_t unnamed_count;
} IrPrinter;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* The name in characters that parse, less any endings like the ".1" that makes names unique. */
static const char *base_name(IrPrinter *p, const char *name) {
    char *base = arena_string(p->scratch, name);
    size_t length = 0;
    for (; base[length]; length++) {
        if (!is_name_char(base[length])) {
            base[length] = '_';
        }
    }
    for (size_t end = length; end && (is_digit(base[end - 1]) || base[end - 1] == '.'); end--) {
        if (base[end - 1] == '.') {
            base[end - 1] = '\0';
        }
    }
    return base;
}

static void name_value(IrPrinter *p, const Value *value) {
    const char *base = value->name ? base_name(p, value->name) : "";
    if (!*base || is_digit(*base)) {
        p->names[value->id] = arena_printf(p->scratch, "%zu", p->unnamed_count++);
        return;
    }
    size_t *count = map_get_string(&p->name_counts, base);
    if (count) {
        base = arena_printf(p->scratch, "%s.%zu", base, ++*count);
    } else {
        map_put_string(&p->name_counts, base, NEW(p->scratch, size_t));
    }
    p->names[value->id] = base;
}

static void print_constant(Text *out, const Value *value) {
    if (value->type.kind == TYPE_BOOL) {
        text_put(out, value->integer ? "true" : "false");
    } else if (value->type.kind == TYPE_INT) {
        text_printf(out, "%" PRId64, value->integer);
    } else if (isnan(value->real)) {
        text_printf(out, "nan(0x%08" PRIx32 ")", float_bits(value->real));
    } else {
        text_real(out, value->real, true);
    }
}

static void print_value(IrPrinter *p, const Value *value) {
    if (value && value_is_const(value)) {
        print_constant(p->out, value);
        return;
    }
    bool known = value && value->id < p->function->value_count && p->names[value->id];
    text_char(p->out, '%');
    text_put(p->out, known ? p->names[value->id] : "<undefined>");
}

static void define_value(IrPrinter *p, const Value *value) {
    name_value(p, value);
    print_value(p, value);
}

static void print_values(IrPrinter *p, Value *const *values, size_t from, size_t to) {
    for (size_t i = from; i < to; i++) {
        text_put(p->out, i > from ? ", " : "");
        print_value(p, values[i]);
    }
}

static void print_type(IrPrinter *p, const Type *type) {
    if (type->kind == TYPE_TILE) {
        text_printf(p->out, "%s[", elem_name(type->elem));
        print_values(p, type->axes, 0, (size_t)type->rank);
        text_char(p->out, ']');
    } else {
        text_put(p->out, scalar_kind_name(type->kind));
    }
    if (!type_is_scalar(type) && type->memory != MEMORY_NONE) {
        text_printf(p->out, " in %s", memory_name(type->memory));
    }
    if (type->kind == TYPE_TILE && type->pitch) {
        text_printf(p->out, " pitch %" PRId64, type->pitch);
    }
}

static void print_loc(Text *out, SourceLoc loc) {
    if (loc.line) {
        text_printf(out, " @%" PRIu32 ":%" PRIu32 "+%" PRIu32, loc.line, loc.column, loc.length);
    }
}

static void print_size(IrPrinter *p, const SizeExpr *size) {
    if (size->kind == SIZE_CONST) {
        text_printf(p->out, "%" PRId64, size->value);
    } else if (size->kind == SIZE_PARAM) {
        print_value(p, p->function->params.items[size->value]);
    } else {
        text_printf(p->out, "%s(", size_kind_name(size->kind));
        print_size(p, size->left);
        text_put(p->out, ", ");
        print_size(p, size->right);
        text_char(p->out, ')');
    }
}

static void print_param_number(Text *out, const char *word, const Param *param, Number value) {
    text_printf(out, " %s ", word);
    if (!elem_is_float(param->elem) && number_fits(value, ELEM_I64)) {
        text_printf(out, "%" PRId64, (int64_t)value);
    } else {
        text_real(out, (double)value, false);
    }
}

static void print_param(IrPrinter *p, const Value *value) {
    const Param *param = value_param(p->function, value);
    text_printf(p->out, "    %s ", param_kind_name(param->kind));
    print_value(p, value);
    if (param->kind != PARAM_DIM && param->kind != PARAM_STRIDE) {
        text_printf(p->out, ": %s", elem_name(param->elem));
    }
    if (param_is_tensor(param)) {
        for (int axis = 0; axis < param->rank; axis++) {
            text_put(p->out, axis ? ", " : "[");
            print_size(p, param->shape[axis]);
        }
        text_put(p->out, param->strided ? "] strided" : "]");
    }
    if (param->example_data) {
        text_put(p->out, " example ");
        text_quoted(p->out, param->example_data);
    }
    if (param->has_default) {
        print_param_number(p->out, "default", param, param->default_value);
    }
    if (param->has_example) {
        print_param_number(p->out, "example", param, param->example_value);
    }
    print_loc(p->out, param->loc);
}

static void print_header(IrPrinter *p) {
    const Function *function = p->function;
    text_printf(p->out, "npuir %d\nsource ", IR_FORMAT_VERSION);
    text_quoted(p->out, function->source.name ? function->source.name : "");
    text_char(p->out, '\n');
    if (function->last_pass) {
        text_printf(p->out, "after %s\n", function->last_pass);
    }
    if (function->skipped_pass) {
        text_printf(p->out, "without %s\n", function->skipped_pass);
    }
    if (function->part) {
        text_printf(p->out, "part %s\n", function->part->name);
    }
    if (function->uses_cube) {
        text_put(p->out, "uses_cube\n");
    }
    if (function->scratch_bytes) {
        text_printf(p->out, "scratch_bytes %" PRId64 "\n", function->scratch_bytes);
    }
    for (size_t i = 0; i < function->signature.fixed_dims.count; i++) {
        const FixedDim *dim = &function->signature.fixed_dims.items[i];
        text_printf(p->out, "fixed %s = %" PRId64 "\n", dim->name, dim->value);
    }
    for (size_t i = 0; i < function->params.count; i++) {
        name_value(p, function->params.items[i]);
    }
    text_printf(p->out, "\nkernel %s(", function->signature.kernel);
    for (size_t i = 0; i < function->params.count; i++) {
        text_put(p->out, i ? ",\n" : "\n");
        print_param(p, function->params.items[i]);
    }
    text_put(p->out, function->params.count ? "\n)" : ")");
}

static void print_operands(IrPrinter *p, const Op *op) {
    text_put(p->out, op->operands.count ? " " : "");
    print_values(p, op->operands.items, 0, op->operands.count);
}

/* `%x[%i, %j:, 0::2]`, and whatever follows the subscripts. */
static void print_access(IrPrinter *p, const Op *op) {
    const size_t count = op->operands.count;
    const size_t rank = count ? (size_t)op_operand(op, 0)->type.rank : 0;
    if (rank == 0 || count <= rank) {
        print_operands(p, op);
        return;
    }
    text_char(p->out, ' ');
    print_value(p, op_operand(op, 0));
    for (size_t axis = 0; axis < rank; axis++) {
        text_put(p->out, axis ? ", " : "[");
        print_value(p, access_start(op, (int)axis));
        int64_t step = op->steps ? op->steps[axis] : 0;
        if (step == 1) {
            text_char(p->out, ':');
        } else if (step) {
            text_printf(p->out, "::%" PRId64, step);
        }
    }
    text_char(p->out, ']');
    if (count > 1 + rank) {
        const char *separator = op_has_trait(op, TRAIT_WRITES) ? ", " : " pad ";
        text_put(p->out, op->kind == OP_WINDOW ? " lengths [" : separator);
        print_values(p, op->operands.items, 1 + rank, count);
        text_put(p->out, op->kind == OP_WINDOW ? "]" : "");
    }
}

static void print_range(IrPrinter *p, const Op *op, size_t index) {
    text_put(p->out, index ? ", " : " ");
    define_value(p, loop_induction(op, index));
    text_put(p->out, " = ");
    print_value(p, loop_lo(op, index));
    text_put(p->out, " to ");
    print_value(p, loop_hi(op, index));
    if (!value_is_int(loop_step(op, index), 1)) {
        text_put(p->out, " step ");
        print_value(p, loop_step(op, index));
    }
}

static void print_loop(IrPrinter *p, const Op *op) {
    const size_t count = op->body_count ? op->bodies[0]->arguments.count : 0;
    const size_t ranges = op->kind == OP_FOR ? 1 : count;
    if (count == 0 || op->operands.count != count + 2 * ranges) {
        print_operands(p, op);
        return;
    }
    for (size_t i = 0; i < ranges; i++) {
        print_range(p, op, i);
    }
    for (size_t i = ranges; i < count; i++) {
        const Value *argument = loop_carried(op, i - 1);
        const Value *initial = loop_initials(op)[i - 1];
        text_put(p->out, i == 1 ? " carry(" : ", ");
        define_value(p, argument);
        if (!types_equal(&argument->type, &initial->type)) {
            text_put(p->out, ": ");
            print_type(p, &argument->type);
        }
        text_put(p->out, " = ");
        print_value(p, initial);
    }
    text_put(p->out, count > ranges ? ")" : "");
}

static void print_field(IrPrinter *p, const Op *op, const FieldInfo *field, const Value *value) {
    const int64_t number = value->integer;
    const bool plain = value_is_int(value, number) && number >= 0 && number <= field->max;
    if (field->kind == FIELD_STRING) {
        text_quoted(p->out, op->text ? op->text : "");
    } else if (plain && field->kind == FIELD_PIPE) {
        text_put(p->out, pipe_name((Pipe)number));
    } else if (plain && field->kind == FIELD_COMPARE) {
        text_put(p->out, compare_name((Compare)number));
    } else if (plain && (field->kind == FIELD_VREG || field->kind == FIELD_MREG)) {
        text_printf(p->out, "%c%" PRId64, field->kind == FIELD_VREG ? 'v' : 'p', number);
    } else {
        print_value(p, value);
    }
}

/* Optional fields go by name, as do the numbers that follow an address. */
static void print_instr(IrPrinter *p, const Op *op, const InstrInfo *info) {
    text_put(p->out, op_kind_named(info->mnemonic) == OP_KIND_COUNT ? "" : "instr ");
    text_put(p->out, info->mnemonic);
    for (int i = 0; i < 2 && op->types[i] != ELEM_NONE; i++) {
        text_printf(p->out, ".%s", elem_name(op->types[i]));
    }
    const char *separator = " ";
    bool after_address = false;
    bool named = false;
    for (int i = 0; i < info->field_count; i++) {
        const FieldInfo *field = &info->fields[i];
        const bool optional = field->fallback != FIELD_REQUIRED;
        named = named || optional || (after_address && field->kind == FIELD_NUMBER);
        after_address = after_address || field_is_address(field);
        const Value *value = op_operand(op, (size_t)i);
        if (field->kind == FIELD_RESULT || (optional && value_is_int(value, field->fallback))) {
            continue;
        }
        text_printf(p->out, "%s%s%s", separator, named ? field->name : "", named ? "=" : "");
        print_field(p, op, field, value);
        separator = ", ";
    }
}

static void print_attr(Text *out, AttrKey key, int64_t value) {
    const AttrInfo *info = attr_info(key);
    const AttrForm form = attr_value_is_valid(key, value) ? info->form : FORM_NUMBER;
    if (form == FORM_FLAG && !value) {
        return;
    }
    text_printf(out, " %s", info->name);
    switch (form) {
    case FORM_FLAG: break;
    case FORM_NUMBER: text_printf(out, "=%" PRId64, value); break;
    case FORM_HEX: text_printf(out, "=0x%" PRIx64, (uint64_t)value); break;
    case FORM_F32:
        text_char(out, '=');
        text_real(out, float_from_bits((uint32_t)value), true);
        break;
    case FORM_ELEM: text_printf(out, "=%s", elem_name((Elem)value)); break;
    case FORM_OP: text_printf(out, "=%s", op_info((OpKind)value)->name); break;
    case FORM_PIPE: text_printf(out, "=%s", pipe_name((Pipe)value)); break;
    }
}

static void print_result_types(IrPrinter *p, const Op *op) {
    bool implied = true;
    for (size_t i = 0; i < op->results.count; i++) {
        const Type *type = &op->results.items[i]->type;
        Type guess;
        implied = implied && (type->kind != TYPE_TILE || op->kind == OP_FOR) &&
                  implied_result_type(op, i, &guess) && types_equal(type, &guess);
    }
    for (size_t i = 0; !implied && op->kind != OP_BUFFER && i < op->results.count; i++) {
        text_put(p->out, i ? ", " : " : ");
        print_type(p, &op->results.items[i]->type);
    }
}

static void print_name_and_operands(IrPrinter *p, const Op *op) {
    text_put(p->out, op_info(op->kind)->name);
    if (op->kind == OP_FOR || op->kind == OP_PARALLEL) {
        print_loop(p, op);
    } else if (op_has_trait(op, TRAIT_SUBSCRIPTED)) {
        print_access(p, op);
    } else {
        if (op->kind == OP_BUFFER && op->results.count) {
            text_printf(p->out, " %s%s", memory_name(op_result(op)->type.memory),
                        op->operands.count ? " over" : "");
        }
        print_operands(p, op);
    }
    if (op->text) {
        text_char(p->out, ' ');
        text_quoted(p->out, op->text);
    }
}

static bool is_bare_yield(const Op *op) {
    return op && op->kind == OP_YIELD && op->operands.count == 0;
}

static void print_block(IrPrinter *p, const Block *block, int depth);

static void print_op(IrPrinter *p, const Op *op, int depth) {
    text_printf(p->out, "%*s", 4 * depth, "");
    for (size_t i = 0; i < op->results.count; i++) {
        define_value(p, op->results.items[i]);
        text_put(p->out, i + 1 < op->results.count ? ", " : " = ");
    }
    const InstrInfo *info = op->kind == OP_INSTR ? isa_info(op->opcode) : NULL;
    if (info && op->operands.count == (size_t)info->field_count) {
        print_instr(p, op, info);
    } else {
        print_name_and_operands(p, op);
    }
    for (AttrKey key = 0; op->attrs.count && key < ATTR_KEY_COUNT; key++) {
        if (op_has_attr(op, key)) {
            print_attr(p->out, key, op_attr(op, key));
        }
    }
    if (op->core != (info ? info->core : CORE_ANY)) {
        text_printf(p->out, " on %s", core_name(op->core));
    }
    print_result_types(p, op);
    print_loc(p->out, op->loc);
    for (int i = 0; i < op->body_count; i++) {
        if (i == 0 || op->kind != OP_IF || !is_bare_yield(op->bodies[i]->first)) {
            text_put(p->out, i ? " else" : "");
            print_block(p, op->bodies[i], depth);
        }
    }
    text_char(p->out, '\n');
}

static void print_block(IrPrinter *p, const Block *block, int depth) {
    text_put(p->out, " {\n");
    FOR_EACH_OP (op, block) {
        if (op->next || !is_bare_yield(op)) {
            print_op(p, op, depth + 1);
        }
    }
    text_printf(p->out, "%*s}", 4 * depth, "");
}

void ir_print(const Function *function, Text *out) {
    Arena *scratch = arena_open_scratch(out->arena);
    IrPrinter printer = {.function = function,
                         .out = out,
                         .scratch = scratch,
                         .names = NEW_ARRAY(scratch, const char *, function->value_count),
                         .name_counts = {.arena = scratch}};
    print_header(&printer);
    print_block(&printer, function->body, 0);
    text_char(out, '\n');
    arena_close_scratch(scratch);
}
