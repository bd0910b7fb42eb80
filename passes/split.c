/* Split: separate the Cube program from the Vector program.
 *
 * Needs:      flags and barriers in place, and every instruction of a mixed kernel tagged with its
 *             core (a scalar load may be left to all).
 * Guarantees: a mixed kernel is two top-level regions, `if true` on the AIC and on the AIV, each
 *             with only the scalar code and control flow that it needs. A check runs on every core
 *             that has work in the nearest block with any. Other kernels only lose dead code.
 * Fails:      if one core needs a scalar that only the other can compute.
 */
#include "ir/instr.h"
#include "passes/pass.h"

/* A set of cores is a bit per core. */
enum { ON_AIV = 1 << CORE_AIV, ON_AIC = 1 << CORE_AIC, ON_BOTH = ON_AIV | ON_AIC };

typedef struct Need {
    const Value *value;
    unsigned cores;
} Need;

typedef struct Splitter {
    Pass *pass;
    uint8_t *value_barred, *op_barred; /* by id: the cores that cannot compute or run it */
    uint8_t *value_needed, *op_needed;
    VEC(Need) pending;
} Splitter;

static bool is_check(const Op *op) {
    return op->kind == OP_ASSERT || op->kind == OP_REQUIRE || op_may_trap(op);
}

/* The cores that must run an op for its effect. A scalar load matters only through its result. */
static unsigned workers_of(const Splitter *s, const Op *op) {
    if (op->kind != OP_PRINT && (op->kind != OP_INSTR || op->results.count)) {
        return 0;
    }
    if (!s->pass->function->uses_cube) {
        return ON_AIV;
    }
    if (op_core(op) != CORE_ANY) {
        return 1U << op_core(op);
    }
    return op->kind == OP_PRINT ? ON_AIC : ON_BOTH; /* a group has only one AIC to print */
}

static unsigned workers_in(const Splitter *s, const Block *block) {
    unsigned cores = 0;
    FOR_EACH_NESTED_OP (op, block) {
        cores |= workers_of(s, op);
    }
    return cores;
}

/* The operands that decide whether and how often an op's bodies run; all of any other op. */
static size_t control_count(const Op *op) {
    return op->kind == OP_FOR ? 3 : op->operands.count;
}

/* The scalars that flow into result `index` of a `for` or an `if`. */
static void carried_sources(const Op *op, size_t index, const Value *sources[2]) {
    sources[0] = op_operand(op->bodies[0]->last, index);
    sources[1] = op->kind == OP_FOR ? op_operand(op, 3 + index)
                                    : op_operand(op->bodies[op->body_count - 1]->last, index);
}

static unsigned barred_by_tag(const Splitter *s, const Op *op) {
    if (!s->pass->function->uses_cube) {
        return ON_AIC;
    }
    bool bound = op->body_count || op_has_trait(op, TRAIT_EFFECT);
    return bound && op->core != CORE_ANY ? ON_BOTH & ~(1U << op->core) : 0;
}

/* Returns whether a loop-carried value changed, which calls for another round. */
static bool spread_bars(Splitter *s, const Block *block, unsigned around) {
    bool changed = false;
    FOR_EACH_OP (op, block) {
        unsigned barred = around | barred_by_tag(s, op);
        for (size_t i = 0; i < control_count(op); i++) {
            barred |= s->value_barred[op_operand(op, i)->id];
        }
        s->op_barred[op->id] = (uint8_t)barred;
        for (int i = 0; i < op->body_count; i++) {
            changed |= spread_bars(s, op->bodies[i], barred);
        }
        for (size_t i = 0; i < op->results.count; i++) {
            uint8_t *result = &s->value_barred[op->results.items[i]->id];
            *result |= barred;
            if (op->body_count) {
                const Value *sources[2];
                carried_sources(op, i, sources);
                *result |= s->value_barred[sources[0]->id] | s->value_barred[sources[1]->id];
            }
            if (op->kind == OP_FOR) {
                uint8_t *argument = &s->value_barred[op->bodies[0]->arguments.items[i + 1]->id];
                changed |= (*result & ~*argument & ~barred) != 0;
                *argument = *result;
            }
        }
    }
    return changed;
}

static void need_value(Splitter *s, const Value *value, unsigned cores) {
    cores &= ~s->value_needed[value->id];
    if (value->op && cores) {
        s->value_needed[value->id] |= cores;
        VEC_PUSH(s->pass->scratch, &s->pending, (Need){value, cores});
    }
}

static void need_op(Splitter *s, const Op *op, unsigned cores) {
    for (; op && (cores & ~s->op_needed[op->id]); op = op->block->parent) {
        s->op_needed[op->id] |= cores;
        for (size_t i = 0; i < control_count(op); i++) {
            need_value(s, op_operand(op, i), cores);
        }
    }
}

static void need_sources(Splitter *s, Need need) {
    const Op *op = need.value->op;
    need_op(s, op, need.cores);
    int index = need.value->index - (need.value->kind == VALUE_ARGUMENT);
    if (op->body_count && index >= 0) {
        const Value *sources[2];
        carried_sources(op, (size_t)index, sources);
        need_value(s, sources[0], need.cores);
        need_value(s, sources[1], need.cores);
        need_value(s, op->results.items[index], need.cores);
    }
}

static void need_effects(Splitter *s, const Block *block, unsigned workers_around) {
    unsigned workers = workers_in(s, block);
    workers = workers ? workers : workers_around;
    FOR_EACH_OP (op, block) {
        unsigned able = ON_BOTH & ~s->op_barred[op->id];
        if (is_check(op)) {
            need_op(s, op, workers & able ? workers & able : able);
        } else if (op->kind == OP_ITERATION) {
            need_op(s, op, workers & able);
        } else {
            need_op(s, op, workers_of(s, op));
        }
        for (int i = 0; i < op->body_count; i++) {
            need_effects(s, op->bodies[i], workers);
        }
    }
}

static bool check_needs(const Splitter *s) {
    FOR_EACH_NESTED_OP (op, s->pass->function->body) {
        unsigned stuck = s->op_needed[op->id] & s->op_barred[op->id];
        if (stuck) {
            diag_error(s->pass->diags, op->loc,
                       "the %s core needs a scalar that only the other kind of core can compute",
                       stuck & ON_AIC ? "Cube" : "Vector");
            return false;
        }
    }
    return true;
}

/* Keeps the entries of `list` from `first` on whose result of `original` the core needs. */
static void keep_carried(const Splitter *s, const ValueList *results, unsigned core,
                         ValueList *list, size_t first) {
    size_t kept = first;
    for (size_t i = 0; i < results->count; i++) {
        if (s->value_needed[results->items[i]->id] & core) {
            list->items[kept++] = list->items[first + i];
        }
    }
    list->count = kept;
}

static void renumber(const ValueList *values) {
    for (size_t i = 0; i < values->count; i++) {
        values->items[i]->index = (int)i;
    }
}

/* Prunes `copy`, which is `original` or a clone of it, down to what the core needs. */
static void prune(const Splitter *s, const Op *original, Op *copy, unsigned core) {
    if (!(s->op_needed[original->id] & core) && original->kind != OP_YIELD) {
        op_remove(copy);
        return;
    }
    for (int i = 0; i < copy->body_count; i++) {
        const Op *twin = original->bodies[i]->first;
        FOR_EACH_OP_SAFE (inner, copy->bodies[i]) {
            const Op *next_twin = twin->next;
            prune(s, twin, inner, core);
            twin = next_twin;
        }
        keep_carried(s, &original->results, core, &copy->bodies[i]->last->operands, 0);
    }
    if (copy->kind == OP_FOR) {
        keep_carried(s, &original->results, core, &copy->operands, 3);
        keep_carried(s, &original->results, core, &copy->bodies[0]->arguments, 1);
        renumber(&copy->bodies[0]->arguments);
    }
    if (copy->body_count) {
        keep_carried(s, &original->results, core, &copy->results, 0);
        renumber(&copy->results);
    }
    if (copy->kind != OP_INSTR && copy->kind != OP_BUNDLE) {
        copy->core = CORE_ANY;
    }
}

static Block *add_region(Function *function, Core core) {
    Builder top = {.function = function, .block = function->body};
    Builder inside;
    build_if(&top, const_bool(function, true), &inside, NULL)->core = core;
    return inside.block;
}

static void build_regions(const Splitter *s) {
    Function *function = s->pass->function;
    OpList statements = {0};
    FOR_EACH_OP (op, function->body) {
        VEC_PUSH(s->pass->scratch, &statements, op);
    }
    Block *cube = add_region(function, CORE_AIC);
    Block *vector = add_region(function, CORE_AIV);
    Map mapping = {.arena = s->pass->scratch};
    for (size_t i = 0; i < statements.count; i++) {
        Op *op = statements.items[i];
        if (s->op_needed[op->id] & ON_AIC) {
            Op *copy = op_clone(function, op, &mapping);
            block_insert(cube, cube->last, copy);
            prune(s, op, copy, ON_AIC);
        }
        op_remove(op);
        block_insert(vector, vector->last, op);
        prune(s, op, op, ON_AIV);
    }
}

bool pass_split(Pass *pass) {
    Function *function = pass->function;
    Splitter s = {.pass = pass,
                  .value_barred = NEW_ARRAY(pass->scratch, uint8_t, function->value_count),
                  .op_barred = NEW_ARRAY(pass->scratch, uint8_t, function->op_count),
                  .value_needed = NEW_ARRAY(pass->scratch, uint8_t, function->value_count),
                  .op_needed = NEW_ARRAY(pass->scratch, uint8_t, function->op_count)};
    while (spread_bars(&s, function->body, 0)) {
    }
    need_effects(&s, function->body, ON_AIV);
    while (s.pending.count) {
        need_sources(&s, s.pending.items[--s.pending.count]);
    }
    if (!check_needs(&s)) {
        return false;
    }
    if (function->uses_cube) {
        build_regions(&s);
        return true;
    }
    FOR_EACH_OP_SAFE (op, function->body) {
        prune(&s, op, op, ON_AIV);
    }
    return true;
}
