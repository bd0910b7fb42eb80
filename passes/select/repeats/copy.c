/* Copies and fills. Rows on blocks are swept, others are gathered, and the scalar unit moves the
 * bytes that no vector instruction can reach. */
#include "passes/select/repeats/repeats.h"
#include "support/numeric.h"

enum { GATHER_LANES = 1024 }; /* bounds the table of offsets */

/* No instruction copies or fills bytes, so they go in pairs. */
static View as_wide_lanes(Builder *b, View view) {
    if (elem_bytes(view.elem) == 1) {
        view.elem = ELEM_I16;
        for (int axis = 0; axis + 1 < view.rank; axis++) {
            view.axes[axis].stride /= 2;
        }
        ViewAxis *lanes = last_axis(&view);
        lanes->length = build_with(b, OP_CDIV, lanes->length, 2);
        lanes->capacity = ceil_div(lanes->capacity, 2);
    }
    return view;
}

void copy_rows(Builder *b, const View *to, const View *from, unsigned exact) {
    View target = as_wide_lanes(b, *to);
    View source = as_wide_lanes(b, *from);
    Sweep sweep = sweep_over(&target);
    sweep.exact = exact;
    sweep_add(&sweep, &target);
    sweep_add(&sweep, &source);
    sweep_run(b, &sweep, (Instruction){.opcode = ISA_VCOPY, .type = target.elem});
}

void fill_rows(Builder *b, const View *to, Value *scalar, unsigned exact) {
    if (elem_bytes(to->elem) == 1) {
        scalar = build_with(b, OP_MUL, build_with(b, OP_MOD, scalar, 0x100), 0x101);
    }
    View target = as_wide_lanes(b, *to);
    Sweep sweep = sweep_over(&target);
    sweep.exact = exact;
    sweep_add(&sweep, &target);
    sweep_run(b, &sweep, (Instruction){.opcode = ISA_VDUP, .type = target.elem, .scalar = scalar});
}

typedef struct BlockRun {
    Opcode opcode;
    Elem elem;
} BlockRun;

static void issue_on_blocks(Builder *b, Value *const *at, Value *repeats, const void *context) {
    const BlockRun *run = context;
    if (run->opcode == ISA_VBRCB) {
        BUILD_INSTR(b, ISA_VBRCB, run->elem, brcb, .dst = at[1], .src = at[0], .repeat = repeats);
    } else {
        BUILD_INSTR(b, run->opcode, run->elem, reduce, .dst = at[0], .src = at[1],
                    .repeat = repeats);
    }
}

void run_on_blocks(Builder *b, Opcode opcode, const View *elements, const View *blocks) {
    Sweep sweep = sweep_over(elements);
    sweep_add(&sweep, elements);
    sweep_add(&sweep, blocks);
    const Level *lanes = &sweep.axes[sweep.rank - 1];
    Nest nest = {.repeats = {build_with(b, OP_CDIV, lanes->count, BLOCKS_PER_REPEAT),
                             ceil_div(lanes->capacity, BLOCKS_PER_REPEAT),
                             {BLOCKS_PER_REPEAT * elem_bytes(elements->elem), VECTOR_BYTES}}};
    for (; nest.depth + 1 < sweep.rank; nest.depth++) {
        nest.loops[nest.depth] = sweep.axes[nest.depth];
    }
    nest_walk(b, &sweep, &nest, issue_on_blocks, &(BlockRun){opcode, elements->elem});
}

/* The largest power of two up to a block that the value is sure to be a multiple of. */
static int64_t known_alignment(const Value *value) {
    if (value_is_const(value)) {
        int64_t bits = value->integer | BLOCK_BYTES;
        return bits & -bits;
    }
    const Op *op = value->kind == VALUE_RESULT ? value->op : NULL;
    if (op && op->kind == OP_OFFSET) {
        return int_min(known_alignment(op_operand(op, 0)), known_alignment(op_operand(op, 1)));
    }
    if (op && op->kind == OP_MUL && value_is_const(op_operand(op, 1))) {
        return int_min(known_alignment(op_operand(op, 0)) * known_alignment(op_operand(op, 1)),
                       BLOCK_BYTES);
    }
    return value->type.kind == TYPE_ADDRESS ? BLOCK_BYTES : 1;
}

static bool rows_are_blocks_apart(const View *view) {
    for (int axis = 0; axis + 1 < view->rank; axis++) {
        if (view->axes[axis].stride % elements_per_block(view->elem) != 0) {
            return false;
        }
    }
    return true;
}

static bool rows_start_on_blocks(const View *view) {
    return known_alignment(view->address) == BLOCK_BYTES && rows_are_blocks_apart(view);
}

/* Moves the view back to a block's start, and returns how many bytes that was. */
static Value *round_down_to_block(Builder *b, View *view) {
    Value *bytes = build_int(b, 0);
    while (known_alignment(view->address) != BLOCK_BYTES) {
        bytes = build_add(b, bytes, op_operand(view->address->op, 1));
        view->address = op_operand(view->address->op, 0);
    }
    Value *rest = build_with(b, OP_MOD, bytes, BLOCK_BYTES);
    view->address = build_offset(b, view->address, build_sub(b, bytes, rest));
    return rest;
}

static View build_offsets(Builder *b, int64_t count, int64_t step, Value *first) {
    View table = {.elem = ELEM_I32, .rank = 1};
    table.axes[0] = constant_axis(b, round_up(count, lanes_of(ELEM_I32)), 1);
    table = view_scratch(b, &table, "offsets");
    const Instruction steps[] = {
        {.opcode = ISA_VRAMP, .type = ELEM_I32, .scalar = build_int(b, 0)},
        {.opcode = ISA_VMULS, .type = ELEM_I32, .scalar = build_int(b, step)},
        {.opcode = ISA_VADDS, .type = ELEM_I32, .scalar = first},
    };
    Sweep sweep = sweep_over(&table);
    sweep_add(&sweep, &table);
    sweep_add(&sweep, &table);
    for (size_t i = 0; i < COUNT_OF(steps) - value_is_int(first, 0); i++) {
        Builder bundle = build_bundle(b, PIPE_V);
        sweep_run(&bundle, &sweep, steps[i]);
    }
    return table;
}

static void gather_rows(Builder *b, View to, View from) {
    int lane = to.rank - 1;
    ViewAxis *lanes = last_axis(&to);
    int64_t width = int_min(int_max(lanes->capacity, 1), GATHER_LANES);
    Value *first = round_down_to_block(b, &from);
    View table = build_offsets(b, width, from.axes[lane].stride * elem_bytes(from.elem), first);
    Builder body = build_bundle(b, PIPE_V);
    if (lanes->capacity > width) {
        Builder bundle = body;
        Value *done =
            build_for(&bundle, build_int(b, 0), lanes->length, build_int(b, width), &body);
        to = view_advance(&body, to, lane, done);
        from = view_advance(&body, from, lane, done);
        lanes->length = build_with(&body, OP_MIN, build_sub(&body, lanes->length, done), width);
        lanes->capacity = width;
    }
    View offsets = {.address = table.address, .elem = ELEM_I32, .rank = to.rank};
    offsets.axes[lane].stride = 1;
    from.axes[lane].stride = 0;
    Sweep sweep = sweep_over(&to);
    sweep.exact = ALL_EXACT;
    sweep_add(&sweep, &to);
    sweep_add(&sweep, &from);
    sweep_add(&sweep, &offsets);
    sweep_run(&body, &sweep, (Instruction){.opcode = ISA_VGATHER, .type = to.elem});
}

/* Opens loops over the first `count` axes, and drops them from both views. */
static Builder loop_over_axes(Builder *b, View *to, View *from, int count) {
    Builder body = *b;
    for (; count > 0; count--) {
        Builder outer = body;
        Value *index =
            build_for(&outer, build_int(b, 0), to->axes[0].length, build_int(b, 1), &body);
        *to = view_without_axis(view_advance(&body, *to, 0, index), 0);
        *from = view_without_axis(view_advance(&body, *from, 0, index), 0);
    }
    return body;
}

/* Each element to a block of its own. vbrcb writes eight, so a last few go by way of scratch. */
static void spread_rows(Builder *b, View to, View from) {
    ViewAxis lanes = *last_axis(&to);
    int64_t rest = lanes.capacity % BLOCKS_PER_REPEAT;
    int64_t whole = lanes.capacity - rest;
    if (whole > 0) {
        View head = from;
        last_axis(&head)->length = rest ? build_with(b, OP_MIN, lanes.length, whole) : lanes.length;
        last_axis(&head)->capacity = whole;
        Builder bundle = build_bundle(b, PIPE_V);
        run_on_blocks(&bundle, ISA_VBRCB, &head, &to);
    }
    if (rest == 0) {
        return;
    }
    /* The source must start on a block, which holds more than eight narrow elements. */
    int64_t skipped = whole % elements_per_block(from.elem);
    Builder row = loop_over_axes(b, &to, &from, to.rank - 1);
    from = view_advance(&row, from, 0, build_int(b, whole - skipped));
    from.axes[0] = constant_axis(b, skipped + rest, 1);
    View blocks = view_of_blocks(&row, &from, BLOCKS_PER_REPEAT, "spread");
    Builder bundle = build_bundle(&row, PIPE_V);
    run_on_blocks(&bundle, ISA_VBRCB, &from, &blocks);
    to = view_advance(&row, to, 0, build_int(b, whole));
    blocks = view_advance(&row, blocks, 0, build_int(b, skipped));
    to.axes[0] = blocks.axes[0] = constant_axis(b, rest * lanes.stride, 1);
    bundle = build_bundle(&row, PIPE_V);
    copy_rows(&bundle, &to, &blocks, 0);
}

static void copy_elements(Builder *b, View to, View from) {
    Builder bundle = build_bundle(b, PIPE_S);
    Builder body = loop_over_axes(&bundle, &to, &from, to.rank);
    Op *load = BUILD_INSTR(&body, ISA_LOAD_UB, to.elem, load_ub, .src = from.address);
    BUILD_INSTR(&body, ISA_STORE_UB, to.elem, store_ub, .dst = to.address,
                .value = op_result(load));
}

void copy_view(Builder *b, const View *to, const View *from) {
    int64_t to_stride = to->axes[to->rank - 1].stride;
    bool from_packed = rows_start_on_blocks(from) && from->axes[from->rank - 1].stride == 1;
    bool to_packed = rows_start_on_blocks(to) && to_stride == 1;
    bool has_lanes = elem_bytes(to->elem) > 1;
    if (to_packed && from_packed) {
        Builder bundle = build_bundle(b, PIPE_V);
        copy_rows(&bundle, to, from, 0);
    } else if (has_lanes && to_packed && rows_are_blocks_apart(from)) {
        gather_rows(b, *to, *from);
    } else if (has_lanes && from_packed && rows_start_on_blocks(to) &&
               to_stride == elements_per_block(to->elem)) {
        spread_rows(b, *to, *from);
    } else {
        copy_elements(b, *to, *from);
    }
}
