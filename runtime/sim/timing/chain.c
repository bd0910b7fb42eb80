#include "runtime/sim/timing/chain.h"

#include "runtime/sim/timing/profile.h"
#include "support/numeric.h"

/* Work on more lines than there are links is charged to OTHER_LINES. */
enum { FLAGS, OTHER_LINES, FIRST_LINE_LINK, MAX_LINKS = 128 };

struct Chain {
    int64_t time;
    int count, capacity; /* of `cycles` */
    int64_t cycles[];
};

struct ChainBook {
    ChainLink links[MAX_LINKS];
    int count;
    /* For each instruction, its link as the scalar unit issues it and as a pipe runs it; 0: none.
     */
    uint8_t *link_of[CORE_COUNT][2];
};

ChainBook *chain_open_book(Model *model) {
    ChainBook *book = NEW(model->arena, ChainBook);
    book->links[FLAGS] = (ChainLink){.pipe = PIPE_ALL, .what = "flags", .starts = INT64_MAX};
    book->links[OTHER_LINES] =
        (ChainLink){.pipe = PIPE_ALL, .what = "other lines", .starts = INT64_MAX};
    book->count = FIRST_LINE_LINK;
    for (Core kind = CORE_AIV; kind < CORE_COUNT; kind++) {
        for (int runs = 0; runs < 2; runs++) {
            book->link_of[kind][runs] =
                NEW_ARRAY(model->arena, uint8_t, model->program->code[kind].instrs.count + 1);
        }
    }
    return book;
}

static int find_link(Model *model, Core kind, Pipe pipe, uint32_t instr, int64_t time) {
    ChainBook *book = model->result->chain_book;
    const Code *code = &model->program->code[kind];
    if (instr >= code->instrs.count) {
        return OTHER_LINES;
    }
    const LineList lines =
        pipe == PIPE_S ? (LineList){1, {code->instrs.items[instr].line}} : instr_lines(code, instr);
    for (int i = FIRST_LINE_LINK; i < book->count; i++) {
        const ChainLink *link = &book->links[i];
        if (link->kind == kind && link->pipe == pipe &&
            memcmp(&link->lines, &lines, sizeof lines) == 0) {
            return i;
        }
    }
    if (book->count == MAX_LINKS) {
        return OTHER_LINES;
    }
    book->links[book->count] =
        (ChainLink){.kind = kind, .pipe = pipe, .instr = instr, .lines = lines, .starts = time};
    return book->count++;
}

static void assign(Chain *to, const Chain *from) {
    to->time = from->time;
    to->count = from->count;
    memcpy(to->cycles, from->cycles, (size_t)from->count * sizeof *from->cycles);
}

static void grow(const Model *model, Chain **chain) {
    const int capacity = (int)int_min(model->result->chain_book->count * 3 / 2 + 8, MAX_LINKS);
    Chain *grown = arena_alloc(model->arena, 1, sizeof(Chain) + (size_t)capacity * sizeof(int64_t));
    grown->capacity = capacity;
    if (*chain) {
        assign(grown, *chain);
    }
    *chain = grown;
}

/* With room for every link so far, and not much more: each queued job has a chain. */
static inline Chain *with_room(const Model *model, Chain **chain) {
    if (!*chain || (*chain)->capacity < model->result->chain_book->count) {
        grow(model, chain);
    }
    return *chain;
}

static void extend(Chain *chain, int link, int64_t until) {
    if (until > chain->time) {
        while (chain->count <= link) {
            chain->cycles[chain->count++] = 0;
        }
        chain->cycles[link] += until - chain->time;
        chain->time = until;
    }
}

void chain_work(Model *model, CoreState *core, Pipe pipe, uint32_t instr, int64_t until) {
    ChainBook *book = model->result->chain_book;
    if (!book) {
        return;
    }
    PipeState *state = &core->pipes[pipe];
    uint8_t *link = &book->link_of[core->unit.core][pipe != PIPE_S][instr];
    if (!*link) {
        *link = (uint8_t)find_link(model, core->unit.core, pipe, instr,
                                   with_room(model, &state->chain)->time);
    }
    state->last_link = *link;
    extend(with_room(model, &state->chain), *link, until);
}

void chain_drain(Model *model, CoreState *core, Pipe pipe, int64_t until) {
    if (model->result->chain_book) {
        extend(with_room(model, &core->pipes[pipe].chain), core->pipes[pipe].last_link, until);
    }
}

void chain_follow(Model *model, CoreState *core, Pipe pipe, const Chain *cause, int64_t arrives) {
    if (!cause) {
        return;
    }
    Chain *chain = with_room(model, &core->pipes[pipe].chain);
    if (int_max(cause->time, arrives) > chain->time) {
        assign(chain, cause);
        extend(chain, FLAGS, arrives);
    }
}

void chain_hand_on(Model *model, CoreState *core, Pipe pipe, int64_t time, Chain **copy) {
    if (!model->result->chain_book) {
        return;
    }
    assign(with_room(model, copy), with_room(model, &core->pipes[pipe].chain));
    extend(*copy, core->pipes[pipe].last_link, time);
}

static const char *describe(const Model *model, const ChainLink *link) {
    Text text = {.arena = model->results};
    put_lines(&text, &link->lines);
    text_put(&text, " on ");
    if (model->cores_per_block > 1) {
        text_put(&text, link->kind == CORE_AIC ? "AIC " : "AIV ");
    }
    text_put(&text, pipe_name(link->pipe));
    return text_string(&text);
}

void chain_close_book(const Model *model) {
    Timing *result = model->result;
    const ChainBook *book = result->chain_book;
    PipeState *last = NULL;
    result->chain_book = NULL;
    for (int i = 0; book && i < model->core_count; i++) {
        for (Pipe pipe = 0; pipe < PIPE_COUNT; pipe++) {
            PipeState *state = &model->cores[i].pipes[pipe];
            last = state->chain && (!last || state->done > last->done) ? state : last;
        }
    }
    if (!last) {
        return;
    }
    Chain *chain = last->chain; /* chain_work has made room for its last link */
    extend(chain, last->last_link, last->done);
    for (int i = 0; i < chain->count; i++) {
        ChainLink link = book->links[i];
        if (chain->cycles[i] == 0) {
            continue;
        }
        link.cycles = chain->cycles[i];
        link.what = link.what ? link.what : describe(model, &link);
        VEC_PUSH(model->results, &result->chain, link);
        ChainLink *links = result->chain.items;
        for (size_t at = result->chain.count - 1; at > 0 && link.starts < links[at - 1].starts;
             at--) {
            links[at] = links[at - 1];
            links[at - 1] = link;
        }
    }
}
