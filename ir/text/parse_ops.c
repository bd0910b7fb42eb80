/* Parses ops and blocks. Whether they make sense is left to the verifier. */
#include "ir/text/parse.h"
#include "support/numeric.h"

typedef VEC(Name) NameList;

static bool at_value(const IrScanner *s) {
    return *s->at == '%' || at_literal(s);
}

static Value *parse_value(IrParser *p) {
    if (at_literal(p->s)) {
        return ir_scan_literal(p->s, p->function);
    }
    if (*p->s->at != '%') {
        ir_scan_expected(p->s, "a value");
    }
    Name name = parse_name(p);
    Value *value = map_get_string(&p->values, name.text);
    if (!value) {
        ir_scan_error(p->s, name.loc, "'%%%s' is not defined here", name.text);
        return const_int(p->function, 0);
    }
    return value;
}

static void parse_operand(IrParser *p, Op *op) {
    op_add_operand(p->function, op, parse_value(p));
}

static void parse_operands(IrParser *p, Op *op) {
    do {
        parse_operand(p, op);
    } while (accept_char(p->s, ','));
}

static Type parse_type(IrParser *p) {
    IrScanner *s = p->s;
    static const TypeKind scalars[] = {TYPE_INT, TYPE_FLOAT};
    for (size_t i = 0; i < COUNT_OF(scalars); i++) {
        if (accept_word(s, scalar_kind_name(scalars[i]))) {
            return scalar_type(scalars[i]);
        }
    }
    if (accept_word(s, "address")) {
        expect_word(s, "in");
        return address_type(ir_scan_memory(s));
    }
    Type type = {.kind = TYPE_TILE, .elem = ir_scan_elem(s)};
    if (type.elem == ELEM_BOOL && *s->at != '[') {
        return scalar_type(TYPE_BOOL);
    }
    expect_char(s, '[');
    do {
        if (type.rank == MAX_RANK) {
            ir_scan_error(s, ir_scan_loc(s), "a tile may have at most %d axes", MAX_RANK);
            break;
        }
        type.axes[type.rank++] = parse_value(p);
    } while (accept_char(s, ','));
    expect_char(s, ']');
    type.memory = accept_word(s, "in") ? ir_scan_memory(s) : MEMORY_NONE;
    type.pitch = accept_word(s, "pitch") ? ir_scan_integer(s, 1, MAX_TENSOR_BYTES) : 0;
    return type;
}

static int64_t parse_step(IrScanner *s) {
    if (!accept_char(s, ':')) {
        return 0;
    }
    return accept_char(s, ':') ? ir_scan_integer(s, 1, INT64_MAX) : 1;
}

static void parse_access(IrParser *p, Op *op) {
    IrScanner *s = p->s;
    const SourceLoc loc = ir_scan_loc(s);
    int64_t *steps = NEW_ARRAY(p->function->arena, int64_t, MAX_RANK);
    op->steps = op_has_trait(op, TRAIT_STEPPED) ? steps : NULL;
    parse_operand(p, op);
    expect_char(s, '[');
    int count = 0;
    do {
        parse_operand(p, op);
        steps[count++] = op->steps ? parse_step(s) : 0;
    } while (count < MAX_RANK && accept_char(s, ','));
    expect_char(s, ']');
    if (count != op_operand(op, 0)->type.rank) {
        ir_scan_error(s, loc, "this has %d axes, but %d subscripts", op_operand(op, 0)->type.rank,
                      count);
    }
    if (op_has_trait(op, TRAIT_WRITES)) {
        expect_char(s, ',');
        parse_operand(p, op);
    } else if (op->steps && accept_word(s, "pad")) {
        parse_operand(p, op);
    } else if (op->kind == OP_WINDOW) {
        expect_word(s, "lengths");
        expect_char(s, '[');
        parse_operands(p, op);
        expect_char(s, ']');
    }
}

static void parse_carried(IrParser *p, Op *op, NameList *arguments) {
    expect_char(p->s, '(');
    do {
        VEC_PUSH(p->scratch, arguments, parse_name(p));
        const bool typed = accept_char(p->s, ':');
        const Type type = typed ? parse_type(p) : scalar_type(TYPE_INT);
        expect_char(p->s, '=');
        parse_operand(p, op);
        block_add_argument(p->function, op->bodies[0],
                           typed ? type : VEC_LAST(&op->operands)->type);
    } while (accept_char(p->s, ','));
    expect_char(p->s, ')');
}

static void parse_loop(IrParser *p, Op *op, NameList *arguments) {
    Block *body = op_add_body(p->function, op);
    do {
        VEC_PUSH(p->scratch, arguments, parse_name(p));
        block_add_argument(p->function, body, scalar_type(TYPE_INT));
        expect_char(p->s, '=');
        parse_operand(p, op);
        expect_word(p->s, "to");
        parse_operand(p, op);
        op_add_operand(p->function, op,
                       accept_word(p->s, "step") ? parse_value(p) : const_int(p->function, 1));
    } while (op->kind == OP_PARALLEL && accept_char(p->s, ','));
    if (op->kind == OP_FOR && accept_word(p->s, "carry")) {
        parse_carried(p, op, arguments);
    }
}

static int64_t parse_field_word(IrParser *p, const FieldInfo *field) {
    if (field->kind == FIELD_PIPE) {
        return ir_scan_pipe(p->s);
    }
    const char *prefix = field->kind == FIELD_VREG ? "v" : "p";
    for (int number = 0; number <= field->max; number++) {
        const char *word = field->kind == FIELD_COMPARE
                               ? compare_name((Compare)number)
                               : arena_printf(p->scratch, "%s%d", prefix, number);
        if (accept_word(p->s, word)) {
            return number;
        }
    }
    ir_scan_expected(p->s, field->kind == FIELD_COMPARE ? "a comparison" : "a register");
    return 0;
}

static Value *parse_field(IrParser *p, Op *op, const FieldInfo *field) {
    if (field->kind == FIELD_STRING) {
        op->text = arena_string(p->function->arena, ir_scan_string(p->s));
        return const_int(p->function, 0);
    }
    const bool has_words = field->kind == FIELD_PIPE || field->kind == FIELD_COMPARE ||
                           field->kind == FIELD_VREG || field->kind == FIELD_MREG;
    if (has_words && !at_value(p->s)) {
        return const_int(p->function, parse_field_word(p, field));
    }
    return parse_value(p);
}

/* The field that the next operand fills; the field count if there is none. */
static int next_field(const IrScanner *s, const InstrInfo *info, Value *const *values) {
    const bool named = at_word_and_equals(s);
    int index = 0;
    while (index < info->field_count &&
           (values[index] || (named && !at_word(s, info->fields[index].name)))) {
        index++;
    }
    return index;
}

static void parse_fields(IrParser *p, Op *op, const InstrInfo *info) {
    IrScanner *s = p->s;
    Value *values[MAX_FIELDS] = {0};
    for (int i = 0; i < info->field_count; i++) {
        values[i] = info->fields[i].kind == FIELD_RESULT ? const_int(p->function, 0) : NULL;
    }
    bool more = next_field(s, info, values) < info->field_count && *s->at != '\n';
    for (; more; more = accept_char(s, ',')) {
        const int index = next_field(s, info, values);
        if (index == info->field_count) {
            ir_scan_error(s, ir_scan_loc(s), "'%s' has no such field left to fill", info->mnemonic);
            return;
        }
        if (at_word_and_equals(s)) {
            expect_word(s, info->fields[index].name);
            expect_char(s, '=');
        }
        values[index] = parse_field(p, op, &info->fields[index]);
    }
    for (int i = 0; i < info->field_count; i++) {
        const FieldInfo *field = &info->fields[i];
        if (!values[i] && field->fallback == FIELD_REQUIRED) {
            ir_scan_error(s, op->loc, "'%s' needs its field '%s'", info->mnemonic, field->name);
        }
        op_add_operand(p->function, op,
                       values[i] ? values[i] : const_int(p->function, field->fallback));
    }
}

static void parse_instr(IrParser *p, Op *op, char *word) {
    const char *mnemonic = strsep(&word, ".");
    op->opcode = isa_named(mnemonic);
    const InstrInfo *info = isa_info(op->opcode);
    if (!info) {
        ir_scan_error(p->s, op->loc, "unknown op '%s'", mnemonic);
        return;
    }
    bool typed = true;
    for (int i = 0; i < info->type_count; i++) {
        op->types[i] = word ? elem_named(strsep(&word, ".")) : ELEM_NONE;
        typed = typed && op->types[i] != ELEM_NONE;
    }
    if (word || !typed) {
        static const char *const suffixes[] = {"no type suffix", "a type suffix, such as .f32",
                                               "two type suffixes, such as .f16.f32"};
        ir_scan_error(p->s, op->loc, "'%s' takes %s", mnemonic, suffixes[info->type_count]);
    }
    op->core = info->core;
    parse_fields(p, op, info);
}

static int64_t parse_attr_value(IrScanner *s, AttrForm form) {
    if (form == FORM_FLAG) {
        return 1;
    }
    expect_char(s, '=');
    if (form == FORM_ELEM) {
        return accept_word(s, elem_name(ELEM_NONE)) ? ELEM_NONE : ir_scan_elem(s);
    }
    if (form == FORM_F32) {
        return float_bits((float)ir_scan_number(s));
    }
    if (form == FORM_OP) {
        return op_kind_named(ir_scan_word(s, "the name of an op"));
    }
    return form == FORM_PIPE ? ir_scan_pipe(s) : ir_scan_integer(s, INT64_MIN, INT64_MAX);
}

static void parse_attrs(IrParser *p, Op *op) {
    IrScanner *s = p->s;
    while (at_word(s, NULL)) {
        if (accept_word(s, "on")) {
            op->core = ir_scan_core(s);
            continue;
        }
        AttrKey key = 0;
        while (key < ATTR_KEY_COUNT && !accept_word(s, attr_info(key)->name)) {
            key++;
        }
        if (key == ATTR_KEY_COUNT) {
            ir_scan_expected(s, "an attribute");
            return;
        }
        op_set_attr(p->function, op, key, parse_attr_value(s, attr_info(key)->form));
    }
}

static void parse_result_types(IrParser *p, Op *op, size_t count) {
    if (op->results.count == 0 && accept_char(p->s, ':')) {
        do {
            op_add_result(p->function, op, parse_type(p));
        } while (accept_char(p->s, ','));
    }
    Type type;
    if (op->results.count == 0) {
        for (size_t i = 0; i < count && !p->s->failed && (i == 0 || op->kind == OP_FOR) &&
                           implied_result_type(op, i, &type);
             i++) {
            op_add_result(p->function, op, type);
        }
    }
    if (op->results.count != count) {
        ir_scan_error(p->s, op->loc, "this op has %zu result name%s but %zu result type%s", count,
                      count == 1 ? "" : "s", op->results.count, op->results.count == 1 ? "" : "s");
    }
}

static void parse_after_name(IrParser *p, Op *op, NameList *arguments) {
    if (op->kind == OP_FOR || op->kind == OP_PARALLEL) {
        parse_loop(p, op, arguments);
    } else if (op_has_trait(op, TRAIT_SUBSCRIPTED)) {
        parse_access(p, op);
    } else if (op->kind == OP_BUFFER) {
        op_add_result(p->function, op, address_type(ir_scan_memory(p->s)));
        if (accept_word(p->s, "over")) {
            parse_operands(p, op);
        }
    } else if (at_value(p->s)) {
        parse_operands(p, op);
    }
    if (*p->s->at == '"') {
        op->text = arena_string(p->function->arena, ir_scan_string(p->s));
    }
}

static void end_with_yield(IrParser *p, Block *block) {
    if (block->parent && (!block->last || block->last->kind != OP_YIELD)) {
        Op *yield = op_new(p->function, OP_YIELD, block->parent->loc);
        block_insert(block, NULL, yield);
        VEC_PUSH(p->scratch, &p->locs, (PendingLoc){yield, 0, NO_LOC});
    }
}

static void parse_block(IrParser *p, Block *block, const NameList *arguments);

static void parse_bodies(IrParser *p, Op *op, const NameList *arguments) {
    parse_block(p, op->body_count ? op->bodies[0] : op_add_body(p->function, op), arguments);
    if (accept_word(p->s, "else")) {
        parse_block(p, op_add_body(p->function, op), &(NameList){0});
    } else if (op->kind == OP_IF) {
        end_with_yield(p, op_add_body(p->function, op));
    }
}

static void parse_op(IrParser *p, Block *block) {
    IrScanner *s = p->s;
    NameList results = {0};
    NameList arguments = {0};
    if (*s->at == '%') {
        do {
            VEC_PUSH(p->scratch, &results, parse_name(p));
        } while (accept_char(s, ','));
        expect_char(s, '=');
    }
    const SourceLoc loc = ir_scan_loc(s);
    char *word = ir_scan_word(s, "an op");
    const OpKind kind = op_kind_named(word);
    Op *op = op_new(p->function, kind == OP_KIND_COUNT ? OP_INSTR : kind, loc);
    block_insert(block, NULL, op);
    if (op->kind == OP_INSTR) {
        parse_instr(p, op, kind == OP_INSTR ? ir_scan_word(s, "a mnemonic") : word);
    } else {
        parse_after_name(p, op, &arguments);
    }
    parse_attrs(p, op);
    parse_result_types(p, op, results.count);
    parse_loc(p, op, 0, loc);
    if (op_has_trait(op, TRAIT_STRUCTURED)) {
        parse_bodies(p, op, &arguments);
    }
    for (size_t i = 0; i < results.count && !s->failed; i++) {
        bind_name(p, results.items[i], op->results.items[i]);
    }
    expect_line_end(s);
}

static void parse_block(IrParser *p, Block *block, const NameList *arguments) {
    IrScanner *s = p->s;
    if (++p->depth > IR_MAX_NESTING) {
        ir_scan_error(s, ir_scan_loc(s), "blocks may nest at most %d deep", IR_MAX_NESTING);
    }
    const size_t outer_names = p->scope.count;
    for (size_t i = 0; i < arguments->count; i++) {
        bind_name(p, arguments->items[i], block->arguments.items[i]);
    }
    expect_char(s, '{');
    skip_line_ends(s);
    while (*s->at && *s->at != '}') {
        parse_op(p, block);
    }
    expect_char(s, '}');
    end_with_yield(p, block);
    while (p->scope.count > outer_names) {
        map_put_string(&p->values, p->scope.items[--p->scope.count], NULL);
    }
    p->depth--;
}

void parse_function_body(IrParser *p) {
    parse_block(p, p->function->body, &(NameList){0});
}
