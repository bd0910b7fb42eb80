/* Loads and stores between tensors and UB. A transfer moves rows that are contiguous at both ends
 * and start on a block in UB; anything else goes through scratch and a vector copy. */
#include "passes/select/selector.h"
#include "support/numeric.h"

enum { MAX_SCRATCH_BYTES = 16 * 1024 };

/* A box of a tensor and its place in UB. The view has one axis for each of the tensor's. */
typedef struct Access {
    const Op *op;
    Value *tensor;
    Value *starts[MAX_TENSOR_RANK];
    int64_t steps[MAX_TENSOR_RANK];
    View view;
    Value *pad;
    bool prefilled; /* with the pad value */
} Access;

/* The transfers of one bundle. */
typedef struct Transfer {
    bool inward, stream;
    View view;
    Value *gm;
    Value *strides[MAX_RANK]; /* in GM, in elements */
    Value *left;              /* pad elements before each row; NULL: no padding */
} Transfer;

Value *select_tensor_stride(Builder *b, const Value *tensor, int axis) {
    Value *stride = build_int(b, 1);
    for (int inner = tensor->type.rank - 1; inner > axis; inner--) {
        stride = build_mul(b, stride, build_tensor_size(b, tensor, inner));
    }
    return stride;
}

static int axis_with_unit_stride(const View *view) {
    int axis = view_lane_axis(view);
    return axis >= 0 && view->axes[axis].stride == 1 ? axis : -1;
}

static void advance(Builder *b, Transfer *t, int axis, Value *index) {
    Value *bytes = build_with(b, OP_MUL, t->strides[axis], elem_bytes(t->view.elem));
    t->gm = build_offset(b, t->gm, build_mul(b, index, bytes));
    t->view = view_advance(b, t->view, axis, index);
}

/* `rows` is the axis that the bursts walk, or -1 for a single burst. */
static void emit_bursts(Builder *b, const Transfer *t, int rows, Value *elements) {
    int64_t size = elem_bytes(t->view.elem);
    Value *length = build_with(b, OP_MUL, elements, size);
    Value *filled = t->left ? build_add(b, t->left, elements) : elements;
    Value *bursts = NULL;
    Value *gm_gap = NULL;
    Value *ub_gap = NULL;
    if (rows >= 0) {
        bursts = t->view.axes[rows].length;
        gm_gap = build_with(b, OP_MAX,
                            build_sub(b, build_with(b, OP_MUL, t->strides[rows], size), length), 0);
        ub_gap = build_sub(b, build_int(b, t->view.axes[rows].stride * size / BLOCK_BYTES),
                           build_with(b, OP_CDIV, filled, BLOCK_BYTES / size));
    }
    Value *stream = build_int(b, t->stream);
    if (!t->inward) {
        BUILD_INSTR(b, ISA_COPY_UB_GM, t->view.elem, copy_out, .dst = t->gm, .src = t->view.address,
                    .length = length, .bursts = bursts, .src_gap = ub_gap, .dst_gap = gm_gap,
                    .stream = stream);
        return;
    }
    Value *right =
        t->left ? build_with(b, OP_MOD, build_sub(b, build_int(b, 0), filled), BLOCK_BYTES / size)
                : NULL;
    BUILD_INSTR(b, ISA_COPY_GM_UB, t->view.elem, copy_in, .dst = t->view.address, .src = t->gm,
                .length = length, .bursts = bursts, .src_gap = gm_gap, .dst_gap = ub_gap,
                .left = t->left, .right = right, .stream = stream);
}

typedef enum { ONE_ROW, ROWS_MERGED, ROWS_APART } Bursts;

static Bursts emit_transfer(Builder *b, Transfer t) {
    bool merged = false;
    int lane = axis_with_unit_stride(&t.view);
    Value *elements = lane >= 0 ? t.view.axes[lane].length : build_int(b, 1);
    int rows = -1;
    Builder at = *b;
    for (int axis = t.view.rank - 1; axis >= 0; axis--) {
        ViewAxis *a = &t.view.axes[axis];
        if (axis == lane || value_is_int(a->length, 1)) {
            continue;
        }
        /* Rows that follow one another at both ends make one long burst. */
        if (rows < 0 && !t.left && value_is_int(elements, a->stride) &&
            value_is_int(t.strides[axis], a->stride)) {
            elements = build_mul(&at, elements, a->length);
            merged = true;
        } else if (rows < 0) {
            rows = axis;
        } else {
            Value *index = build_for(&at, build_int(b, 0), a->length, build_int(b, 1), &at);
            advance(&at, &t, axis, index);
        }
    }
    if (rows >= 0 && t.view.axes[rows].capacity > MAX_BURSTS) {
        Value *length = t.view.axes[rows].length;
        Value *first = build_for(&at, build_int(b, 0), length, build_int(b, MAX_BURSTS), &at);
        advance(&at, &t, rows, first);
        t.view.axes[rows].length =
            build_with(&at, OP_MIN, build_sub(&at, length, first), MAX_BURSTS);
    }
    emit_bursts(&at, &t, rows, elements);
    return merged ? ROWS_MERGED : (rows >= 0 ? ROWS_APART : ONE_ROW);
}

void select_copy(Builder *b, bool inward, const View *view, Value *gm, Value *const *strides) {
    Transfer t = {.inward = inward, .view = *view, .gm = gm};
    for (int axis = 0; axis < view->rank; axis++) {
        t.strides[axis] = strides[axis];
    }
    emit_transfer(b, t);
}

void select_atomic_mode(Builder *b, const Op *store, AtomicMode mode) {
    if (op_attr(store, ATTR_ATOMIC)) {
        Op *bundle = b->block->parent;
        while (bundle->kind != OP_BUNDLE) {
            bundle = bundle->block->parent;
        }
        op_set_attr(b->function, bundle, ATTR_ATOMIC, 1);
        BUILD_INSTR(b, ISA_SET_ATOMIC, op_operand(store, 0)->type.elem, atomic,
                    .mode = build_int(b, mode));
    }
}

Span select_span_inside(Builder *b, const Value *tensor, int axis, Value *start, int64_t step,
                        Value *length) {
    Value *before = build_with(b, OP_CDIV, build_sub(b, build_int(b, 0), start), step);
    Value *room =
        build_with(b, OP_CDIV, build_sub(b, build_tensor_size(b, tensor, axis), start), step);
    Value *first = build_binary(b, OP_MIN, build_with(b, OP_MAX, before, 0), length);
    return (Span){first, build_binary(b, OP_MIN, build_binary(b, OP_MAX, room, first), length)};
}

Value *select_reach(Builder *b, Value *length, int64_t step) {
    if (step == 1) {
        return length;
    }
    return build_with(b, OP_MAX,
                      build_with(b, OP_SUB, build_with(b, OP_MUL, length, step), step - 1), 0);
}

static Transfer transfer_for(Builder *b, const Access *a) {
    Transfer t = {
        .inward = a->op->kind == OP_LOAD, .stream = op_attr(a->op, ATTR_STREAM), .view = a->view};
    int rank = a->view.rank;
    Value *operands[1 + 2 * MAX_TENSOR_RANK] = {a->tensor};
    for (int axis = 0; axis < rank; axis++) {
        operands[1 + axis] = a->starts[axis];
        operands[1 + rank + axis] = select_reach(b, a->view.axes[axis].length, a->steps[axis]);
        t.strides[axis] =
            build_with(b, OP_MUL, select_tensor_stride(b, a->tensor, axis), a->steps[axis]);
    }
    t.gm = build_value(b, OP_WINDOW, address_type(MEMORY_GM), 1 + 2 * (size_t)rank, operands);
    return t;
}

static void move_rows(Selector *selector, Builder *b, const Access *a) {
    Transfer t = transfer_for(b, a);
    Builder inside = select_bundle_for(b, a->op, t.inward ? PIPE_MTE2 : PIPE_MTE3);
    select_atomic_mode(&inside, a->op, ATOMIC_ADD);
    Bursts bursts = emit_transfer(&inside, t);
    select_atomic_mode(&inside, a->op, ATOMIC_OFF);
    if (bursts != ONE_ROW) {
        diag_remark(
            selector->pass->diags, a->op->loc,
            bursts == ROWS_MERGED
                ? "rows of '%s' are merged into long bursts"
                : "each row of '%s' is a burst: they are not known to touch in both GM and UB",
            a->tensor->name);
    }
}

static void fill_range(Selector *selector, Builder *b, const Access *a, int axis, Value *from,
                       Value *to) {
    Value *length = build_sub(b, to, from);
    Builder needed;
    build_if(b, build_with(b, OP_GT, length, 0), &needed, NULL)->core = CORE_AIV;
    View part = view_advance(&needed, a->view, axis, from);
    if (!value_is_int(part.axes[axis].length, 1)) {
        part.axes[axis].length = length;
    }
    selector->unit->fill(selector, &needed, &part, a->pad);
}

/* Loads what lies inside the tensor, letting the transfer pad the blocks at each row's ends, and
 * fills the rest afterwards, so that the load waits for no vector work. */
static void load_padded_rows(Selector *selector, Builder *b, const Access *a) {
    Access inner = *a;
    int lane = axis_with_unit_stride(&a->view);
    int64_t block = elements_per_block(a->view.elem);
    Value *first[MAX_TENSOR_RANK];
    Value *end[MAX_TENSOR_RANK];
    Value *left = build_int(b, 0);
    Value *any = const_bool(b->function, true);
    for (int axis = 0; axis < a->view.rank; axis++) {
        Value *length = a->view.axes[axis].length;
        Span span = select_span_inside(b, a->tensor, axis, a->starts[axis], a->steps[axis], length);
        first[axis] = span.first;
        end[axis] = span.end;
        any = build_binary(b, OP_AND, any, build_binary(b, OP_LT, first[axis], end[axis]));
        if (value_is_int(length, 1)) {
            continue;
        }
        inner.starts[axis] =
            build_add(b, a->starts[axis], build_with(b, OP_MUL, first[axis], a->steps[axis]));
        inner.view.axes[axis].length = build_sub(b, end[axis], first[axis]);
        if (axis == lane) {
            left = build_with(b, OP_MOD, first[axis], block);
            first[axis] = build_sub(b, first[axis], left);
            end[axis] = build_round_up(b, end[axis], block);
        }
        inner.view = view_advance(b, inner.view, axis, first[axis]);
    }
    Transfer t = transfer_for(b, &inner);
    t.left = left;
    Builder inside = build_bundle(b, PIPE_MTE2);
    build_if(&inside, any, &inside, NULL);
    BUILD_INSTR(&inside, ISA_SET_PAD, a->view.elem, element, .value = a->pad);
    emit_transfer(&inside, t);

    if (a->prefilled) {
        return;
    }
    Builder some;
    Builder none;
    build_if(b, any, &some, &none)->core = CORE_AIV;
    selector->unit->fill(selector, &none, &a->view, a->pad);
    for (int axis = 0; axis < a->view.rank; axis++) {
        if (!value_is_int(a->view.axes[axis].length, 1)) {
            fill_range(selector, &some, a, axis, build_int(b, 0), first[axis]);
            fill_range(selector, &some, a, axis, end[axis], a->view.axes[axis].length);
        }
    }
}

static void move_contiguous(Selector *selector, Builder *b, const Access *a) {
    if (a->pad) {
        load_padded_rows(selector, b, a);
    } else {
        move_rows(selector, b, a);
    }
}

/* A short step through a tensor that nobody writes is cheaper to load whole and thin out. */
static bool covers_gaps(const Builder *b, const Access *a, int lane) {
    return lane == a->view.rank - 1 && a->steps[lane] <= elements_per_block(a->view.elem) &&
           value_param(b->function, a->tensor)->kind == PARAM_IN;
}

static void move_through_scratch(Selector *selector, Builder *b, const Access *a, int lane,
                                 int64_t spread) {
    Access staged = *a;
    ViewAxis axes[MAX_RANK];
    memcpy(axes, a->view.axes, sizeof axes);
    /* The lanes' own lengths are put back below; this only has to size the rows. */
    axes[lane].capacity *= spread;
    axes[lane].length = build_int(b, axes[lane].capacity);
    View scratch = select_scratch(b, a->view.elem, a->view.rank, axes, "strided");
    scratch.axes[lane] = (ViewAxis){a->view.axes[lane].length, a->view.axes[lane].capacity, spread};
    staged.view = scratch;
    if (covers_gaps(b, a, lane)) {
        staged.view.axes[lane] =
            (ViewAxis){select_reach(b, a->view.axes[lane].length, spread), axes[lane].capacity, 1};
        staged.steps[lane] = 1;
    } else if (a->pad) {
        /* Rows of one element cannot be filled apart from each other, so pad the lot first. */
        View whole = scratch;
        whole.axes[lane] = (ViewAxis){axes[lane].length, axes[lane].capacity, 1};
        selector->unit->fill(selector, b, &whole, a->pad);
        staged.prefilled = true;
    }
    if (a->op->kind == OP_STORE) {
        selector->unit->copy(selector, b, &scratch, &a->view);
    }
    move_contiguous(selector, b, &staged);
    if (a->op->kind == OP_LOAD) {
        selector->unit->copy(selector, b, &a->view, &scratch);
    }
}

/* Cuts the access along its outer axes until its scratch is small. */
static void move_strided(Selector *selector, Builder *b, Access a, int lane) {
    int64_t block = elements_per_block(a.view.elem);
    int64_t spread = covers_gaps(b, &a, lane) ? a.steps[lane] : block;
    int64_t room = MAX_SCRATCH_BYTES / elem_bytes(a.view.elem) / spread;
    Builder at = *b;
    for (int axis = lane; axis >= 0; axis--) {
        ViewAxis *cut = &a.view.axes[axis];
        int64_t piece = axis == lane ? room / block * block : int_max(room, 1);
        room /= axis == lane ? round_up(cut->capacity, block) : cut->capacity;
        if (cut->capacity <= piece) {
            continue;
        }
        Value *first = build_for(&at, build_int(b, 0), cut->length, build_int(b, piece), &at);
        first->op->core = CORE_AIV;
        a.view = view_advance(&at, a.view, axis, first);
        a.starts[axis] =
            build_add(&at, a.starts[axis], build_with(&at, OP_MUL, first, a.steps[axis]));
        cut->length = build_with(&at, OP_MIN, build_sub(&at, cut->length, first), piece);
        cut->capacity = piece;
    }
    move_through_scratch(selector, &at, &a, lane, spread);
}

static void move(Selector *selector, Builder *b, const Op *op, const View *tile) {
    Access a = {.op = op, .tensor = op_operand(op, 0)};
    int rank = a.tensor->type.rank;
    a.view = (View){.address = tile->address, .elem = tile->elem, .rank = rank};
    for (int axis = 0, kept = 0; axis < rank; axis++) {
        a.starts[axis] = op_operand(op, 1 + (size_t)axis);
        a.view.axes[axis] =
            op->steps[axis] ? tile->axes[kept++] : (ViewAxis){build_int(b, 1), 1, 0};
        a.steps[axis] = value_is_int(a.view.axes[axis].length, 1) ? 1 : op->steps[axis];
    }
    if (op->kind == OP_LOAD && op->operands.count > 1 + (size_t)rank) {
        a.pad = VEC_LAST(&op->operands);
    }
    int lane = view_lane_axis(&a.view);
    if (lane < 0 ||
        (a.steps[lane] == 1 && value_is_int(select_tensor_stride(b, a.tensor, lane), 1))) {
        move_contiguous(selector, b, &a);
    } else {
        move_strided(selector, b, a, lane);
    }
}

void select_load(Selector *selector, Builder *b, const Op *op) {
    if (!value_is_tile(op_result(op))) {
        select_scalar_load(b, op);
        return;
    }
    View tile = select_result(selector, b, op_result(op));
    move(selector, b, op, &tile);
}

void select_store(Selector *selector, Builder *b, const Op *op) {
    Value *value = VEC_LAST(&op->operands);
    if (value_is_tile(value)) {
        View tile = select_view(selector, value);
        move(selector, b, op, &tile);
    } else if (op_attr(op, ATTR_ATOMIC)) {
        const ViewAxis one = {build_int(b, 1), 1, 0};
        View addend = select_scratch(b, op_operand(op, 0)->type.elem, 1, &one, "addend");
        BUILD_INSTR(b, ISA_STORE_UB, addend.elem, store_ub, .dst = addend.address, .value = value);
        move(selector, b, op, &addend);
    } else {
        select_scalar_store(b, op);
    }
}
