/* Keeps a store from waiting for the lines that it overwrites. Those of a large tensor are not
 * fetched at all. Others are fetched while a product computes what goes there. */
#include "backend/host/lower/lower.h"
#include "ir/rewrite.h"
#include "support/numeric.h"

enum { FEWEST_STREAMED_BYTES = 4 << 20, MOST_TURNS = 16 };

Node *lower_is_worth_streaming(Lowering *l, const Value *tensor) {
    if (l->plan->read[tensor->index]) {
        return loop_int(l->b, LANE_BOOL, false);
    }
    const int64_t bytes =
        int_min(l->cpu->l3_bytes, int_max(3 * l->cpu->l2_bytes, FEWEST_STREAMED_BYTES));
    return loop_binary(l->b, NODE_LE, loop_index(l->b, bytes / elem_bytes(tensor->type.elem)),
                       l->tensors[tensor->index].elements);
}

/* Whether its subscripts have been lowered. */
static bool is_placed(const Lowering *l, const Op *access) {
    for (int axis = 0; axis < access_rank(access); axis++) {
        const Value *start = access_start(access, axis);
        if (!value_is_const(start) && !l->values[start->id]) {
            return false;
        }
    }
    return true;
}

/* The next store of such a tile, if no loop or branch comes first. */
static const Op *store_after(const Lowering *l, const Op *op, const Type *shape) {
    for (op = op->next; op && !op->body_count; op = op->next) {
        if (op->kind == OP_STORE && value_is_tile(access_value(op)) &&
            types_same_shape(&access_value(op)->type, shape) && plan_is_plain_window(op) &&
            plan_accesses_rows(op) && is_placed(l, op)) {
            return op;
        }
    }
    return NULL;
}

static Node *is_last_trip(Lowering *l, const Op *loop) {
    Node *left = loop_wrapping(l->b, NODE_SUB, lower_scalar(l, loop_hi(loop, 0)),
                               lower_scalar(l, loop_induction(loop, 0)));
    return loop_binary(l->b, NODE_LE, left, lower_scalar(l, loop_step(loop, 0)));
}

/* Whether L2 holds the left operand, the result and the output together. */
static Node *fits_l2(Lowering *l, const Task *product) {
    LoopBuilder *b = l->b;
    const int last = product->domain->rank - 1;
    Node *columns = lower_scalar(l, product->domain->axes[last]);
    Node *elements = loop_add(b, lower_scalar(l, op_operand(product->op, 0)->type.axes[last]),
                              loop_add(b, columns, columns));
    for (int axis = 0; axis < last; axis++) {
        elements =
            loop_wrapping(b, NODE_MUL, elements, lower_scalar(l, product->domain->axes[axis]));
    }
    return loop_with(b, NODE_LE, elements, l->cpu->l2_bytes / 4);
}

/* The trip that a loop of few, known trips is on. */
static Node *trip_of(Lowering *l, const Op *loop) {
    Node *done =
        loop_sub(l->b, lower_scalar(l, loop_induction(loop, 0)), lower_scalar(l, loop_lo(loop, 0)));
    return loop_binary(l->b, NODE_DIV, done, lower_scalar(l, loop_step(loop, 0)));
}

/* A burst of prefetches stalls, so short loops spread a block's rows over their trips. Of any other
 * loop only the last trip fetches. */
ComingStore lower_coming_store(Lowering *l, const Task *product) {
    LoopBuilder *b = l->b;
    if (!l->cpu->streams || l->plan->is_long) {
        return (ComingStore){0};
    }
    const Op *op = product->op;
    const Op *store = store_after(l, op, product->domain);
    Node *due = store && l->strip_start ? loop_int(b, LANE_BOOL, true) : fits_l2(l, product);
    Node *turn = loop_index(b, 0);
    int64_t turns = 1;
    while (!store && op->block->parent && op->block->parent->kind == OP_FOR) {
        op = op->block->parent;
        const int64_t trips = loop_constant_trips(op);
        if (trips > 0 && trips <= MOST_TURNS / turns) {
            turn = loop_add(b, turn, loop_with(b, NODE_MUL, trip_of(l, op), turns));
            turns *= trips;
        } else {
            due = loop_binary(b, NODE_AND, due, is_last_trip(l, op));
        }
        store = store_after(l, op, product->domain);
    }
    if (!store) {
        return (ComingStore){0};
    }
    Node *cached = loop_unary(b, NODE_NOT, lower_is_worth_streaming(l, access_base(store)));
    Node *before = loop_with(b, NODE_MUL, turn, PRODUCT_ROWS);
    Node *end = loop_with(b, NODE_DIV, loop_with(b, NODE_ADD, before, PRODUCT_ROWS), turns);
    end = loop_select(b, loop_binary(b, NODE_AND, due, cached), end, loop_index(b, 0));
    return (ComingStore){lower_access_view(l, store), loop_with(b, NODE_DIV, before, turns), end};
}

void lower_prefetch_output(Lowering *l, const ComingStore *store, const Point *corner,
                           int columns) {
    LoopBuilder *b = l->b;
    if (!store->end_row) {
        return;
    }
    const MemoryView *view = &store->view;
    Node *row = loop_open_for(b, store->first_row, store->end_row, 1, "i");
    Node *line = loop_offset(b, lower_address(l, view, corner->index),
                             loop_mul(b, row, view->strides[view->rank - 2]));
    for (int column = 0; column < columns; column += LINE_BYTES / elem_bytes(view->elem)) {
        loop_prefetch_far(b, loop_element(b, line, column));
    }
    loop_close(b);
}
