/* Groups and nests as loops. The last axis that is not of length 1 runs along the vector lanes:
 * whole vectors without masks, then what is left under a mask. */
#include "backend/host/lower/lower.h"
#include "support/numeric.h"

enum {
    PREFETCH_BYTES = 4096,
    MOST_PREFETCHED = 4,
    STORE_COVER = 4,
    UNROLL = 4,
    MOST_UNROLLED_COST = 8,
    MOST_BATCHED_COST = 48,
    FEWEST_STREAMED_VECTORS = 8,
};

/* The loop along the lanes, for one index on each other axis. */
typedef struct LaneSweep {
    const Nest *nest;
    Point point;
    Node *lo, *hi;
    int unroll;
    Node **totals;        /* of the folds: [task][copy of the body] */
    const Task *streamed; /* the store that is aligned, and passes the caches by if `streaming` */
    Node *streaming;
    Node *to_stream[UNROLL];
    OpList prefetched; /* loads whose later elements this loop asks for */
} LaneSweep;

void lower_range(Lowering *l, const Type *type, int axis, Node **lo, Node **hi) {
    bool in_strip = axis == 0 && l->strip_start;
    *lo = in_strip ? l->strip_start : loop_index(l->b, 0);
    *hi = in_strip ? l->strip_end : lower_scalar(l, type->axes[axis]);
}

int lower_open_axes(Lowering *l, const Type *type, int end, Point *point) {
    static const char *const names[] = {"row", "i"};
    int count = 0;
    for (int axis = 0; axis < end; axis++) {
        if (axis != point->lane_axis && !value_is_int(type->axes[axis], 1)) {
            Node *lo = NULL;
            Node *hi = NULL;
            lower_range(l, type, axis, &lo, &hi);
            point->index[axis] = loop_open_for(l->b, lo, hi, 1, names[axis > 0]);
            count++;
        }
    }
    return count;
}

Node *lower_lanes_below(LoopBuilder *b, int lanes, Node *index, Node *hi) {
    Node *left = loop_convert(b, loop_sub(b, hi, index), LANE_I32);
    return loop_named(loop_binary(b, NODE_LT, loop_ramp(b, lanes), left), "mask");
}

int lower_open_lanes(Lowering *l, const Type *type, Point *point) {
    if (point->lane_axis < 0) {
        return 0;
    }
    Node *lo = NULL;
    Node *hi = NULL;
    lower_range(l, type, point->lane_axis, &lo, &hi);
    point->index[point->lane_axis] = loop_open_for(l->b, lo, hi, l->cpu->lanes, "j");
    point->mask = lower_lanes_below(l->b, l->cpu->lanes, point->index[point->lane_axis], hi);
    return 1;
}

void lower_close_axes(Lowering *l, int count) {
    for (int i = 0; i < count; i++) {
        loop_close(l->b);
    }
}

static Buffer *result_buffer(const Lowering *l, const Task *task) {
    return plan_tile(l->plan, op_result(task->op))->buffer;
}

static void fold_into(Lowering *l, const Op *reduction, Node *total, Point *point) {
    Node *next = lower_evaluate(l, op_operand(reduction, 0), point);
    Node *so_far = loop_get(l->b, total);
    Node *folded = lower_reduction_step(l, reduction, so_far, next);
    loop_set(l->b, total, point->mask ? loop_select(l->b, point->mask, folded, so_far) : folded);
}

static void run_tasks(Lowering *l, LaneSweep *sweep, Point *point, int copy) {
    for (size_t i = 0; i < sweep->nest->tasks.count; i++) {
        const Task *task = sweep->nest->tasks.items[i];
        const Op *op = task->op;
        if (task == sweep->streamed && !point->mask) {
            sweep->to_stream[copy] = lower_evaluate(l, access_value(op), point);
        } else if (task->kind == TASK_STORE) {
            lower_store(l, op, point, lower_evaluate(l, access_value(op), point));
        } else if (task->kind == TASK_PLACE) {
            lower_place(l, op, point);
        } else if (task->kind == TASK_FOLD) {
            fold_into(l, op, sweep->totals[i * UNROLL + copy], point);
        } else if (!task->idle) {
            Node *value = loop_named(lower_compute(l, op, point), op_result(op)->name);
            map_put_pointer(&point->computed, op_result(op), value);
            if (plan_in_memory(result_buffer(l, task))) {
                lower_write_buffer(l, result_buffer(l, task), point, value);
            }
        }
    }
}

static Point point_at(Lowering *l, const LaneSweep *sweep, Node *index, bool masked) {
    Point point = lower_point_like(&sweep->point);
    point.index[point.lane_axis] = index;
    point.mask = masked ? lower_lanes_below(l->b, l->cpu->lanes, index, sweep->hi) : NULL;
    return point;
}

static void prefetch_ahead(Lowering *l, const LaneSweep *sweep, const Op *load,
                           const Point *point) {
    LoopBuilder *b = l->b;
    const Type *type = &op_result(load)->type;
    MemoryView view = lower_access_view(l, load);
    int64_t elements = PREFETCH_BYTES / elem_bytes(type->elem);
    Node *distance = loop_index(b, elements);
    if (type->rank > 1 && !value_is_int(type->axes[type->rank - 2], 1)) {
        int64_t rows = ceil_div(elements, int_max(axis_capacity(type->axes[type->rank - 1]), 1));
        rows = type->rank == 2 ? int_max(rows, sweep->nest->group->strip) : rows;
        distance = loop_with(b, NODE_MUL, view.strides[type->rank - 2], rows);
    }
    loop_prefetch(b, loop_offset(b, lower_address(l, &view, point->index), distance));
}

static void run_at(Lowering *l, LaneSweep *sweep, Node *index, bool masked, int copy) {
    Point point = point_at(l, sweep, index, masked);
    for (size_t i = 0; !masked && i < sweep->prefetched.count; i++) {
        prefetch_ahead(l, sweep, sweep->prefetched.items[i], &point);
    }
    run_tasks(l, sweep, &point, copy);
}

static int64_t most_length(const Nest *nest, int axis) {
    int64_t strip = axis == 0 ? nest->group->strip : 0;
    return strip ? strip : axis_capacity(nest->tasks.items[0]->domain->axes[axis]);
}

/* All copies load before any streams: a load waits for an earlier store to the same offset in a
 * page, and where the output lies just past the input that would run one vector at a time. */
static void sweep_whole_vectors(Lowering *l, LaneSweep *sweep, Node *lo, Node *hi) {
    LoopBuilder *b = l->b;
    int64_t lanes = l->cpu->lanes;
    Node *index = loop_open_for(b, lo, hi, lanes * sweep->unroll, "j");
    for (int copy = 0; copy < sweep->unroll; copy++) {
        run_at(l, sweep, loop_with(b, NODE_ADD, index, copy * lanes), false, copy);
    }
    if (sweep->streamed) {
        Point point = point_at(l, sweep, index, false);
        lower_stream(l, sweep->streamed->op, &point, sweep->to_stream, sweep->unroll,
                     sweep->streaming);
    }
    loop_close(b);
}

static Node *end_of_whole_vectors(Lowering *l, const LaneSweep *sweep, Node *lo) {
    Node *length =
        loop_with(l->b, NODE_AND, loop_sub(l->b, sweep->hi, lo), -l->cpu->lanes * sweep->unroll);
    return loop_named(loop_add(l->b, lo, length), "rest");
}

static void sweep_plainly(Lowering *l, LaneSweep *sweep) {
    LoopBuilder *b = l->b;
    int lanes = l->cpu->lanes;
    int64_t width = (int64_t)lanes * sweep->unroll;
    Node *length = loop_sub(b, sweep->hi, sweep->lo);
    Node *rest = sweep->lo;
    if (most_length(sweep->nest, sweep->point.lane_axis) > width || node_is_int(length, width)) {
        rest = end_of_whole_vectors(l, sweep, sweep->lo);
        sweep_whole_vectors(l, sweep, sweep->lo, rest);
    }
    if (length->kind == NODE_CONST && length->integer % width == 0) {
        return;
    }
    if (sweep->unroll > 1) {
        bool whole = length->kind == NODE_CONST && length->integer % lanes == 0;
        run_at(l, sweep, loop_open_for(b, rest, sweep->hi, lanes, "j"), !whole, 0);
    } else {
        loop_open_if(b, loop_binary(b, NODE_LT, rest, sweep->hi));
        run_at(l, sweep, rest, true, 0);
    }
    loop_close(b);
}

/* Whole vectors start where the store is aligned. One masked loop serves both of their sides. */
static void sweep_aligned(Lowering *l, LaneSweep *sweep) {
    LoopBuilder *b = l->b;
    int lanes = l->cpu->lanes;
    Node *zero = loop_index(b, 0);
    MemoryView view = lower_access_view(l, sweep->streamed->op);
    Node *address = loop_convert(b, lower_address(l, &view, sweep->point.index), LANE_I64);
    Node *element = loop_with(b, NODE_UNSIGNED_DIV, address, elem_bytes(view.elem));
    Node *gap = loop_with(b, NODE_AND, loop_sub(b, zero, element), lanes - 1);
    Node *head = loop_binary(b, NODE_MIN, loop_select(b, sweep->streaming, gap, zero), sweep->hi);
    Node *rest = end_of_whole_vectors(l, sweep, loop_named(head, "head"));
    sweep_whole_vectors(l, sweep, head, rest);

    Node *is_tail = loop_with(b, NODE_NE, loop_open_for(b, zero, loop_index(b, 2), 1, "side"), 0);
    LaneSweep side = *sweep;
    side.lo = loop_select(b, is_tail, rest, zero);
    side.hi = loop_select(b, is_tail, sweep->hi, head);
    run_at(l, &side, loop_open_for(b, side.lo, side.hi, lanes, "j"), true, 0);
    lower_close_axes(l, 2);
}

static bool is_streamable(const Lowering *l, const Task *task) {
    const Op *store = task->op;
    const Value *tensor = op_operand(store, 0);
    return plan_vector_axis(task->domain) == task->domain->rank - 1 && plan_accesses_rows(store) &&
           plan_is_plain_window(store) && !op_attr(store, ATTR_ATOMIC) &&
           !l->plan->read[tensor->index];
}

/* An output too large to stay in the caches need not be fetched before it is written. */
static void choose_streamed(Lowering *l, LaneSweep *sweep) {
    const Nest *nest = sweep->nest;
    const Task *chosen = NULL;
    int axis = sweep->point.lane_axis;
    if (!l->cpu->streams || (axis == 0 && nest->group->strip) ||
        most_length(nest, axis) < FEWEST_STREAMED_VECTORS * l->cpu->lanes) {
        return;
    }
    for (size_t i = 0; i < nest->tasks.count; i++) {
        const Task *task = nest->tasks.items[i];
        /* A scatter must keep its order, and an aligned sweep does a row's start last. */
        if (task->kind == TASK_STORE && !op_has_trait(task->op, TRAIT_INDEXED)) {
            chosen = !chosen && is_streamable(l, task) ? task : chosen;
        } else if (task->kind != TASK_MAP || plan_in_memory(result_buffer(l, task))) {
            return;
        }
    }
    if (!chosen) {
        return;
    }
    sweep->streaming = lower_is_worth_streaming(l, access_base(chosen->op));
    sweep->streamed = node_is_int(sweep->streaming, false) ? NULL : chosen;
    loop_named(sweep->streaming, "streaming");
}

static bool runs_along(const Nest *nest, const Type *shape) {
    const Task *first = nest->tasks.items[0];
    return first->kind != TASK_PRODUCT && first->kind != TASK_TRANSPOSE &&
           first->kind != TASK_SCAN && first->kind != TASK_SORT && first->kind != TASK_WORDS &&
           types_same_shape(first->domain, shape);
}

/* Reads overlap well with a store's writes, and better still with much arithmetic. */
static int cover(const Nest *nest) {
    return nest->cost + (VEC_LAST(&nest->tasks)->kind == TASK_STORE ? STORE_COVER : 0);
}

/* Of the loops over one shape in a strip, the one that best hides a fetch. */
static bool is_busiest(const Nest *nest) {
    const Group *group = nest->group;
    for (size_t i = 0; i < group->nests.count; i++) {
        const Nest *other = group->nests.items[i];
        if (runs_along(other, nest->tasks.items[0]->domain) &&
            (cover(other) > cover(nest) || (cover(other) == cover(nest) && i < nest->index))) {
            return false;
        }
    }
    return true;
}

static void prefetch_reads(Lowering *l, LaneSweep *sweep, const Task *task) {
    OpList *chosen = &sweep->prefetched;
    for (size_t i = 0; i < task->reads.count && chosen->count < MOST_PREFETCHED; i++) {
        const Value *value = task->reads.items[i].value;
        Op *load = value_producer(value, OP_LOAD);
        bool wanted = load && (load == task->op || !plan_tile(l->plan, value)->stored) &&
                      plan_is_plain_window(load) && runs_along(sweep->nest, &value->type) &&
                      plan_accesses_rows(load);
        for (size_t k = 0; wanted && k < chosen->count; k++) {
            wanted = chosen->items[k] != load;
        }
        if (wanted) {
            VEC_PUSH(l->arena, chosen, load);
        }
    }
}

/* The hardware's own prefetching stops at each page, and rests while a strip is worked on. */
static void choose_prefetched(Lowering *l, LaneSweep *sweep) {
    const Nest *nest = sweep->nest;
    const Group *group = nest->group;
    if (!l->cpu->streams || sweep->point.lane_axis != nest->tasks.items[0]->domain->rank - 1 ||
        (group->strip && !is_busiest(nest))) {
        return;
    }
    for (size_t n = 0; n < group->nests.count; n++) {
        const Nest *reader = group->nests.items[n];
        for (size_t i = 0; (group->strip || reader == nest) && i < reader->tasks.count; i++) {
            prefetch_reads(l, sweep, reader->tasks.items[i]);
        }
    }
}

/* Copies of a light body hide the latency of a fold, and the loop's own instructions. */
static int choose_unroll(const Lowering *l, const LaneSweep *sweep) {
    const Nest *nest = sweep->nest;
    bool folds = false;
    for (size_t i = 0; i < nest->tasks.count; i++) {
        const Task *task = nest->tasks.items[i];
        if (task->kind == TASK_MAP && op_has_trait(task->op, TRAIT_REDUCTION)) {
            return 1;
        }
        folds = folds || task->kind == TASK_FOLD;
    }
    int64_t vectors = most_length(nest, sweep->point.lane_axis) / l->cpu->lanes;
    if (sweep->streamed) {
        bool modest = nest->cost <= MOST_BATCHED_COST && nest->size <= MOST_BATCHED_COST;
        return modest && vectors >= FEWEST_STREAMED_VECTORS * UNROLL ? UNROLL : 1;
    }
    bool fixed = sweep->hi->kind == NODE_CONST && sweep->hi->integer % l->cpu->lanes == 0;
    bool light = nest->cost <= MOST_UNROLLED_COST && nest->size <= 2 * MOST_UNROLLED_COST;
    return light && (fixed ? vectors >= UNROLL : folds && vectors >= 2 * UNROLL) ? UNROLL : 1;
}

static void finish_fold(Lowering *l, const LaneSweep *sweep, const Task *task,
                        Node *const *totals) {
    LoopBuilder *b = l->b;
    Node *total = loop_get(b, totals[0]);
    for (int copy = 1; copy < sweep->unroll; copy++) {
        total = lower_reduction_step(l, task->op, total, loop_get(b, totals[copy]));
    }
    for (int distance = l->cpu->lanes / 2; distance > 0; distance /= 2) {
        total = lower_reduction_step(l, task->op, total, loop_swap_lanes(b, total, distance));
    }
    Point point = sweep->point;
    point.lane_axis = -1;
    lower_write_buffer(l, result_buffer(l, task), &point,
                       lower_reduction_end(l, task->op, loop_extract(b, total, loop_index(b, 0))));
}

static void run_sweep(Lowering *l, LaneSweep *sweep) {
    const Nest *nest = sweep->nest;
    sweep->totals = NEW_ARRAY(l->arena, Node *, nest->tasks.count * UNROLL);
    for (size_t i = 0; i < nest->tasks.count; i++) {
        const Task *task = nest->tasks.items[i];
        for (int copy = 0; task->kind == TASK_FOLD && copy < sweep->unroll; copy++) {
            Node *start = loop_splat(l->b, lower_reduction_start(l, task->op), l->cpu->lanes);
            sweep->totals[i * UNROLL + copy] = loop_variable(l->b, start, "total");
        }
    }
    if (sweep->streamed) {
        sweep_aligned(l, sweep);
    } else {
        sweep_plainly(l, sweep);
    }
    for (size_t i = 0; i < nest->tasks.count; i++) {
        if (nest->tasks.items[i]->kind == TASK_FOLD) {
            finish_fold(l, sweep, nest->tasks.items[i], &sweep->totals[i * UNROLL]);
        }
    }
}

static void lower_loops(Lowering *l, const Nest *nest) {
    const Task *first = nest->tasks.items[0];
    const Type *domain = first->domain;
    LaneSweep sweep = {.nest = nest, .point = lower_origin(l)};
    sweep.point.lane_axis = first->kind == TASK_PACK ? domain->rank - 1 : plan_vector_axis(domain);
    if (sweep.point.lane_axis < 0) {
        run_tasks(l, &sweep, &sweep.point, 0);
        return;
    }
    lower_range(l, domain, sweep.point.lane_axis, &sweep.lo, &sweep.hi);
    choose_streamed(l, &sweep);
    choose_prefetched(l, &sweep);
    sweep.unroll = choose_unroll(l, &sweep);
    int loops = lower_open_axes(l, domain, domain->rank, &sweep.point);
    Node *lock = lower_locks_rows(l, first->op) ? lower_lock_row(l, first->op, &sweep.point) : NULL;
    run_sweep(l, &sweep);
    if (lock) {
        lower_unlock(l, lock);
    }
    lower_close_axes(l, loops);
}

static void lower_nest(Lowering *l, const Nest *nest) {
    uint32_t first_line = UINT32_MAX;
    uint32_t last_line = 0;
    for (size_t i = 0; i < nest->tasks.count; i++) {
        const Task *task = nest->tasks.items[i];
        if (!task->idle) {
            first_line = (uint32_t)int_min(first_line, task->op->loc.line);
            last_line = (uint32_t)int_max(last_line, task->op->loc.line);
        }
    }
    if (first_line > last_line) {
        return;
    }
    loop_comment(l->b, first_line == last_line
                           ? arena_printf(l->arena, "Line %u", first_line)
                           : arena_printf(l->arena, "Lines %u to %u", first_line, last_line));
    const Task *first = nest->tasks.items[0];
    const Tile *tile = first->kind == TASK_STORE ? NULL : plan_tile(l->plan, op_result(first->op));
    const bool packs = tile && (tile->packed || tile->packs_for);
    if (packs) {
        lower_open_pack(l, first);
    }
    const bool optional = packs || lower_open_window(l, first);
    switch (first->kind) {
    case TASK_PRODUCT: lower_product(l, first); break;
    case TASK_TRANSPOSE: lower_transpose(l, first); break;
    case TASK_WORDS: lower_words(l, first); break;
    case TASK_SCAN: lower_line_sums(l, first); break;
    case TASK_SORT: lower_line_sort(l, first); break;
    case TASK_MAP:
    case TASK_STORE:
    case TASK_FOLD:
    case TASK_PLACE:
    case TASK_PACK: lower_loops(l, nest); break;
    case TASK_OTHER: UNEXPECTED_OP(l->arena, first->op->kind);
    }
    lower_close_axes(l, optional);
}

/* Gives the number of bodies that it opens. */
static int open_strips(Lowering *l, const Group *group) {
    LoopBuilder *b = l->b;
    Node *rows = lower_scalar(l, group->rows);
    Node *done =
        lower_can_join_strips(l, group) ? loop_variable(b, loop_index(b, 0), "done") : NULL;
    l->strip_start = loop_open_for(b, loop_index(b, 0), rows, group->strip, "strip");
    l->strip_end = loop_with(b, NODE_ADD, l->strip_start, group->strip);
    if (group->strip > 1) {
        l->strip_end = loop_binary(b, NODE_MIN, l->strip_end, rows);
    }
    if (done) {
        loop_open_if(b, loop_binary(b, NODE_LE, loop_get(b, done), l->strip_start));
        l->strip_end = lower_joined_strips_end(l, group);
        loop_set(b, done, l->strip_end);
    }
    loop_named(l->strip_end, "strip_end");
    return done ? 2 : 1;
}

void lower_group(Lowering *l, const Group *group) {
    bool amx = false;
    for (size_t i = 0; i < group->nests.count; i++) {
        const Task *first = group->nests.items[i]->tasks.items[0];
        if (!first->idle) {
            lower_spend_on(l, first->domain);
        }
        amx = amx || plan_uses_amx(l->plan, first);
    }
    if (amx) {
        lower_claim_amx(l);
    }
    const int bodies = group->strip ? open_strips(l, group) : 0;
    for (size_t i = 0; i < group->nests.count; i++) {
        lower_nest(l, group->nests.items[i]);
    }
    if (group->strip) {
        lower_close_axes(l, bodies);
        l->strip_start = NULL;
        l->strip_end = NULL;
    }
    if (amx) {
        lower_release_amx(l);
    }
}

void lower_copy(Lowering *l, const Buffer *from, const Buffer *to) {
    const Type *type = &from->first->type;
    Point point = lower_origin(l);
    point.lane_axis = plan_vector_axis(type);
    int loops = lower_open_axes(l, type, type->rank, &point);
    loops += lower_open_lanes(l, type, &point);
    lower_write_buffer(l, to, &point, lower_read_buffer(l, from, &point));
    lower_close_axes(l, loops);
}
