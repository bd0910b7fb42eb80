/* Prints the loop form as C. A value with one use and no name of its own is written where it is
 * used, unless something with an effect lies between. */
#include "backend/host/c/source.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

enum { MOST_INLINE_DEPTH = 4, MOST_NAME_LENGTH = 40 };

/* C's precedence, as far as it saves parentheses that nobody would miss. */
typedef enum {
    BINDS_LOOSELY,
    BINDS_AS_SUM,
    BINDS_AS_PRODUCT,
    BINDS_AS_PREFIX,
    BINDS_TIGHTLY
} Precedence;

typedef struct Expression {
    const char *text;
    Precedence binding;
} Expression;

typedef struct NodeState {
    const char *name;
    uint32_t stretch; /* of straight-line code without effects */
    int depth;
    bool inlined;
} NodeState;

typedef struct Writer {
    Arena *arena;
    CPrelude prelude;
    Text code;
    NodeState *states; /* by node id */
    uint32_t stretches, names;
    int indent;
} Writer;

static Expression expression_of(Writer *w, const Node *node);

static void choose_inlined(Writer *w, const Body *body) {
    uint32_t stretch = ++w->stretches;
    for (size_t i = 0; i < body->nodes.count; i++) {
        const Node *node = body->nodes.items[i];
        NodeState *state = &w->states[node->id];
        state->stretch = stretch;
        /* These would evaluate an operand more than once, or in every thread. */
        bool repeats =
            node->kind == NODE_FOR || node->kind == NODE_SHUFFLE || node->kind == NODE_TEAM;
        for (size_t k = 0; k < node->operands.count && !repeats; k++) {
            const Node *operand = node_operand(node, k);
            NodeState *inner = &w->states[operand->id];
            bool plain = operand->kind == NODE_GET || operand->kind == NODE_SPLAT;
            if (inner->stretch == stretch && operand->uses == 1 && !operand->name &&
                operand->kind != NODE_ARRAY && (plain || inner->depth < MOST_INLINE_DEPTH)) {
                inner->inlined = true;
                state->depth =
                    inner->depth + !plain > state->depth ? inner->depth + !plain : state->depth;
            }
        }
        for (int k = 0; k < 2 && node->bodies[k]; k++) {
            choose_inlined(w, node->bodies[k]);
        }
        if (node_has_effect(node)) {
            stretch = ++w->stretches;
        }
    }
}

/* The number keeps it apart from keywords, macros and other names. */
static const char *declare(Writer *w, const Node *node) {
    Text name = {.arena = w->arena};
    for (const char *c = node->name ? node->name : ""; *c && name.length < MOST_NAME_LENGTH; c++) {
        if (isascii(*c) && (isalpha(*c) || (name.length && (isdigit(*c) || *c == '_')))) {
            text_char(&name, *c);
        }
    }
    bool like_a_macro = strncmp(text_string(&name), "M_", 2) == 0;
    text_printf(&name, "%s%s%u", name.length ? "_" : "t", like_a_macro ? "v" : "", ++w->names);
    w->states[node->id].name = name.bytes;
    const char *type =
        c_type(&w->prelude, node->kind == NODE_ARRAY ? scalar_of(node->type.lane) : node->type);
    return arena_printf(w->arena, "%s%s%s", type, type[strlen(type) - 1] == '*' ? "" : " ",
                        name.bytes);
}

static const char *bound(Writer *w, Expression expression, Precedence least) {
    return expression.binding < least ? arena_printf(w->arena, "(%s)", expression.text)
                                      : expression.text;
}

static Expression use(Writer *w, const Node *node) {
    const char *name = w->states[node->id].name;
    return name ? (Expression){name, BINDS_TIGHTLY} : expression_of(w, node);
}

static const char *operand_text(Writer *w, const Node *node, size_t index, Precedence least) {
    return bound(w, use(w, node_operand(node, index)), least);
}

static Expression float_literal(Writer *w, float value) {
    if (isnan(value) || isinf(value)) {
        const char *text = isnan(value) ? "NAN" : value < 0 ? "-INFINITY" : "INFINITY";
        return (Expression){text, BINDS_AS_PREFIX};
    }
    Text text = {.arena = w->arena};
    text_printf(&text, "%.9g", (double)value);
    text_put(&text, strpbrk(text.bytes, ".e") ? "f" : ".0f");
    return (Expression){text.bytes, BINDS_AS_PREFIX};
}

static Expression scalar_literal(Writer *w, const Node *node) {
    int64_t value = node->integer;
    if (node->type.lane == LANE_F32) {
        return float_literal(w, node->real);
    }
    if (node->type.lane == LANE_BOOL) {
        return (Expression){value ? "true" : "false", BINDS_TIGHTLY};
    }
    if (node->type.lane == LANE_U32) {
        return (Expression){arena_printf(w->arena, "%" PRId64 "u", value), BINDS_TIGHTLY};
    }
    if (value == INT64_MIN || value == INT32_MIN) {
        return (Expression){value == INT64_MIN ? "INT64_MIN" : "INT32_MIN", BINDS_TIGHTLY};
    }
    return (Expression){arena_printf(w->arena, "%" PRId64, value), BINDS_AS_PREFIX};
}

static Expression string_literal(Writer *w, const char *string) {
    Text text = {.arena = w->arena};
    text_char(&text, '"');
    for (const char *c = string; *c; c++) {
        unsigned char byte = (unsigned char)*c;
        if (byte < ' ' || byte > '~') {
            text_printf(&text, "\\%03o", byte);
        } else {
            text_printf(&text, "%s%c", strchr("\"\\?", byte) ? "\\" : "", byte);
        }
    }
    text_char(&text, '"');
    return (Expression){text.bytes, BINDS_TIGHTLY};
}

/* What a splat repeats, if it has no name of its own. */
static bool as_scalar(Writer *w, const Node *node, Expression *scalar) {
    if (node->kind == NODE_CONST) {
        *scalar = scalar_literal(w, node);
    } else if (node->kind == NODE_SPLAT && !w->states[node->id].name) {
        *scalar = use(w, node_operand(node, 0));
    } else {
        return false;
    }
    return true;
}

static Expression splat(Writer *w, const Node *node, Expression scalar) {
    const char *name = c_helper(&w->prelude, HELPER_SPLAT, node->type);
    const char *text = node->type.lane == LANE_BOOL
                           ? arena_printf(w->arena, "%s ? -1 : 0", bound(w, scalar, BINDS_AS_SUM))
                           : scalar.text;
    return (Expression){arena_printf(w->arena, "%s(%s)", name, text), BINDS_TIGHTLY};
}

static const char *variadic_cast(const Node *call, size_t index) {
    if (!call->callee || index < call->callee->params.count || !call->callee->variadic) {
        return "";
    }
    NodeType type = node_operand(call, index)->type;
    return type.pointer ? "" : type.lane == LANE_F32 ? "(double)" : "(long long)";
}

static Expression call(Writer *w, const char *name, const Node *node, size_t first) {
    Text text = {.arena = w->arena};
    text_printf(&text, "%s(", name);
    for (size_t i = first; i < node->operands.count; i++) {
        const char *cast = variadic_cast(node, i);
        text_printf(&text, "%s%s%s", i > first ? ", " : "", cast,
                    operand_text(w, node, i, *cast ? BINDS_AS_PREFIX : BINDS_LOOSELY));
    }
    text_char(&text, ')');
    return (Expression){text.bytes, BINDS_TIGHTLY};
}

static Expression helper(Writer *w, CHelper which, NodeType type, const Node *node) {
    return call(w, c_helper(&w->prelude, which, type), node, 0);
}

/* C itself spreads a scalar beside a vector. */
static Expression infix_of(Writer *w, const Node *x, const char *symbol, const Node *y,
                           Precedence binding) {
    Expression sides[2] = {{NULL, BINDS_TIGHTLY}, {NULL, BINDS_TIGHTLY}};
    bool spreads = x->type.lanes > 1 && x->type.lane != LANE_BOOL;
    if (spreads && !as_scalar(w, y, &sides[1])) {
        as_scalar(w, x, &sides[0]);
    }
    Precedence least = binding == BINDS_LOOSELY ? BINDS_AS_PREFIX : binding;
    const char *left = bound(w, sides[0].text ? sides[0] : use(w, x), least);
    const char *right = bound(w, sides[1].text ? sides[1] : use(w, y),
                              least == BINDS_AS_PREFIX ? least : least + 1);
    return (Expression){arena_printf(w->arena, "%s %s %s", left, symbol, right), binding};
}

static Expression infix(Writer *w, const Node *node, const char *symbol, Precedence binding) {
    return infix_of(w, node_operand(node, 0), symbol, node_operand(node, 1), binding);
}

static Expression prefix(Writer *w, const char *symbol, Expression operand) {
    bool doubled = symbol[0] == '-' && operand.text[0] == '-';
    const char *text = bound(w, operand, doubled ? BINDS_TIGHTLY : BINDS_AS_PREFIX);
    return (Expression){arena_printf(w->arena, "%s%s", symbol, text), BINDS_AS_PREFIX};
}

static Expression cast(Writer *w, const char *type, Expression operand) {
    return prefix(w, arena_printf(w->arena, "(%s)", type), operand);
}

static Expression unsigned_infix(Writer *w, const Node *node, const char *symbol) {
    const Node *y = node_operand(node, 1);
    const char *type = c_unsigned_type(&w->prelude, y->type);
    const char *left = cast(w, type, use(w, node_operand(node, 0))).text;
    const char *right = y->kind == NODE_CONST && y->integer >= 0 ? scalar_literal(w, y).text
                                                                 : cast(w, type, use(w, y)).text;
    Expression result = {arena_printf(w->arena, "%s %s %s", left, symbol, right), BINDS_LOOSELY};
    return node->kind == NODE_BELOW ? result : cast(w, c_type(&w->prelude, node->type), result);
}

/* The cast keeps a literal from being shifted as an int. */
static Expression shift_signed(Writer *w, const Node *node) {
    const Node *x = node_operand(node, 0);
    const char *left = cast(w, c_type(&w->prelude, x->type), use(w, x)).text;
    return (Expression){
        arena_printf(w->arena, "%s >> %s", left, operand_text(w, node, 1, BINDS_AS_PREFIX)),
        BINDS_LOOSELY};
}

/* Comparing vectors of i64 gives lanes of 64 bits, and a mask has 32. */
static Expression as_mask(Writer *w, const Node *node, Expression comparison) {
    if (node->type.lanes == 1 || node_operand(node, 0)->type.lane != LANE_I64) {
        return comparison;
    }
    return (Expression){arena_printf(w->arena, "__builtin_convertvector(%s, %s)", comparison.text,
                                     c_type(&w->prelude, node->type)),
                        BINDS_TIGHTLY};
}

static Expression arithmetic(Writer *w, const Node *node, CHelper wrapping, const char *symbol,
                             Precedence binding) {
    return node->wraps ? helper(w, wrapping, node->type, node) : infix(w, node, symbol, binding);
}

static Expression convert(Writer *w, const Node *node) {
    const Node *source = node_operand(node, 0);
    const char *type = c_type(&w->prelude, node->type);
    Expression value = use(w, source);
    if (node->type.lanes == 1) {
        return cast(w, type, source->type.pointer ? cast(w, "intptr_t", value) : value);
    }
    if (source->type.lane == LANE_BOOL) {
        value = prefix(w, "-", value);
        if (node->type.lane == LANE_I32) {
            return value;
        }
    }
    return (Expression){arena_printf(w->arena, "__builtin_convertvector(%s, %s)", value.text, type),
                        BINDS_TIGHTLY};
}

static Expression bitcast(Writer *w, const Node *node) {
    if (node->type.lanes > 1 || node->type.pointer) {
        return cast(w, c_type(&w->prelude, node->type), use(w, node_operand(node, 0)));
    }
    return helper(w, node->type.lane == LANE_F32 ? HELPER_FROM_BITS : HELPER_BITS,
                  scalar_of(LANE_F32), node);
}

/* A shuffle or the ramp, lane by lane. */
static Expression vector_literal(Writer *w, const Node *node) {
    int lanes = node->type.lanes;
    Text text = {.arena = w->arena};
    text_printf(&text, "(%s){", c_type(&w->prelude, node->type));
    for (int lane = 0; lane < lanes; lane++) {
        text_put(&text, lane ? ", " : "");
        if (node->kind == NODE_RAMP) {
            text_printf(&text, "%d", lane);
        } else {
            int from = node->order[lane];
            int width = node_operand(node, 0)->type.lanes;
            text_printf(&text, "%s[%d]",
                        operand_text(w, node, (size_t)(from / width), BINDS_TIGHTLY), from % width);
        }
    }
    text_char(&text, '}');
    return (Expression){text.bytes, BINDS_TIGHTLY};
}

static Expression subscript(Writer *w, const Node *node) {
    const char *base = operand_text(w, node, 0, BINDS_TIGHTLY);
    return (Expression){
        arena_printf(w->arena, "%s[%s]", base, operand_text(w, node, 1, BINDS_LOOSELY)),
        BINDS_TIGHTLY};
}

static Expression pointee(Writer *w, const Node *pointer) {
    bool indexed = pointer->kind == NODE_OFFSET && !w->states[pointer->id].name;
    return indexed ? subscript(w, pointer) : prefix(w, "*", use(w, pointer));
}

static Expression select_between(Writer *w, const Node *node) {
    if (node->type.lanes > 1) {
        return helper(w, HELPER_SELECT, node->type, node);
    }
    const char *condition = operand_text(w, node, 0, BINDS_AS_SUM);
    const char *when_true = operand_text(w, node, 1, BINDS_AS_SUM);
    /* Two literals would make an int of it. */
    const char *widen = node->type.lane == LANE_I64 && node_operand(node, 1)->kind == NODE_CONST &&
                                node_operand(node, 2)->kind == NODE_CONST
                            ? "(int64_t)"
                            : "";
    return (Expression){arena_printf(w->arena, "%s ? %s%s : %s", condition, widen, when_true,
                                     operand_text(w, node, 2, BINDS_AS_SUM)),
                        BINDS_LOOSELY};
}

static Expression multiply_add(Writer *w, const Node *node) {
    Expression product = infix(w, node, "*", BINDS_AS_PRODUCT);
    Expression addend = {NULL, BINDS_TIGHTLY};
    if (!as_scalar(w, node_operand(node, 2), &addend)) {
        addend = use(w, node_operand(node, 2));
    }
    return (Expression){
        arena_printf(w->arena, "%s + %s", product.text, bound(w, addend, BINDS_AS_PRODUCT)),
        BINDS_AS_SUM};
}

static Expression atomic(Writer *w, const char *name, const Node *node) {
    const char *plain = call(w, name, node, 0).text;
    return (Expression){
        arena_printf(w->arena, "%.*s, __ATOMIC_SEQ_CST)", (int)strlen(plain) - 1, plain),
        BINDS_TIGHTLY};
}

static Expression load(Writer *w, const Node *node) {
    if (node->type.lanes == 1) {
        return pointee(w, node_operand(node, 0));
    }
    return helper(w, node->operands.count == 1 ? HELPER_LOAD : HELPER_LOAD_MASKED, node->type,
                  node);
}

static Expression store(Writer *w, const Node *node) {
    NodeType value = node_operand(node, 1)->type;
    if (value.lanes > 1) {
        return helper(w, node->operands.count == 2 ? HELPER_STORE : HELPER_STORE_MASKED, value,
                      node);
    }
    const char *place = pointee(w, node_operand(node, 0)).text;
    return (Expression){
        arena_printf(w->arena, "%s = %s", place, operand_text(w, node, 1, BINDS_LOOSELY)),
        BINDS_LOOSELY};
}

/* Of a gather or a scatter, whose last operand but one is its spacing. */
static bool has_offsets(const Node *node) {
    return node_operand(node, node->operands.count - 2)->type.lanes > 1;
}

static Expression expression_of(Writer *w, const Node *node) {
    bool logical = node->type.lane == LANE_BOOL && node->type.lanes == 1;
    switch (node->kind) {
    case NODE_CONST:
        return node->type.lanes == 1 ? scalar_literal(w, node)
                                     : splat(w, node, scalar_literal(w, node));
    case NODE_STRING: return string_literal(w, node->text);
    case NODE_RAMP:
    case NODE_SHUFFLE: return vector_literal(w, node);
    case NODE_ADD: return arithmetic(w, node, HELPER_ADD, "+", BINDS_AS_SUM);
    case NODE_SUB: return arithmetic(w, node, HELPER_SUB, "-", BINDS_AS_SUM);
    case NODE_MUL: return arithmetic(w, node, HELPER_MUL, "*", BINDS_AS_PRODUCT);
    case NODE_DIV: return infix(w, node, "/", BINDS_AS_PRODUCT);
    case NODE_REM:
        return node->type.lane == LANE_F32 ? helper(w, HELPER_FMOD, node->type, node)
                                           : infix(w, node, "%", BINDS_AS_PRODUCT);
    case NODE_UNSIGNED_DIV: return unsigned_infix(w, node, "/");
    case NODE_AND: return infix(w, node, logical ? "&&" : "&", BINDS_LOOSELY);
    case NODE_OR: return infix(w, node, logical ? "||" : "|", BINDS_LOOSELY);
    case NODE_XOR: return infix(w, node, "^", BINDS_LOOSELY);
    case NODE_SHIFT_LEFT: return unsigned_infix(w, node, "<<");
    case NODE_SHIFT_RIGHT: return unsigned_infix(w, node, ">>");
    case NODE_SHIFT_RIGHT_SIGNED: return shift_signed(w, node);
    case NODE_MIN: return helper(w, HELPER_MIN, node->type, node);
    case NODE_MAX: return helper(w, HELPER_MAX, node->type, node);
    case NODE_EQ: return as_mask(w, node, infix(w, node, "==", BINDS_LOOSELY));
    case NODE_NE: return as_mask(w, node, infix(w, node, "!=", BINDS_LOOSELY));
    case NODE_LT: return as_mask(w, node, infix(w, node, "<", BINDS_LOOSELY));
    case NODE_LE: return as_mask(w, node, infix(w, node, "<=", BINDS_LOOSELY));
    case NODE_BELOW: return as_mask(w, node, unsigned_infix(w, node, "<"));
    case NODE_NOT: {
        Expression negation = prefix(w, logical ? "!" : "~", use(w, node_operand(node, 0)));
        negation.binding = BINDS_AS_PRODUCT; /* compilers warn about `!a == b` */
        return negation;
    }
    case NODE_NEG: return prefix(w, "-", use(w, node_operand(node, 0)));
    case NODE_SQRT: return helper(w, HELPER_SQRT, node->type, node);
    case NODE_POW: return helper(w, HELPER_POW, node->type, node);
    case NODE_MULTIPLY_ADD: return multiply_add(w, node);
    case NODE_ANY: return helper(w, HELPER_ANY, node_operand(node, 0)->type, node);
    case NODE_SELECT: return select_between(w, node);
    case NODE_CONVERT: return convert(w, node);
    case NODE_BITCAST: return bitcast(w, node);
    case NODE_SPLAT: return splat(w, node, use(w, node_operand(node, 0)));
    case NODE_EXTRACT: return subscript(w, node);
    case NODE_OFFSET: return infix(w, node, "+", BINDS_AS_SUM);
    case NODE_GET:
    case NODE_VARIABLE: return use(w, node_operand(node, 0));
    case NODE_CALL: return call(w, node->callee->name, node, 0);
    case NODE_LOAD: return load(w, node);
    case NODE_STORE: return store(w, node);
    case NODE_GATHER:
        return helper(w, has_offsets(node) ? HELPER_GATHER_AT : HELPER_GATHER, node->type, node);
    case NODE_SCATTER:
        return helper(w, has_offsets(node) ? HELPER_SCATTER_AT : HELPER_SCATTER,
                      node_operand(node, 1)->type, node);
    case NODE_ATOMIC_LOAD: return atomic(w, "__atomic_load_n", node);
    case NODE_ATOMIC_ADD: return atomic(w, "__atomic_fetch_add", node);
    case NODE_ATOMIC_SWAP: return helper(w, HELPER_SWAP, node_operand(node, 2)->type, node);
    /* Statements and names. */
    case NODE_PARAM:
    case NODE_ARRAY:
    case NODE_SET:
    case NODE_TEAM:
    case NODE_FOR:
    case NODE_FOREVER:
    case NODE_BREAK:
    case NODE_IF:
    case NODE_RETURN:
    case NODE_COMMENT:
    /* What host_cpu_for_c rules out. */
    case NODE_DOT:
    case NODE_SCALE:
    case NODE_AMX:
    case NODE_FROM_HALF:
    case NODE_TO_HALF:
    case NODE_STREAM:
    case NODE_FENCE:
    case NODE_PREFETCH: break;
    }
    UNEXPECTED(w->arena, "a node that is no C expression");
}

static void line(Writer *w, const char *format, ...) PRINTF_LIKE(2, 3);

static void line(Writer *w, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *text = arena_vprintf(w->arena, format, args);
    va_end(args);
    text_printf(&w->code, "%*s%s\n", 4 * w->indent, "", text);
}

static void write_comment(Writer *w, const char *comment) {
    Text text = {.arena = w->arena};
    c_comment_text(&text, comment);
    line(w, "/* %s */", text_string(&text));
}

static void write_body(Writer *w, const Body *body);

static void write_bodies(Writer *w, const Node *node) {
    write_body(w, node->bodies[0]);
    if (node->bodies[1] && node->bodies[1]->nodes.count) {
        line(w, "} else {");
        write_body(w, node->bodies[1]);
    }
    line(w, "}");
}

static void write_for(Writer *w, const Node *node) {
    const char *declared = declare(w, node);
    const char *index = w->states[node->id].name;
    const char *step = node_is_int(node_operand(node, 2), 1)
                           ? "++"
                           : arena_printf(w->arena, " += %s", use(w, node_operand(node, 2)).text);
    line(w, "for (%s = %s; %s < %s; %s%s) {", declared, use(w, node_operand(node, 0)).text, index,
         use(w, node_operand(node, 1)).text, index, step);
    write_bodies(w, node);
}

static void write_statement(Writer *w, const Node *node) {
    const char *first = node->kind == NODE_IF || node->kind == NODE_TEAM ||
                                node->kind == NODE_SET ||
                                (node->kind == NODE_RETURN && node->operands.count)
                            ? use(w, node_operand(node, 0)).text
                            : NULL;
    switch (node->kind) {
    case NODE_COMMENT: write_comment(w, node->text); return;
    case NODE_ARRAY: line(w, "%s[%" PRId64 "] = {0};", declare(w, node), node->integer); return;
    case NODE_SET: line(w, "%s = %s;", first, use(w, node_operand(node, 1)).text); return;
    case NODE_RETURN: line(w, "return%s%s;", first ? " " : "", first ? first : ""); return;
    case NODE_FOR: write_for(w, node); return;
    case NODE_BREAK: line(w, "break;"); return;
    case NODE_FOREVER:
        line(w, "for (;;) {");
        write_bodies(w, node);
        return;
    case NODE_IF:
        line(w, "if (%s) {", first);
        write_bodies(w, node);
        return;
    case NODE_TEAM:
        text_printf(&w->code, "#ifdef _OPENMP\n#pragma omp parallel if (%s)\n#else\n", first);
        line(w, "(void)%s;", first);
        text_put(&w->code, "#endif\n");
        line(w, "%s;", call(w, node->callee->name, node, 1).text);
        return;
    default: break; /* any other is an expression */
    }
    const char *value = expression_of(w, node).text;
    if (node->uses) {
        line(w, "%s = %s;", declare(w, node), value);
    } else {
        line(w, "%s;", value);
    }
}

static void write_body(Writer *w, const Body *body) {
    w->indent++;
    for (size_t i = 0; i < body->nodes.count; i++) {
        if (!w->states[body->nodes.items[i]->id].inlined) {
            write_statement(w, body->nodes.items[i]);
        }
    }
    w->indent--;
}

static void write_routine(Writer *w, const Routine *routine) {
    Text params = {.arena = w->arena};
    w->names = 0;
    for (size_t i = 0; i < routine->params.count; i++) {
        text_put(&params, !i ? "" : i % 4 ? ", " : ",\n        ");
        text_put(&params, declare(w, routine->params.items[i]));
    }
    text_char(&w->code, '\n');
    if (routine->comment) {
        write_comment(w, routine->comment);
    }
    bool exported = routine->linkage == ROUTINE_EXPORTED;
    line(w, "%s%s %s(%s) {",
         exported                              ? ""
         : routine->linkage == ROUTINE_FORMULA ? "static inline "
                                               : "static ",
         exported ? "int" : c_type(&w->prelude, routine->result), routine->name,
         params.length ? params.bytes : "void");
    for (size_t i = 0; i < routine->params.count; i++) {
        if (!routine->params.items[i]->uses) {
            line(w, "    (void)%s;", use(w, routine->params.items[i]).text);
        }
    }
    choose_inlined(w, &routine->body);
    write_body(w, &routine->body);
    line(w, "}");
}

void host_write_c(const LoweredKernel *kernel, Text *out) {
    const LoopModule *module = &kernel->module;
    Arena *arena = module->arena;
    Writer w = {.arena = arena,
                .prelude = {{.arena = arena}, {.arena = arena}, {.arena = arena}},
                .code = {.arena = arena},
                .states = NEW_ARRAY(arena, NodeState, module->node_count)};
    for (size_t i = 0; i < module->routines.count; i++) {
        const Routine *routine = module->routines.items[i];
        if (routine->reachable && routine->linkage != ROUTINE_IMPORTED) {
            write_routine(&w, routine);
        }
    }
    text_printf(out,
                "/* The kernel %s, compiled by npucc. Build it with GCC or Clang:\n"
                " *     cc -std=c11 -O2 -fopenmp ... -lm\n"
                " * Without -fopenmp it runs on one thread. -ffast-math would make it wrong. */\n"
                "#include <math.h>\n#include <stdbool.h>\n#include <stdint.h>\n"
                "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n%s\n",
                kernel->signature->kernel,
                loop_find_routine(module, "sched_yield") ? "#include <sched.h>\n" : "");
    if (loop_find_routine(module, HOST_THREADS_NAME)) {
        text_put(out, "#ifdef _OPENMP\nint " HOST_THREADS_NAME "(void);\n"
                      "#else\n#define " HOST_THREADS_NAME "() 1\n#endif\n\n");
    }
    c_declaration(kernel, out);
    text_printf(out, "%s%s%s%s", w.prelude.types.length ? "\n" : "", text_string(&w.prelude.types),
                text_string(&w.prelude.helpers), text_string(&w.code));
}
