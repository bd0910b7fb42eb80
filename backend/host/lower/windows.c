/* A product's left operand that is a padded window of a tensor, as in a convolution.
 *
 * Most strips of such a window lie wholly inside the tensor. The product reads those where they
 * are, several at a time, and only the others are copied. */
#include "backend/host/lower/lower.h"

enum { MOST_JOINED_STRIPS = 16 };

/* Whether it is a stored f32 load that nothing overwrites, with no steps or tiles of indices. */
static bool is_padded_window(const Plan *plan, const Value *value) {
    const Op *load = value_producer(value, OP_LOAD);
    if (!load || !access_pad(load) || value->type.elem != ELEM_F32 || !plan_accesses_rows(load) ||
        !plan_tile(plan, value)->stored || plan->written[access_base(load)->index]) {
        return false;
    }
    for (int axis = 0; axis < access_rank(load); axis++) {
        if (value_is_tile(access_start(load, axis)) || (uint64_t)access_step(load, axis) > 1) {
            return false;
        }
    }
    return true;
}

/* Whether the task makes a window that only a product in the same strips reads. */
static bool serves_product(const Plan *plan, const Task *task) {
    if (task->kind != TASK_MAP || task->nest->tasks.count != 1 ||
        plan->uses[op_result(task->op)->id] != 1 || !is_padded_window(plan, op_result(task->op))) {
        return false;
    }
    const Group *group = task->nest->group;
    for (size_t i = 0; i < group->nests.count; i++) {
        const Task *reader = group->nests.items[i]->tasks.items[0];
        if (reader->kind == TASK_PRODUCT && op_operand(reader->op, 0) == op_result(task->op)) {
            return true;
        }
    }
    return false;
}

/* Also gives the position in the tensor of the strip's first element. */
static Node *lies_inside(Lowering *l, const Op *load, Node **positions) {
    LoopBuilder *b = l->b;
    Node *inside = loop_int(b, LANE_BOOL, true);
    for (int axis = 0, kept = 0; axis < access_rank(load); axis++) {
        Node *lo = loop_index(b, 0);
        Node *hi = loop_index(b, 1);
        if (access_step(load, axis)) {
            lower_range(l, &op_result(load)->type, kept++, &lo, &hi);
        }
        Node *size = l->tensors[access_base(load)->index].sizes[axis];
        Node *first = loop_wrapping(b, NODE_ADD, lower_scalar(l, access_start(load, axis)), lo);
        Node *ends =
            loop_binary(b, NODE_LE, loop_sub(b, hi, lo), loop_wrapping(b, NODE_SUB, size, first));
        inside = loop_binary(b, NODE_AND, inside, loop_binary(b, NODE_BELOW, first, size));
        inside = loop_binary(b, NODE_AND, inside, ends);
        positions[axis] = first;
    }
    return loop_named(inside, "inside");
}

/* The group's window, if only its copy needs the strips: the product is all the other work, and
 * has room for all of its rows. */
static const Op *lone_window(const Plan *plan, const Group *group) {
    const Op *window = NULL;
    int others = 0;
    for (size_t n = 0; n < group->nests.count; n++) {
        const Nest *nest = group->nests.items[n];
        for (size_t i = 0; i < nest->tasks.count; i++) {
            const Task *task = nest->tasks.items[i];
            if (!window && serves_product(plan, task)) {
                window = task->op;
            } else if (!task->idle &&
                       (others++ || task->kind != TASK_PRODUCT ||
                        plan_holds_strip(plan_tile(plan, op_result(task->op))->buffer))) {
                return NULL;
            }
        }
    }
    return window;
}

bool lower_can_join_strips(const Lowering *l, const Group *group) {
    return lone_window(l->plan, group) != NULL;
}

Node *lower_joined_strips_end(Lowering *l, const Group *group) {
    LoopBuilder *b = l->b;
    const Op *load = lone_window(l->plan, group);
    Node *positions[MAX_RANK] = {NULL};
    Node *inside = lies_inside(l, load, positions);
    int axis = 0;
    while (!access_step(load, axis)) {
        axis++;
    }
    Node *size = l->tensors[access_base(load)->index].sizes[axis];
    Node *room =
        loop_select(b, inside, loop_wrapping(b, NODE_SUB, size, positions[axis]), loop_index(b, 0));
    room = loop_named(loop_with(b, NODE_MIN, room, MOST_JOINED_STRIPS * group->strip), "room");
    Node *left = loop_sub(b, lower_scalar(l, group->rows), l->strip_start);
    Node *whole = loop_sub(b, room, loop_with(b, NODE_REM, room, group->strip));
    Node *rows = loop_select(b, loop_binary(b, NODE_LE, left, room), left, whole);
    return loop_binary(b, NODE_MAX, loop_add(b, l->strip_start, rows), l->strip_end);
}

bool lower_open_window(Lowering *l, const Task *task) {
    if (!serves_product(l->plan, task)) {
        return false;
    }
    Node *positions[MAX_RANK] = {NULL};
    loop_open_if(l->b, loop_unary(l->b, NODE_NOT, lies_inside(l, task->op, positions)));
    return true;
}

MemoryView lower_left_view(Lowering *l, const Value *left) {
    LoopBuilder *b = l->b;
    MemoryView view = lower_view(l, left);
    const Task *task = plan_tile(l->plan, left)->task;
    if (!task || !serves_product(l->plan, task)) {
        return view;
    }
    const Op *load = task->op;
    const MemoryView tensor = lower_tensor_view(l, access_base(load));
    Node *positions[MAX_RANK] = {NULL};
    Node *inside = lies_inside(l, load, positions);
    for (int axis = 0, kept = 0; axis < tensor.rank; axis++) {
        positions[axis] = loop_select(b, inside, positions[axis], loop_index(b, 0));
        if (access_step(load, axis)) {
            view.strides[kept] = loop_select(b, inside, tensor.strides[axis], view.strides[kept]);
            kept++;
        }
    }
    view.pointer = loop_select(b, inside, lower_address(l, &tensor, positions), view.pointer);
    if (l->strip_start) {
        view.first_row = loop_select(b, inside, l->strip_start, view.first_row);
    }
    return view;
}
