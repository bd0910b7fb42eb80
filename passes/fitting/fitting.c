/* Which statement an op belongs to, and which remedy that statement takes next. */
#include "passes/fitting/fitting.h"

#include <math.h>

/* The tiles' share falls in proportion to the overflow. It falls at least this far, so that the
 * next choice differs, and no further than that, since smaller tiles need less scratch too. */
#define GENTLEST_CUT 0.75
#define DEEPEST_CUT 0.4
enum { MAX_SHRINKS_FOR_SLOTS = 2 };

typedef struct StatementFit {
    SourceLoc loc;
    int levels[REMEDY_COUNT];
    Memory causes[REMEDY_COUNT];
    double tile_shares[MEMORY_COUNT];
    bool offered[REMEDY_COUNT]; /* in the latest run */
    SourceLoc offered_at[REMEDY_COUNT];
    int last_taken; /* -1: none. REMEDY_COUNT: its last was not enough, and another's followed */
    Map variants;   /* by their numbers, each a statement of its own */
} StatementFit;

typedef VEC(StatementFit *) StatementFits;

typedef struct Shortage {
    Memory memory;
    double cut;
    StatementFits statements;
} Shortage;

struct Fitting {
    Arena *arena;
    StatementFits statements; /* the first is the code between the loops */
    Map by_loc;               /* to a statement, or to the Fitting if several share the place */
    VEC(Shortage) shortages, sheddings;
    int64_t shed_bytes;
};

enum { UB = 1 << MEMORY_UB, L1 = 1 << MEMORY_L1, ANY = (1 << MEMORY_COUNT) - 1 };

static const struct {
    unsigned memories;
    const char *words;
} remedies[REMEDY_COUNT] = {
#define REMEDY(id, memories, words) {memories, words},
#define DOSE(...)
#include "passes/fitting/remedies.def"
#undef DOSE
#undef REMEDY
};

static const struct {
    Remedy remedy;
    int level;
} doses[] = {
#define DOSE(id, level) {REMEDY_##id, level},
#define REMEDY(id, ...) DOSE(id, 1)
#include "passes/fitting/remedies.def"
#undef DOSE
#undef REMEDY
};

static StatementFit *add_statement(Fitting *fitting, SourceLoc loc) {
    StatementFit *statement = NEW(fitting->arena, StatementFit);
    *statement =
        (StatementFit){.loc = loc, .last_taken = -1, .variants = {.arena = fitting->arena}};
    for (int memory = 0; memory < MEMORY_COUNT; memory++) {
        statement->tile_shares[memory] = 1;
    }
    VEC_PUSH(fitting->arena, &fitting->statements, statement);
    return statement;
}

static void *owner_of(const Fitting *fitting, const Op *op) {
    SourceLoc loc = op->loc;
    loc.variant = 0;
    return map_get(&fitting->by_loc, &loc, sizeof loc);
}

static void claim(Fitting *fitting, const Op *op, StatementFit *statement) {
    const void *owner = owner_of(fitting, op);
    if (owner != statement && owner != fitting) {
        map_put(&fitting->by_loc, &op->loc, sizeof op->loc, owner ? (void *)fitting : statement);
    }
    for (int i = 0; i < op->body_count; i++) {
        FOR_EACH_OP (inner, op->bodies[i]) {
            claim(fitting, inner, statement);
        }
    }
}

Fitting *fitting_new(Arena *arena, const Function *function) {
    Fitting *fitting = NEW(arena, Fitting);
    *fitting = (Fitting){.arena = arena, .by_loc = {.arena = arena}};
    StatementFit *between = add_statement(fitting, NO_LOC);
    FOR_EACH_STATEMENT(op, function) {
        if (op_attr(op, ATTR_TOP_LEVEL)) {
            continue;
        }
        StatementFit *statement = between;
        if (op->body_count) {
            /* A fn that is called twice brings the same loop twice. */
            StatementFit *twin = owner_of(fitting, op);
            const bool is_twin = twin && (void *)twin != fitting && twin != between;
            statement = is_twin ? twin : add_statement(fitting, op->loc);
        }
        claim(fitting, op, statement);
    }
    return fitting;
}

/* Passes keep an op's place in the source, wherever they move it and whatever they make of it. A
 * place in a fn may serve several statements, and then the ops around it decide. */
static StatementFit *original_of(const Fitting *fitting, const Op *op) {
    for (; op; op = op->block ? op->block->parent : NULL) {
        void *owner = owner_of(fitting, op);
        if (owner && owner != fitting) {
            return owner;
        }
    }
    return fitting->statements.items[0];
}

static StatementFit *variant_of(Fitting *fitting, const Op *op, uint32_t number) {
    StatementFit *original = original_of(fitting, op);
    StatementFit *variant =
        number ? map_get(&original->variants, &number, sizeof number) : original;
    if (!variant) {
        variant = add_statement(fitting, original->loc);
        variant->loc.variant = number;
        map_put(&original->variants, &number, sizeof number, variant);
    }
    return variant;
}

uint32_t op_variant(const Op *op) {
    while (!op->loc.variant && op->block && op->block->parent) {
        op = op->block->parent;
    }
    return op->loc.variant;
}

static StatementFit *statement_of(Fitting *fitting, const Op *op) {
    return variant_of(fitting, op, op_variant(op));
}

int remedy_level(Fitting *fitting, const Op *op, Remedy remedy) {
    return statement_of(fitting, op)->levels[remedy];
}

int offer_remedy(Fitting *fitting, const Op *op, Remedy remedy) {
    StatementFit *statement = statement_of(fitting, op);
    if (!statement->offered[remedy]) {
        statement->offered_at[remedy] = op->loc;
    }
    statement->offered[remedy] = true;
    return statement->levels[remedy];
}

bool may_have_variant(Fitting *fitting, const Op *op, uint32_t number) {
    StatementFit *variant = variant_of(fitting, op, number);
    variant->offered[REMEDY_NO_VARIANT] = true;
    variant->offered_at[REMEDY_NO_VARIANT] = op->loc;
    return !variant->levels[REMEDY_NO_VARIANT];
}

double tile_share(Fitting *fitting, const Op *op, Memory memory) {
    return statement_of(fitting, op)->tile_shares[memory];
}

static void blame(Fitting *fitting, Shortage *shortage, const Op *op) {
    StatementFit *statement = statement_of(fitting, op);
    for (size_t i = 0; i < shortage->statements.count; i++) {
        if (shortage->statements.items[i] == statement) {
            return;
        }
    }
    VEC_PUSH(fitting->arena, &shortage->statements, statement);
}

/* `cut` computes pieces of one statement's tiles in the loops of another, or just before a variant
 * of such a loop. Their sizes are then that loop's to change. */
static void blame_surroundings(Fitting *fitting, Shortage *shortage, const Op *buffer) {
    for (const Block *block = buffer->block; block->parent; block = block->parent->block) {
        if (!op_attr(block->parent, ATTR_TOP_LEVEL)) {
            blame(fitting, shortage, block->parent);
            continue;
        }
        FOR_EACH_OP (op, block) {
            if (op->loc.variant && block == block->parent->bodies[0]) {
                blame(fitting, shortage, op);
            }
        }
    }
    /* A variant that is known to be the one taken has lost its branch. */
    for (const Op *op = buffer; op && block_is_top_level(op->block); op = op->next) {
        if (op->loc.variant) {
            blame(fitting, shortage, op);
            break;
        }
    }
}

void note_overflow(Fitting *fitting, const Overflow *overflow) {
    const double cut = (double)overflow->capacity / fmax((double)overflow->wanted, 1);
    Shortage shortage = {overflow->memory, fmax(fmin(cut, GENTLEST_CUT), DEEPEST_CUT), {0}};
    for (size_t i = 0; i < overflow->buffers.count; i++) {
        blame(fitting, &shortage, overflow->buffers.items[i]);
    }
    for (size_t i = 0; i < overflow->buffers.count; i++) {
        blame_surroundings(fitting, &shortage, overflow->buffers.items[i]);
    }
    if (overflow->shed) {
        VEC_PUSH(fitting->arena, &fitting->sheddings, shortage);
    } else {
        VEC_PUSH(fitting->arena, &fitting->shortages, shortage);
    }
}

void note_shed_bytes(Fitting *fitting, int64_t bytes) {
    fitting->shed_bytes += bytes;
}

void fitting_begin_run(Fitting *fitting) {
    fitting->shortages.count = fitting->sheddings.count = 0;
    fitting->shed_bytes = 0;
    for (size_t i = 0; i < fitting->statements.count; i++) {
        memset(fitting->statements.items[i]->offered, 0, sizeof(bool[REMEDY_COUNT]));
    }
}

bool fitting_overflowed(const Fitting *fitting) {
    return fitting->shortages.count > 0;
}

static void take(StatementFit *statement, Remedy remedy, const Shortage *shortage) {
    if (remedy == REMEDY_NO_VARIANT) {
        memset(statement->levels, 0, sizeof statement->levels);
    }
    for (size_t i = 0; i < shortage->statements.count; i++) {
        StatementFit *other = shortage->statements.items[i];
        if (other != statement && other->last_taken >= 0) {
            other->last_taken = REMEDY_COUNT;
        }
    }
    statement->levels[remedy]++;
    statement->causes[remedy] = shortage->memory;
    statement->last_taken = (int)remedy;
    if (remedy == REMEDY_SMALLER_TILES) {
        statement->tile_shares[shortage->memory] *= shortage->cut;
    }
}

static bool take_remedy(const Shortage *shortage) {
    for (size_t dose = 0; dose < COUNT_OF(doses); dose++) {
        const Remedy remedy = doses[dose].remedy;
        for (size_t i = 0; i < shortage->statements.count; i++) {
            StatementFit *statement = shortage->statements.items[i];
            if (statement->offered[remedy] && statement->levels[remedy] < doses[dose].level &&
                (remedies[remedy].memories & 1U << shortage->memory)) {
                take(statement, remedy, shortage);
                return true;
            }
        }
    }
    return false;
}

bool fitting_take_remedies(Fitting *fitting) {
    bool taken = false;
    for (size_t i = 0; i < fitting->shortages.count; i++) {
        taken = take_remedy(&fitting->shortages.items[i]) || taken;
    }
    return taken;
}

/* A statement that overflowed once has had its tiles chosen on a wrong estimate. If it now fits
 * only by shedding slots, the next size down is usually much faster. */
static bool shrink_for_slots(Fitting *fitting, bool (*fits)(void *user), void *user) {
    for (size_t i = 0; i < fitting->sheddings.count; i++) {
        const Shortage shortage = fitting->sheddings.items[i];
        for (size_t k = 0; k < shortage.statements.count; k++) {
            StatementFit *statement = shortage.statements.items[k];
            const StatementFit before = *statement;
            if (before.last_taken < 0 || !before.offered[REMEDY_SMALLER_TILES]) {
                continue;
            }
            take(statement, REMEDY_SMALLER_TILES, &shortage);
            if (fits(user)) {
                return true;
            }
            *statement = before;
            fits(user);
            return false;
        }
    }
    return false;
}

/* Tiles shrink in vain while something else is what overflows. Once a later remedy has dealt with
 * that, they get back as much of their share as fits. */
static void regrow_tiles(StatementFit *statement, bool (*fits)(void *user), void *user) {
    enum { STEPS = 3 };
    const StatementFit shrunk = *statement;
    const int least = shrunk.last_taken == REMEDY_COUNT ? 1 : STEPS;
    if (shrunk.levels[REMEDY_SMALLER_TILES] < least || shrunk.last_taken == REMEDY_SMALLER_TILES) {
        return;
    }
    for (int step = 0; step < STEPS; step++) {
        for (int memory = 0; memory < MEMORY_COUNT; memory++) {
            statement->tile_shares[memory] = pow(shrunk.tile_shares[memory], (double)step / STEPS);
        }
        statement->levels[REMEDY_SMALLER_TILES] =
            shrunk.levels[REMEDY_SMALLER_TILES] * step / STEPS;
        if (fits(user)) {
            return;
        }
    }
    statement->levels[REMEDY_SMALLER_TILES] = shrunk.levels[REMEDY_SMALLER_TILES];
    memcpy(statement->tile_shares, shrunk.tile_shares, sizeof shrunk.tile_shares);
    fits(user);
}

typedef struct TakenRemedy {
    int *level;
    int taken;
} TakenRemedy;

typedef VEC(TakenRemedy) TakenRemedies;

typedef struct Undoer {
    const Fitting *fitting;
    bool (*fits)(void *user);
    void *user;
    int64_t shed_bytes; /* with every remedy; undoing one is not worth more of them */
} Undoer;

static bool try_without(const Undoer *u, const TakenRemedy *list, size_t count) {
    for (size_t i = 0; i < count; i++) {
        *list[i].level = 0;
    }
    if (u->fits(u->user) && u->fitting->shed_bytes <= u->shed_bytes) {
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        *list[i].level = list[i].taken;
    }
    return false;
}

/* Each try is a whole compile, and most are needless, so many are tried together. */
static void undo_needless(const Undoer *u, const TakenRemedy *list, size_t count) {
    enum { FEW = 4 };
    if (count <= FEW) {
        for (size_t i = 0; i < count; i++) {
            try_without(u, &list[i], 1);
        }
    } else if (!try_without(u, list, count)) {
        undo_needless(u, list, count / 2);
        undo_needless(u, list + count / 2, count - count / 2);
    }
}

void fitting_refine(Fitting *fitting, bool (*fits)(void *user), void *user) {
    for (size_t i = 0; i < fitting->statements.count; i++) {
        regrow_tiles(fitting->statements.items[i], fits, user);
    }
    for (int i = 0; i < MAX_SHRINKS_FOR_SLOTS && shrink_for_slots(fitting, fits, user); i++) {
    }
    TakenRemedies earlier = {0};
    for (size_t i = 0; i < fitting->statements.count; i++) {
        StatementFit *statement = fitting->statements.items[i];
        for (int remedy = REMEDY_COUNT - 1; remedy >= 0; remedy--) {
            int *level = &statement->levels[remedy];
            if (*level && remedy != statement->last_taken && remedy != REMEDY_SMALLER_TILES) {
                VEC_PUSH(fitting->arena, &earlier, ((TakenRemedy){level, *level}));
            }
        }
    }
    const Undoer undoer = {fitting, fits, user, fitting->shed_bytes};
    undo_needless(&undoer, earlier.items, earlier.count);
}

void fitting_remark(const Fitting *fitting, Diagnostics *diags) {
    for (size_t i = 0; i < fitting->statements.count; i++) {
        const StatementFit *statement = fitting->statements.items[i];
        for (int remedy = 0; remedy < REMEDY_COUNT; remedy++) {
            if (statement->levels[remedy]) {
                /* The code between the loops has no one place. */
                SourceLoc loc =
                    statement->loc.line ? statement->loc : statement->offered_at[remedy];
                loc.variant = statement->loc.variant;
                diag_missed(diags, loc, "to fit in %s, %s", memory_name(statement->causes[remedy]),
                            remedies[remedy].words);
            }
        }
    }
}
