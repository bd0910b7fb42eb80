/* Matrix products, as loops around the routines of blocks.c.
 *
 * The right operand is packed into panels, unless the product has so few rows that it is better
 * read where it lies. At a ragged edge a block repeats the last row or column, or reads zeros, and
 * the result's buffer has room for what that gives. */
#include "backend/host/lower/lower.h"
#include "support/numeric.h"

enum { LONG_RUN_BYTES = 4096 }; /* which the CPU prefetches better by itself */

typedef struct ProductLoops {
    const Task *task;
    int last;        /* the result's last axis */
    Point matrix;    /* has the indices of the leading axes */
    MemoryView left; /* its elements, or its words */
    Node *depth;     /* likewise */
    Node *lo, *hi, *columns;
    Panels right;
    bool always_few;     /* if not, few rows are the rare case, which gets fewer kinds of block */
    const Op *left_load; /* whose later rows the blocks prefetch, or NULL */
    ProductBlock block;
} ProductLoops;

Node *lower_has_few_rows(Lowering *l, const Op *product) {
    const Type *type = &op_result(product)->type;
    const Value *rows = type->axes[type->rank - 2];
    const int64_t limit = op_attr(product, ATTR_LIMIT);
    if (!limit || axis_capacity(rows) <= limit) {
        return loop_int(l->b, LANE_BOOL, limit > 0);
    }
    return loop_with(l->b, NODE_LE, lower_scalar(l, rows), limit);
}

/* Where an operand's matrix starts: an axis of length 1 serves every index. */
static Point in_operand(const Lowering *l, const ProductLoops *p, const Value *operand) {
    Point point = lower_origin(l);
    for (int axis = 0; axis < p->last - 1; axis++) {
        if (!value_is_int(operand->type.axes[axis], 1)) {
            point.index[axis] = p->matrix.index[axis];
        }
    }
    return point;
}

static Point in_result(const ProductLoops *p, Node *row, Node *column) {
    Point point = p->matrix;
    point.index[p->last - 1] = row;
    point.index[p->last] = column;
    return point;
}

static void call_block(Lowering *l, const ProductLoops *p, ProductBlock block, Node *row,
                       Node *column) {
    LoopBuilder *b = l->b;
    const MemoryView result = lower_view(l, op_result(p->task->op));
    Point in_left = in_operand(l, p, op_operand(p->task->op, 0));
    const Point at = in_result(p, row, column);
    in_left.index[p->last - 1] = row;
    Node *arguments[BLOCK_ARGUMENTS] = {NULL};
    arguments[BLOCK_LEFT] = lower_address(l, &p->left, in_left.index);
    arguments[BLOCK_LEFT_STRIDE] = p->left.strides[p->last - 1];
    arguments[BLOCK_LAST_ROW] = loop_sub(b, loop_with(b, NODE_SUB, p->hi, 1), row);
    arguments[BLOCK_RIGHT] =
        loop_offset(b, p->right.pointer, loop_mul(b, column, p->right.column_stride));
    arguments[BLOCK_RIGHT_STRIDE] = p->right.row_stride;
    arguments[BLOCK_LAST_COLUMN] = loop_sub(b, loop_with(b, NODE_SUB, p->columns, 1), column);
    arguments[BLOCK_DEPTH] = p->depth;
    arguments[BLOCK_RESULT] = lower_address(l, &result, at.index);
    arguments[BLOCK_RESULT_STRIDE] = result.strides[p->last - 1];
    if (block.next_bytes) {
        const MemoryView view = lower_access_view(l, p->left_load);
        const int64_t ahead = int_max(p->task->nest->group->strip * (p->last == 1), PRODUCT_ROWS);
        in_left.index[p->last - 1] = loop_with(b, NODE_ADD, row, ahead);
        arguments[BLOCK_NEXT] = loop_bitcast(b, lower_address(l, &view, in_left.index), LANE_U8);
        arguments[BLOCK_NEXT_STRIDE] =
            loop_with(b, NODE_MUL, view.strides[p->last - 1], elem_bytes(view.elem));
    }
    loop_call(b, lower_block_routine(l, block), block.next_bytes ? BLOCK_ARGUMENTS : BLOCK_NEXT,
              arguments);
}

/* If only `part` of an axis's last `step` may be left, runs the smaller block there. The caller
 * goes on in the other branch, and closes as many bodies as this gives. */
static int try_smaller(Lowering *l, const ProductLoops *p, ProductBlock smaller, Node *row,
                       Node *column) {
    const bool by_rows = smaller.rows < p->block.rows;
    const Value *axis = p->task->domain->axes[p->last - by_rows];
    const int64_t step = by_rows ? p->block.rows : p->block.columns;
    const int64_t part = by_rows ? smaller.rows : smaller.columns;
    const int64_t rest = value_is_const(axis) ? axis->integer % step : part;
    if (rest == 0 || rest > part) {
        return 0;
    }
    Node *left = by_rows ? loop_sub(l->b, p->hi, row) : loop_sub(l->b, p->columns, column);
    loop_open_if(l->b, loop_with(l->b, NODE_LE, left, part));
    call_block(l, p, smaller, row, column);
    loop_open_else(l->b);
    return 1;
}

static ProductBlock with_size(ProductBlock block, int rows, int columns) {
    block.rows = rows;
    block.columns = columns;
    block.next_bytes *= rows == PRODUCT_ROWS; /* no rows follow fewer */
    return block;
}

static int try_fewer_rows(Lowering *l, const ProductLoops *p, Node *row, Node *column) {
    const Value *rows = p->task->domain->axes[p->last - 1];
    int branches = 0;
    for (int fewer = 2; fewer < p->block.rows && !(branches && value_is_const(rows)); fewer += 2) {
        branches += try_smaller(l, p, with_size(p->block, fewer, p->block.columns), row, column);
    }
    return branches;
}

/* The memory system is idle while a block is multiplied, so it fetches the rows for the next. */
static void prefetch_left(const Lowering *l, ProductLoops *p) {
    const Value *left = op_operand(p->task->op, 0);
    const Value *source = p->block.in_words ? op_operand(left->op, 0) : left;
    const Op *cast = value_producer(source, OP_CAST);
    const Op *load = value_producer(cast ? op_operand(cast, 0) : source, OP_LOAD);
    if (l->cpu->streams && load && load->block == p->task->op->block && plan_accesses_rows(load)) {
        const Elem elem = op_result(load)->type.elem;
        p->left_load = load;
        p->block.next_bytes =
            elem_bytes(elem) *
            (p->block.in_words ? 4 / elem_bytes(plan_word_elem(source->type.elem)) : 1);
    }
}

static void multiply_packed(Lowering *l, ProductLoops p, const Buffer *packed) {
    LoopBuilder *b = l->b;
    const int lanes = l->cpu->lanes;
    const int width = packed->panel_width;
    prefetch_left(l, &p);
    p.right = l->panels[packed->index];
    p.right.pointer = loop_offset(b, p.right.pointer, lower_matrix_offset(l, packed, &p.matrix));
    const ComingStore store = lower_coming_store(l, p.task);

    /* A strip's rows stay in L1 while the panels pass; without strips, a block's rows do. */
    Node *column =
        l->strip_start ? loop_open_for(b, loop_index(b, 0), p.columns, width, "column") : NULL;
    Node *row = loop_open_for(b, p.lo, p.hi, PRODUCT_ROWS, "row");
    column = column ? column : loop_open_for(b, loop_index(b, 0), p.columns, width, "column");
    const Point corner = in_result(&p, row, column);
    lower_prefetch_output(l, &store, &corner, width);
    const int half = width / lanes / 2 * lanes;
    int branches = 0;
    if (half >= 2 * lanes) {
        branches += try_smaller(l, &p, with_size(p.block, PRODUCT_ROWS, half), row, column);
        branches += try_fewer_rows(l, &p, row, column);
    }
    call_block(l, &p, p.block, row, column);
    lower_close_axes(l, branches + 2);
}

static void multiply_on_amx(Lowering *l, ProductLoops p, const Buffer *packed) {
    LoopBuilder *b = l->b;
    const Value *left = op_operand(p.task->op, 0);
    const Elem elem = op_operand(left->op, 0)->type.elem;
    /* Other types load their words so fast that prefetches would only get in the way. */
    if (elem == ELEM_F16) {
        prefetch_left(l, &p);
    }
    const int64_t words = axis_capacity(left->type.axes[p.last]);
    const AmxBlock block = {.elem = elem == ELEM_F16 ? elem : plan_word_elem(elem),
                            .adds = p.block.adds,
                            .prefetches = p.left_load != NULL,
                            .far_left =
                                elem != ELEM_F16 && 4 * words * AMX_BLOCK > l->cpu->l1_bytes};
    const Panels panels = l->panels[packed->index];
    Node *right = loop_offset(b, panels.pointer, lower_matrix_offset(l, packed, &p.matrix));
    const MemoryView result = lower_view(l, op_result(p.task->op));

    Node *row = loop_open_for(b, p.lo, p.hi, AMX_BLOCK, "row");
    Node *column = loop_open_for(b, loop_index(b, 0), p.columns, AMX_BLOCK, "column");
    Point in_left = in_operand(l, &p, left);
    const Point at = in_result(&p, row, column);
    in_left.index[p.last - 1] = row;
    AmxCall call = {.left = lower_address(l, &p.left, in_left.index),
                    .left_stride = p.left.strides[p.last - 1],
                    .right = loop_offset(b, right, loop_mul(b, column, panels.column_stride)),
                    .depth = p.depth,
                    .result = lower_address(l, &result, at.index),
                    .result_stride = result.strides[p.last - 1],
                    .rows = loop_with(b, NODE_MIN, loop_sub(b, p.hi, row), AMX_BLOCK),
                    .spare = l->buffers[p.task->work->index]};
    if (block.prefetches) {
        /* The first four panels each fetch a quarter of the rows. */
        const MemoryView view = lower_access_view(l, p.left_load);
        const int64_t ahead = int_max(p.task->nest->group->strip * (p.last == 1), AMX_BLOCK);
        Node *quarter =
            loop_with(b, NODE_AND, loop_with(b, NODE_SHIFT_RIGHT, column, 2), AMX_BLOCK - 1);
        in_left.index[p.last - 1] = loop_add(b, loop_with(b, NODE_ADD, row, ahead), quarter);
        call.next = loop_bitcast(b, lower_address(l, &view, in_left.index), LANE_U8);
        call.next_stride = loop_with(b, NODE_MUL, view.strides[p.last - 1], elem_bytes(view.elem));
    }
    lower_amx_block(l, block, &call);
    lower_close_axes(l, 2);
}

/* The columns from `first` to `end`, in blocks of as few rows as will do. */
static void sweep_columns(Lowering *l, const ProductLoops *p, Node *first, Node *end) {
    Node *column = loop_open_for(l->b, first, end, p->block.columns, "column");
    Node *row = loop_open_for(l->b, p->lo, p->hi, PRODUCT_ROWS, "row");
    int branches = 0;
    if (p->block.rows > 1 && !p->block.masked) {
        if (p->block.transposed || p->always_few) {
            branches += try_fewer_rows(l, p, row, column);
        } else {
            branches += try_smaller(l, p, with_size(p->block, 2, p->block.columns), row, column);
        }
    }
    call_block(l, p, p->block, row, column);
    lower_close_axes(l, branches + 2);
}

/* Sweeps whole blocks of this size from `first` on, and gives the column at which they end. */
static Node *sweep_whole_blocks(Lowering *l, ProductLoops p, int rows, int columns, Node *first) {
    LoopBuilder *b = l->b;
    Node *rest = loop_with(b, NODE_REM, loop_sub(b, p.columns, first), columns);
    Node *end = loop_named(loop_sub(b, p.columns, rest), "end");
    if (rows == 1) {
        end = loop_select(b, loop_with(b, NODE_EQ, loop_sub(b, p.hi, p.lo), 1), end, first);
    }
    p.block = with_size(p.block, rows, columns);
    if (end->kind != NODE_CONST || !node_is_int(first, end->integer)) {
        sweep_columns(l, &p, first, end);
    }
    return end;
}

/* Words are also a tile of the narrow elements that they hold. */
static MemoryView as_elements(Lowering *l, MemoryView words, Elem elem) {
    words.elem = elem;
    words.pointer = loop_bitcast(l->b, words.pointer, host_memory_lane(elem));
    for (int axis = 0; axis < words.rank - 1; axis++) {
        words.strides[axis] = loop_with(l->b, NODE_MUL, words.strides[axis], 4 / elem_bytes(elem));
    }
    return words;
}

static void multiply_unpacked(Lowering *l, ProductLoops p) {
    const Op *op = p.task->op;
    const Value *operand = plan_unpacked(op);
    const MemoryView right = lower_view(l, operand);
    const bool transposed = op_attr(op, ATTR_TRANSPOSE_B);
    const Value *depth = operand->type.axes[transposed ? p.last : p.last - 1];
    if (p.block.in_words) {
        const Elem elem = op_operand(op_operand(op, 0)->op, 0)->type.elem;
        p.left = as_elements(l, p.left, elem == ELEM_F16 ? ELEM_F32 : plan_word_elem(elem));
        p.block.sums = axis_capacity(depth) <= EXACT_FLOAT_DEPTH ? LANE_F32 : p.block.sums;
    }
    p.depth = lower_scalar(l, depth);
    p.right.pointer = lower_address(l, &right, in_operand(l, &p, operand).index);
    p.right.row_stride = right.strides[p.last - 1];
    p.right.column_stride = transposed ? p.right.row_stride : loop_index(l->b, 1);
    p.block.left = p.left.elem;
    p.block.right = right.elem;
    p.block.in_words = false;
    p.block.transposed = transposed;
    p.block.prefetches =
        l->cpu->streams && !plan_tile(l->plan, operand)->stored &&
        axis_capacity(operand->type.axes[p.last]) * elem_bytes(right.elem) < LONG_RUN_BYTES;

    const int lanes = l->cpu->lanes;
    const int64_t most_rows = axis_capacity(p.task->domain->axes[p.last - 1]);
    p.always_few = most_rows <= op_attr(op, ATTR_LIMIT);
    p.block.rows = (int)int_min(int_max(most_rows, 1), PRODUCT_ROWS);
    Node *done = loop_index(l->b, 0);
    p.block.columns = transposed ? l->cpu->registers / 8 : p.block.columns;
    /* One row leaves the registers free for more of the operand at a time. */
    const int wider =
        transposed ? (int)int_min(2 * (int64_t)p.block.columns, lanes) : 2 * p.block.columns;
    if (p.always_few && axis_capacity(p.task->domain->axes[p.last]) >= wider) {
        done = sweep_whole_blocks(l, p, 1, wider, done);
    }
    if (!transposed) {
        done = sweep_whole_blocks(l, p, p.block.rows, p.block.columns, done);
        p.block.columns = lanes;
        p.block.masked = true;
    }
    if (done->kind != NODE_CONST || !node_is_int(p.columns, done->integer)) {
        sweep_columns(l, &p, done, p.columns);
    }
}

void lower_product(Lowering *l, const Task *task) {
    const Op *op = task->op;
    const Value *left = op_operand(op, 0);
    const Buffer *packed = plan_tile(l->plan, op_operand(op, 1))->buffer;
    ProductLoops p = {.task = task, .last = task->domain->rank - 1, .matrix = lower_origin(l)};
    p.left = lower_left_view(l, left);
    p.depth = lower_scalar(l, left->type.axes[p.last]);
    p.columns = lower_scalar(l, task->domain->axes[p.last]);
    lower_range(l, task->domain, p.last - 1, &p.lo, &p.hi);
    p.block = (ProductBlock){
        .rows = PRODUCT_ROWS,
        .columns = plan_panel_width(l->cpu, axis_capacity(task->domain->axes[p.last])),
        .left = p.left.elem,
        .right = p.left.elem,
        .result = host_register_lane(task->domain->elem),
        .adds = plan_adds_product(op),
        .in_words = plan_tile(l->plan, left)->words != WORDS_NONE};
    p.block.sums = p.block.in_words ? p.block.result : host_register_lane(p.left.elem);

    const int loops = lower_open_axes(l, task->domain, p.last - 1, &p.matrix);
    Node *few = lower_has_few_rows(l, op);
    loop_open_if(l->b, few);
    if (!node_is_int(few, false)) {
        multiply_unpacked(l, p);
    }
    loop_open_else(l->b);
    if (!node_is_int(few, true)) {
        (plan_uses_amx(l->plan, task) ? multiply_on_amx : multiply_packed)(l, p, packed);
    }
    lower_close_axes(l, loops + 1);
}
