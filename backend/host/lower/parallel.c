/* A `parallel for` as an OpenMP team. Each thread has its own scratch memory, and takes chunks of
 * iterations in rising order from a shared counter. A thread that fails stops further chunks from
 * being taken; all earlier ones still finish, so the error reported is always the first.
 *
 * A ragged loop, whose inner range depends on an outer index, may have most of its work in one
 * outer iteration. So each of those is cut into *shares* of the inner range, which threads take in
 * turn. */
#include "backend/host/lower/lower.h"
#include "ir/traps.h"

enum { CHUNKS_PER_THREAD = 16, RAGGED_CHUNKS_PER_THREAD = 64, MOST_SHARES = 1024 };

/* A thread's report is an array of i64, and the team's state is the first report and more. */
enum {
    REPORT_CHUNK = FAULT_VALUES,
    REPORT_SIZE,
    TEAM_STATUS = REPORT_SIZE,
    TEAM_NEXT,
    TEAM_LOCK,
    TEAM_SIZE,
};

typedef struct IterationGrid {
    const Op *op;
    size_t rank;
    Node **trips;
    Node *count;
    Node *shares;    /* of each iteration, which `count` includes; or NULL */
    LastRound round; /* `count` includes its bands too */
} IterationGrid;

static Node *bound(Lowering *l, const IterationGrid *grid, size_t axis, size_t which) {
    return lower_scalar(l, loop_range(grid->op, axis)[which]);
}

static IterationGrid measure(Lowering *l, const Op *op) {
    IterationGrid grid = {.op = op, .rank = loop_levels(op)};
    grid.trips = NEW_ARRAY(l->arena, Node *, grid.rank);
    for (size_t axis = 0; axis < grid.rank; axis++) {
        Node *trips =
            lower_trip_count(l, bound(l, &grid, axis, RANGE_LO), bound(l, &grid, axis, RANGE_HI),
                             bound(l, &grid, axis, RANGE_STEP));
        grid.trips[axis] = loop_named(trips, "trips");
    }
    Check check = {op->loc, TRAP_ITERATIONS};
    grid.count = loop_named(
        lower_checked_product(l, grid.rank, grid.trips, (float)MAX_PARALLEL_ITERATIONS, check),
        "count");
    return grid;
}

/* Whether the body ends with a parallel loop, and all before that may be done again for each share.
 */
static bool is_ragged(const Lowering *l, const Op *parallel) {
    const Op *inner = loop_body(parallel)->last->previous;
    if (!inner || inner->kind != OP_PARALLEL) {
        return false;
    }
    for (const Op *op = inner->previous; op; op = op->previous) {
        const TensorUse use = op_tensor_use(op);
        if (plan_has_own_loops(op) || (use.tensor && l->plan->written[use.tensor->index]) ||
            (plan_gives_tile(op) && plan_tile(l->plan, op_result(op))->stored)) {
            return false;
        }
    }
    return true;
}

static void cut_into_shares(Lowering *l, IterationGrid *grid) {
    LoopBuilder *b = l->b;
    Node *wanted = loop_index(b, (int64_t)RAGGED_CHUNKS_PER_THREAD * l->cpu->threads);
    Node *shares = loop_binary(b, NODE_DIV, wanted, loop_with(b, NODE_MAX, grid->count, 1));
    shares = loop_with(b, NODE_MIN, loop_with(b, NODE_MAX, shares, 1), MOST_SHARES);
    grid->shares = loop_named(shares, "shares");
    grid->count = loop_named(loop_mul(b, grid->count, shares), "count");
}

static void run_iterations(Lowering *l, const IterationGrid *grid, Node *first, Node *end) {
    LoopBuilder *b = l->b;
    const Block *body = grid->op->bodies[0];
    const bool has_bands = grid->round.bands.axis != NULL;
    Node *turn = loop_open_for(b, first, end, 1, "iteration");
    Node *rest = has_bands ? lower_iteration_of(l, &grid->round, turn) : turn;
    l->shares = grid->shares;
    if (grid->shares) {
        l->share = loop_named(loop_binary(b, NODE_REM, rest, grid->shares), "share");
        rest = loop_binary(b, NODE_DIV, rest, grid->shares);
    }
    for (size_t axis = grid->rank; axis-- > 0;) {
        Node *trip = rest;
        if (axis) {
            /* The loop does not run if a count is 0, but C compilers object to the constant. */
            Node *trips = node_is_int(grid->trips[axis], 0) ? loop_index(b, 1) : grid->trips[axis];
            trip = loop_binary(b, NODE_REM, rest, trips);
            rest = loop_binary(b, NODE_DIV, rest, trips);
        }
        Node *distance = loop_wrapping(b, NODE_MUL, trip, bound(l, grid, axis, RANGE_STEP));
        const Value *index = body->arguments.items[axis];
        l->values[index->id] = loop_named(
            loop_wrapping(b, NODE_ADD, bound(l, grid, axis, RANGE_LO), distance), index->name);
    }
    if (has_bands) {
        lower_open_band(l, &grid->round, turn);
    }
    lower_poll(l);
    lower_block(l, body);
    lower_close_axes(l, 1 + has_bands);
}

static Node *atomic_add(LoopBuilder *b, Node *team, int field, Node *amount) {
    return loop_node(b, NODE_ATOMIC_ADD, scalar_of(LANE_I64), 2,
                     (Node *[]){loop_element(b, team, field), amount});
}

static const char *routine_name(const Lowering *l, const Op *op, const char *role) {
    const char *name = arena_printf(l->arena, "line%u_%s", op->loc.line, role);
    return loop_find_routine(l->b->module, name) ? arena_printf(l->arena, "%s%u", name, op->id)
                                                 : name;
}

static Routine *share_routine(Lowering *l, const IterationGrid *grid, Node *team, Node *report,
                              Node *scratch) {
    Lowering inner = *l;
    LoopBuilder builder = loop_begin_routine(l->b->module, routine_name(l, grid->op, "share"),
                                             ROUTINE_LOCAL, scalar_of(LANE_I32));
    LoopBuilder *b = &builder;
    b->routine->comment = "Runs chunks of a parallel loop until none is left, or one fails.";
    inner.b = b;
    inner.in_team = true;
    inner.streamed = false;
    inner.fault = l->fault ? report : NULL;
    lower_declare_buffers(&inner, grid->op, scratch);
    const int64_t chunks = grid->shares ? RAGGED_CHUNKS_PER_THREAD : CHUNKS_PER_THREAD;
    Node *chunk = loop_with(b, NODE_DIV, grid->count, chunks * l->cpu->threads);
    chunk = loop_named(loop_with(b, NODE_MAX, chunk, 1), "chunk");

    loop_open_forever(b);
    Node *first = loop_named(atomic_add(b, team, TEAM_NEXT, chunk), "first");
    loop_open_if(b, loop_binary(b, NODE_LE, grid->count, first));
    loop_return(b, loop_int(b, LANE_I32, 0));
    loop_close(b);
    loop_store(b, loop_element(b, report, REPORT_CHUNK), first);
    Node *end = loop_binary(b, NODE_MIN, loop_add(b, first, chunk), grid->count);
    run_iterations(&inner, grid, first, loop_named(end, "end"));
    lower_fence_streams(&inner);
    loop_close(b);
    l->check_codes = inner.check_codes;
    return loop_end_routine(b);
}

static void copy_words(LoopBuilder *b, Node *from, Node *to, int count) {
    for (int i = 0; i < count; i++) {
        Node *word = loop_load(b, loop_element(b, from, i), 1);
        loop_store(b, loop_element(b, to, i), word);
    }
}

static Routine *failure_routine(const Lowering *l) {
    const char *name = "report_failure";
    Routine *known = loop_find_routine(l->b->module, name);
    if (known) {
        return known;
    }
    LoopBuilder builder =
        loop_begin_routine(l->b->module, name, ROUTINE_LOCAL, scalar_of(LANE_VOID));
    LoopBuilder *b = &builder;
    b->routine->comment = "Stops the team, and keeps the report on the earliest chunk.";
    Node *team = loop_param(b, pointer_to(LANE_I64, false), "team");
    Node *report = loop_param(b, pointer_to(LANE_I64, true), "report");
    Node *status = loop_param(b, scalar_of(LANE_I32), "status");
    atomic_add(b, team, TEAM_NEXT, loop_index(b, (int64_t)1 << 49));

    loop_open_forever(b);
    Node *lock[] = {loop_element(b, team, TEAM_LOCK), loop_index(b, 0), loop_index(b, 1)};
    loop_open_if(b, loop_node(b, NODE_ATOMIC_SWAP, scalar_of(LANE_BOOL), 3, lock));
    Node *alone = loop_with(b, NODE_EQ, loop_load(b, loop_element(b, team, TEAM_STATUS), 1), 0);
    Node *own = loop_load(b, loop_element(b, report, REPORT_CHUNK), 1);
    Node *earlier =
        loop_binary(b, NODE_LT, own, loop_load(b, loop_element(b, team, REPORT_CHUNK), 1));
    loop_open_if(b, loop_binary(b, NODE_OR, alone, earlier));
    copy_words(b, report, team, REPORT_SIZE);
    loop_store(b, loop_element(b, team, TEAM_STATUS), loop_convert(b, status, LANE_I64));
    loop_close(b);
    atomic_add(b, team, TEAM_LOCK, loop_index(b, -1));
    loop_return(b, NULL);
    loop_close(b);
    loop_close(b);
    return loop_end_routine(b);
}

static Routine *thread_routine(Lowering *l, const IterationGrid *grid) {
    LoopBuilder *outer = l->b;
    LoopBuilder builder = loop_begin_routine(outer->module, routine_name(l, grid->op, "thread"),
                                             ROUTINE_LOCAL, scalar_of(LANE_VOID));
    LoopBuilder *b = &builder;
    l->b = b;
    Node *team = loop_param(b, pointer_to(LANE_I64, false), "team");
    Node *report = loop_array(b, LANE_I64, REPORT_SIZE, "report");
    int64_t bytes = plan_scratch_bytes(l->plan, grid->op);
    Node *scratch = bytes ? lower_allocate(l, loop_index(b, bytes), "scratch") : NULL;
    Routine *share = share_routine(l, grid, team, report, scratch);
    Node *status = NULL;
    if (scratch) {
        Node *outcome = loop_variable(b, loop_int(b, LANE_I32, CODE_NO_MEMORY), "status");
        loop_open_if(b, lower_is_allocated(l, scratch));
        loop_set(b, outcome, loop_call(b, share, 0, NULL));
        lower_free(l, scratch);
        loop_close(b);
        status = loop_get(b, outcome);
    } else {
        status = loop_call(b, share, 0, NULL);
    }
    loop_open_if(b, loop_with(b, NODE_NE, loop_named(status, "status"), 0));
    loop_call(b, failure_routine(l), 3, (Node *[]){team, report, status});
    loop_close(b);
    l->b = outer;
    return loop_end_routine(b);
}

void lower_parallel(Lowering *l, const Op *parallel) {
    LoopBuilder *b = l->b;
    IterationGrid grid = measure(l, parallel);
    if (l->in_team) {
        Node *first = loop_index(b, 0);
        Node *end = grid.count;
        if (l->shares) {
            Node *before = loop_mul(b, l->share, grid.count);
            first = loop_binary(b, NODE_DIV, before, l->shares);
            end = loop_binary(b, NODE_DIV, loop_add(b, before, grid.count), l->shares);
        }
        run_iterations(l, &grid, first, end);
        return;
    }
    if (is_ragged(l, parallel)) {
        cut_into_shares(l, &grid);
    } else {
        grid.round = lower_cut_last_round(l, parallel, &grid.count);
    }
    lower_fence_streams(l);
    Node *team = loop_array(b, LANE_I64, TEAM_SIZE, "team");
    l->row_locks = lower_new_row_locks(l, parallel);
    Routine *thread = thread_routine(l, &grid);
    loop_team(b, loop_binary(b, NODE_LT, loop_index(b, 1), grid.count), thread, team);
    Node *status = loop_named(loop_load(b, loop_element(b, team, TEAM_STATUS), 1), "status");
    loop_open_if(b, loop_with(b, NODE_NE, status, 0));
    if (l->fault) {
        copy_words(b, team, l->fault, FAULT_VALUES);
    }
    loop_return(b, loop_convert(b, status, LANE_I32));
    loop_close(b);
}
