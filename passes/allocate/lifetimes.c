/* When each buffer is live, and whose bytes it may take. */
#include "passes/allocate/allocate.h"
#include "support/numeric.h"

#include <stdlib.h>

/* Far past any memory, and small enough that sums of them cannot overflow. */
#define SIZE_CEILING ((int64_t)1 << 36)

typedef struct Study {
    Pass *pass;
    Tenant **tenant_of; /* by op id */
    Span *span_of;      /* by op id, for units and for what has bodies */
    Span *phase_of;     /* by op id, at the top level */
    TenantList tenants;
    Pairer pairer;
    int position;
} Study;

static void number_block(Study *study, const Block *block) {
    FOR_EACH_OP (op, block) {
        study->span_of[op->id].first = ++study->position;
        for (int i = 0; i < op->body_count && !op_is_unit(op); i++) {
            number_block(study, op->bodies[i]);
        }
        study->position += op->body_count && !op_is_unit(op);
        study->span_of[op->id].last = study->position;
    }
}

static void find_phases(Study *study) {
    const Block *body = study->pass->function->body;
    int edge = 0;
    FOR_EACH_OP (op, body) {
        edge = op->kind == OP_SYNC_ALL ? study->span_of[op->id].first : edge;
        study->phase_of[op->id].first = edge + 1;
    }
    edge = study->position + 1;
    for (const Op *op = body->last; op; op = op->previous) {
        edge = op->kind == OP_SYNC_ALL ? study->span_of[op->id].first : edge;
        study->phase_of[op->id].last = edge - 1;
    }
}

static void widen(Span *span, Span more) {
    span->first = span->first && span->first < more.first ? span->first : more.first;
    span->last = span->last > more.last ? span->last : more.last;
}

static Tenant *new_tenant(const Study *study, Op *op, unsigned users) {
    Tenant *tenant = NEW(study->pass->scratch, Tenant);
    tenant->op = op;
    tenant->memory = buffer_memory(op);
    tenant->bytes = round_up(int_max(0, int_min(op_attr(op, ATTR_BYTES), SIZE_CEILING)),
                             int_max(1, study->pass->arch->memories[tenant->memory].alignment));
    tenant->min_slots = int_max(1, int_min(op_attr(op, ATTR_MIN_SLOTS), MAX_SLOTS));
    tenant->wanted_slots = int_max(tenant->min_slots, int_min(buffer_slots(op), MAX_SLOTS));
    tenant->slots = tenant->wanted_slots;
    tenant->crosses_pipes = users != 1U << PIPE_V || tenant->slots > 1;
    tenant->crosses_cores = users_cross_cores(users);
    tenant->depth = loop_depth(op->block);
    return tenant;
}

static void note_access(Study *study, Tenant *tenant, const Op *unit) {
    if (!tenant->used) {
        tenant->used = true;
        VEC_PUSH(study->pass->scratch, &study->tenants, tenant);
    }
    const Op *home = enclosing_loop(tenant->op->block);
    bool inside_home = !block_contains(unit->body_count ? unit->bodies[0] : NULL, tenant->op);
    const Op *statement = unit;
    Span span = study->span_of[unit->id];
    while (statement->block->parent) {
        inside_home &= statement->block != tenant->op->block;
        statement = statement->block->parent;
        span = inside_home && statement->kind == OP_FOR ? study->span_of[statement->id] : span;
    }
    const Span loop = home && study->span_of[home->id].first ? study->span_of[home->id] : span;
    /* A lagging reader takes contents from one iteration into later ones. */
    widen(&tenant->contents, tenant->min_slots > 1 ? loop : span);
    widen(&tenant->holds[HOLD_LOOP], loop);
    widen(&tenant->holds[HOLD_STATEMENT], study->span_of[statement->id]);
    widen(&tenant->holds[HOLD_PHASE], study->phase_of[statement->id]);
}

/* A tile that the source does not name is best known by the tensor that it comes from or goes to.
 */
static void name_after_tensor(const Effect *effects, int count) {
    for (int i = 0; i < count && count == 2; i++) {
        Value *buffer = op_result(effects[i].place);
        const Op *window = effects[1 - i].place;
        if (window->kind == OP_WINDOW && effects[i].place->kind == OP_BUFFER && !buffer->name) {
            buffer->name = op_operand(window, 0)->name;
        }
    }
}

static void study_unit(Study *study, const Op *unit) {
    study->pairer.last_loaded = NULL;
    for (const Op *op = unit; op; op = unit_walk_next(unit, op)) {
        Effect effects[MAX_FIELDS];
        const int count = instr_effects(study->pass->function, op, effects);
        for (int i = 0; i < count; i++) {
            if (study->tenant_of[effects[i].place->id]) {
                note_access(study, study->tenant_of[effects[i].place->id], unit);
            }
        }
        if (count) {
            name_after_tensor(effects, count);
            note_pairings(&study->pairer, op);
        }
    }
}

static void study_block(Study *study, const Block *block) {
    FOR_EACH_OP (op, block) {
        if (op_is_unit(op)) {
            study_unit(study, op);
            continue;
        }
        for (int i = 0; i < op->body_count; i++) {
            study_block(study, op->bodies[i]);
        }
    }
}

static void finish_tenant(const Study *study, Tenant *tenant) {
    tenant->holds[HOLD_CONTENTS] = tenant->contents;
    for (int hold = 0; hold < HOLD_COUNT; hold++) {
        if (!tenant->crosses_pipes) {
            tenant->holds[hold] = tenant->contents;
        }
    }
    for (size_t i = 0; i < tenant->op->operands.count; i++) {
        const Op *buffer = value_producer(op_operand(tenant->op, i), OP_BUFFER);
        Tenant *donor = buffer ? study->tenant_of[buffer->id] : NULL;
        if (donor && donor->memory == tenant->memory &&
            donor->contents.last == tenant->contents.first &&
            donor->contents.first < tenant->contents.first && donor->min_slots == 1 &&
            tenant->min_slots == 1) {
            VEC_PUSH(study->pass->scratch, &tenant->donors, donor);
        }
    }
}

static int by_first_access(const void *left, const void *right) {
    const Tenant *a = *(Tenant *const *)left;
    const Tenant *b = *(Tenant *const *)right;
    if (a->contents.first != b->contents.first) {
        return a->contents.first < b->contents.first ? -1 : 1;
    }
    return a->plot - b->plot;
}

TenantList find_tenants(Pass *pass, PairingList *pairings) {
    Function *function = pass->function;
    Study study = {.pass = pass,
                   .tenant_of = NEW_ARRAY(pass->scratch, Tenant *, function->op_count),
                   .span_of = NEW_ARRAY(pass->scratch, Span, function->op_count),
                   .phase_of = NEW_ARRAY(pass->scratch, Span, function->op_count)};
    study.pairer = (Pairer){.arena = pass->scratch, .tenant_of = study.tenant_of, .list = pairings};
    const uint16_t *users = find_buffer_users(function, pass->scratch);
    FOR_EACH_NESTED_OP (op, function->body) {
        if (op->kind == OP_BUFFER) {
            study.tenant_of[op->id] = new_tenant(&study, op, users[op->id]);
        }
    }
    number_block(&study, function->body);
    find_phases(&study);
    study_block(&study, function->body);
    for (size_t i = 0; i < study.tenants.count; i++) {
        study.tenants.items[i]->plot =
            (int)i; /* breaks ties, so that the order is the same everywhere */
        finish_tenant(&study, study.tenants.items[i]);
    }
    if (study.tenants.count) {
        qsort((void *)study.tenants.items, study.tenants.count, sizeof(Tenant *), by_first_access);
    }
    sort_pairings(pairings);
    return study.tenants;
}
