/* Follows the recipes behind some sinks before anything is built, to find what stands in the way
 * of computing them a piece at a time. */
#include "passes/cut/cut.h"
#include "support/numeric.h"

enum {
    /* Recipes are followed by recursion. */
    MAX_RECIPE_DEPTH = 400,
    /* In vector ops for each element: a store to GM and a load back take about as long. */
    WORTH_STASHING = 48,
    /* A reduction over no more than this costs as much as a few element-wise ops. */
    SHORT_REDUCTION = 64,
    MAX_GRANULE = 4096,
};

/* How the positions that are wanted of a tile relate to the sweep's. */
typedef enum { COURSE_SAME, COURSE_MOVED, COURSE_STEPPED } Course;

typedef struct Surveyor {
    Cutter *c;
    const SinkGroup *group; /* NULL for a window */
    const Op *at;
    Survey found;
    Map seen, seen_whole;
    Map needed_later;
    bool knows_later;
} Surveyor;

static bool is_sink_of(const SinkGroup *group, const Op *op) {
    bool found = false;
    for (size_t i = 0; group && i < group->sinks.count; i++) {
        found = found || group->sinks.items[i].op == op;
    }
    return found;
}

static bool is_late(const Surveyor *s, const Value *value) {
    return s->group && value->kind == VALUE_RESULT &&
           (map_get_pointer(&s->group->is_late, value->op) || is_sink_of(s->group, value->op));
}

/* The outermost op around `at` that is in the same block as `earlier`. */
static const Op *ancestor_beside(const Op *earlier, const Op *at) {
    while (at->block != earlier->block) {
        at = at->block->parent;
    }
    return at;
}

static bool written_between(const Op *load, const Op *at, const SinkGroup *but) {
    const Value *tensor = access_base(load);
    /* A loop around `at` may write behind it, for its next trip. */
    const Op *last = at;
    for (const Op *op = at; op->block != load->block; op = op->block->parent) {
        last = op_is_loop(op->block->parent) ? op->block->parent : last;
    }
    const Op *end = last == at ? at : last->next;
    const Op *stop = ancestor_beside(load, at)->next;
    for (const Op *op = load; op && op != end && op != stop; op = op_walk_next(load->block, op)) {
        const TensorUse use = op_tensor_use(op);
        if (use.writes && use.tensor == tensor && !(is_sink_of(but, op) && last == at)) {
            return true;
        }
    }
    return false;
}

bool is_stale_at(const Op *load, const Op *at) {
    return written_between(load, at, NULL);
}

/* Whether two accesses to one tensor touch the same elements only in the same trip. */
static bool in_step(const Sink *a, const Sink *b) {
    const int axis = subscript_of(a->op, a->axis).base_axis;
    return axis >= 0 && axis == subscript_of(b->op, b->axis).base_axis &&
           access_start(a->op, axis) == access_start(b->op, axis) &&
           access_step(a->op, axis) == access_step(b->op, axis);
}

static bool can_load_piece(Surveyor *s, Op *load, int axis, Course course) {
    if (value_param(s->c->function, access_base(load))->kind == PARAM_IN) {
        return true;
    }
    const Sink reader = {load, axis};
    bool shares_tensor = false;
    for (size_t i = 0; s->group && i < s->group->sinks.count; i++) {
        const Sink *sink = &s->group->sinks.items[i];
        if (is_write(sink->op) && access_base(sink->op) == access_base(load)) {
            shares_tensor = true;
            if (course != COURSE_SAME || !in_step(&reader, sink)) {
                return false;
            }
        }
    }
    if (written_between(load, s->at, s->group)) {
        return false;
    }
    if (shares_tensor && !is_late(s, op_result(load))) {
        VEC_PUSH(s->c->arena, &s->found.early_loads, reader);
    }
    return true;
}

/* A running sum is carried from trip to trip, so it must be small. */
static bool can_scan(Surveyor *s, const Value *tile, int axis, Course course) {
    bool can = s->group && course == COURSE_SAME && is_large(s->c, tile);
    for (int other = 0; can && other < tile->type.rank; other++) {
        can = other == axis || !axis_is_long(s->c, tile, other);
    }
    s->found.ordered = s->found.ordered || can;
    return can;
}

static bool can_follow(Surveyor *s, const Value *tile, int axis, Course course) {
    Op *op = tile->op;
    if (tile->kind != VALUE_RESULT || is_sink_of(s->group, op) ||
        map_get_pointer(&s->c->kept, tile) ||
        !can_take_piece(s->c, op, axis, course == COURSE_STEPPED) ||
        (map_get_pointer(&s->c->partly_used, op) && subscript_of(op, axis).index_axis >= 0)) {
        return false;
    }
    if (op->kind == OP_CUMSUM && axis == op_attr(op, ATTR_AXIS)) {
        return can_scan(s, tile, axis, course);
    }
    return !op_has_trait(op, TRAIT_READS) || can_load_piece(s, op, axis, course);
}

static void meet_obstacle(Surveyor *s, Value *tile) {
    s->found.impossible = s->found.impossible || is_late(s, tile);
    if (map_get_pointer(&s->c->kept, tile)) {
        return;
    }
    if (!is_large(s->c, tile)) {
        map_put_pointer(&s->found.on_chip, tile, tile);
    } else if (!s->found.obstacle) {
        s->found.obstacle = tile;
    }
}

static int64_t reduced_length(Surveyor *s, const Op *op) {
    const Type *type = op->operands.count ? &op_operand(op, 0)->type : NULL;
    const AxisRule rule = op_info(op->kind)->axes;
    if (op->kind == OP_MATMUL) {
        return least_capacity(s->c, type->axes[type->rank - 1]);
    }
    const bool along = rule == AXES_REDUCE || rule == AXES_SCAN || op->kind == OP_SORT;
    return along ? least_capacity(s->c, type->axes[op_attr(op, ATTR_AXIS)]) : 0;
}

static bool is_costly(Surveyor *s, const Op *op) {
    return op->kind == OP_MATMUL || op->kind == OP_SORT || op->body_count > 0 ||
           reduced_length(s, op) > SHORT_REDUCTION;
}

/* The first costly tile behind one that every trip needs whole. Behind a large tile only large
 * ones count, since the small ones are computed once anyway. */
static Value *costly_source(Surveyor *s, Value *tile, bool only_large, int depth) {
    const uintptr_t key[] = {(uintptr_t)tile, only_large};
    if (!value_is_tile(tile) || tile->kind != VALUE_RESULT ||
        (only_large && !is_large(s->c, tile)) || map_get(&s->seen_whole, key, sizeof key)) {
        return NULL;
    }
    map_put(&s->seen_whole, key, sizeof key, tile);
    Op *op = tile->op;
    op_resolve(op);
    Value *costly = is_costly(s, op) || depth > MAX_RECIPE_DEPTH ? tile : NULL;
    for (size_t i = 0; !costly && i < op->operands.count; i++) {
        costly = costly_source(s, op_operand(op, i), only_large, depth + 1);
    }
    return costly;
}

static void visit_whole(Surveyor *s, Value *value) {
    s->found.impossible = s->found.impossible || is_late(s, value);
    map_put_pointer(&s->found.whole, value, value);
    Value *costly = is_large(s->c, value) ? costly_source(s, value, true, 0) : NULL;
    if (costly) {
        /* A reduction is smaller than what is made from it; a product need not be. */
        meet_obstacle(s, costly->op->kind == OP_MATMUL ? value : costly);
    } else if (costly_source(s, value, false, 0)) {
        s->found.repeats_work = true;
    }
}

static bool is_needed_later(Surveyor *s, const Value *tile) {
    if (!s->knows_later) {
        s->knows_later = true;
        ValueList work = {0};
        for (const Op *op = s->group->sinks.items[0].op; op && block_contains(s->at->block, op);
             op = op_walk_next(s->at->block, op)) {
            if (!gives_large(s->c, op) && !is_sink_of(s->group, op)) {
                add_large_operands(s->c, op, &s->needed_later, &work);
            }
        }
        while (work.count > 0) {
            add_large_operands(s->c, work.items[--work.count]->op, &s->needed_later, &work);
        }
    }
    return map_get_pointer(&s->needed_later, tile) != NULL;
}

static void note_op(Surveyor *s, const Op *op, int axis, Course course) {
    Survey *found = &s->found;
    const Type *type = &op_result(op)->type;
    if (op->kind == OP_MATMUL) {
        found->has_product = true;
        found->one_at_a_time =
            found->one_at_a_time ||
            (axis < type->rank - 2 && (axis_capacity(type->axes[type->rank - 1]) > SMALL_MATRIX ||
                                       axis_capacity(type->axes[type->rank - 2]) > SMALL_MATRIX));
    } else if (reduced_length(s, op) > LONG_REDUCTION && !found->long_reduction) {
        found->long_reduction = op;
    }
    const int64_t growth = op->operands.count ? axis_growth(op, axis) : 1;
    /* A window of the tile may end inside a group. */
    const bool is_whole = s->group && type->axes[axis] == s->group->length;
    if (is_whole && course == COURSE_SAME && found->granule % growth != 0 &&
        growth <= MAX_GRANULE / found->granule) {
        found->granule *= growth;
    }
}

static Course course_through(const Op *op, int axis, Course course) {
    if (course == COURSE_STEPPED || (op->kind == OP_STEP_SLICE && access_step(op, axis) != 1)) {
        return COURSE_STEPPED;
    }
    return keeps_positions(op, axis) ? course : COURSE_MOVED;
}

/* Returns what a piece of the tile costs, beyond the tiles already seen. */
static int64_t visit(Surveyor *s, Value *tile, int axis, Course course, int depth) {
    const uintptr_t key[] = {(uintptr_t)tile, (uintptr_t)axis, course};
    if (map_get(&s->seen, key, sizeof key)) {
        return 0;
    }
    map_put(&s->seen, key, sizeof key, tile);
    Op *op = tile->op;
    op_resolve(op);
    if (depth > MAX_RECIPE_DEPTH || !can_follow(s, tile, axis, course)) {
        meet_obstacle(s, tile);
        return 0;
    }
    note_op(s, op, axis, course);
    for (int other = 0; other < tile->type.rank; other++) {
        s->found.impossible = s->found.impossible || is_late(s, tile->type.axes[other]);
    }
    /* The Cube does this many multiply-adds in the time of one vector op. */
    enum { CUBE_ADVANTAGE = 32 };
    int64_t cost = 1 + (op->kind == OP_MATMUL ? reduced_length(s, op) / CUBE_ADVANTAGE : 0);
    for (size_t i = 0; i < op->operands.count; i++) {
        const int from = operand_axis(op, i, axis);
        if (from < 0) {
            visit_whole(s, op_operand(op, i));
        } else {
            cost += visit(s, op_operand(op, i), from, course_through(op, axis, course), depth + 1);
        }
    }
    if (cost > WORTH_STASHING && s->group && !s->found.shared && is_large(s->c, tile) &&
        !is_late(s, tile) && is_needed_later(s, tile)) {
        s->found.shared = tile;
    }
    return cost;
}

static Surveyor new_surveyor(Cutter *c, const SinkGroup *group, const Op *at) {
    const Map empty = {.arena = c->arena};
    return (Surveyor){c,     group, at,    {.on_chip = empty, .whole = empty, .granule = 1},
                      empty, empty, empty, false};
}

int sink_operand_axis(const Sink *sink, size_t operand) {
    if (is_write(sink->op)) {
        return operand_axis(sink->op, operand, sink->axis);
    }
    return sink->op->kind == OP_MATMUL ? sink->axis - (int)operand : sink->axis;
}

/* The last of several writes to one element wins, in row-major order. */
static void note_scatter(Surveyor *s, const Sink *sink) {
    const Subscript subscript = subscript_of(sink->op, sink->axis);
    if (subscript.index_axis >= 0 && !op_attr(sink->op, ATTR_ATOMIC)) {
        s->found.ordered = true;
    }
}

static bool may_share_tensor(const Sink *a, const Sink *b) {
    const bool commute = op_attr(a->op, ATTR_ATOMIC) && op_attr(b->op, ATTR_ATOMIC) &&
                         op_attr(a->op, ATTR_COMBINE) == op_attr(b->op, ATTR_COMBINE);
    return !is_write(a->op) || !is_write(b->op) || access_base(a->op) != access_base(b->op) ||
           commute || in_step(a, b);
}

Survey survey_group(Cutter *c, const SinkGroup *group) {
    Surveyor s = new_surveyor(c, group, VEC_LAST(&group->sinks).op);
    for (size_t k = 0; k < group->sinks.count; k++) {
        const Sink *sink = &group->sinks.items[k];
        op_resolve(sink->op);
        for (size_t i = 0; i < sink->op->operands.count; i++) {
            const int axis = sink_operand_axis(sink, i);
            if (axis < 0) {
                visit_whole(&s, op_operand(sink->op, i));
            } else {
                visit(&s, op_operand(sink->op, i), axis, COURSE_SAME, 0);
            }
        }
        if (is_write(sink->op)) {
            note_scatter(&s, sink);
        }
        for (size_t earlier = 0; earlier < k; earlier++) {
            s.found.impossible =
                s.found.impossible || !may_share_tensor(&group->sinks.items[earlier], sink);
        }
    }
    return s.found;
}

Survey survey_window(Cutter *c, const Op *at, Value *tile, int axis, bool stepped) {
    Surveyor s = new_surveyor(c, NULL, at);
    visit(&s, tile, axis, stepped ? COURSE_STEPPED : COURSE_MOVED, 0);
    return s.found;
}

static void add_windowed_axes(Cutter *c, const Op *window, Sinks *axes) {
    const Value *tile = access_base(window);
    for (int axis = 0; tile->kind == VALUE_RESULT && axis < tile->type.rank; axis++) {
        if (window->kind == OP_ELEMENT || !keeps_positions(window, axis) ||
            op_result(window)->type.axes[axis] != tile->type.axes[axis]) {
            VEC_PUSH(c->arena, axes, (Sink){tile->op, axis});
        }
    }
}

void find_partly_used_gathers(Cutter *c) {
    Sinks work = {0};
    FOR_EACH_NESTED_OP (op, c->function->body) {
        if (op->kind == OP_SLICE || op->kind == OP_STEP_SLICE || op->kind == OP_ELEMENT) {
            add_windowed_axes(c, op, &work);
        }
    }
    Map seen = {.arena = c->arena};
    while (work.count > 0) {
        const Sink next = work.items[--work.count];
        const uintptr_t key[] = {(uintptr_t)next.op, (uintptr_t)next.axis};
        if (next.op->body_count > 0 || map_get(&seen, key, sizeof key) ||
            !can_take_piece(c, next.op, next.axis, false)) {
            continue;
        }
        map_put(&seen, key, sizeof key, next.op);
        if (next.op->kind == OP_GATHER && op_may_trap(next.op) &&
            subscript_of(next.op, next.axis).index_axis >= 0) {
            map_put_pointer(&c->partly_used, next.op, next.op);
        }
        for (size_t i = 0; i < next.op->operands.count; i++) {
            const int from = operand_axis(next.op, i, next.axis);
            if (from >= 0 && op_operand(next.op, i)->kind == VALUE_RESULT) {
                VEC_PUSH(c->arena, &work, (Sink){op_operand(next.op, i)->op, from});
            }
        }
    }
}
