/* Taking a finished sum out of L0C with FixPipe, to a tensor, to L1 or to the Vector unit.
 *
 * One transfer takes a run of rows that are evenly spaced at both ends. For f32[3, 5, 32] that is
 * the 5 rows of one matrix, so there is a loop of 3, unless all 15 go to GM with no gap. */
#include "passes/select/cube/cube.h"
#include "support/numeric.h"

enum { MOST_COLUMNS = 4095, COLUMNS_A_PART = 2048 };
#define MAX_FIXPIPE_PITCH ((int64_t)UINT32_MAX)

/* A sum in L0C, as FixPipe reads it. */
typedef struct SumRows {
    const Value *sum;
    bool stacked;
    int axis;        /* that a run lies along; -1 if the sum is a single row */
    Operands fields; /* for the first run */
} SumRows;

int cube_run_axis(const Selector *selector, const Value *sum) {
    return cube_root(selector, sum)->stacked ? sum->type.rank - 2 : cube_row_axis(&sum->type);
}

static SumRows rows_of_sum(Selector *selector, Builder *b, const Value *sum) {
    const Type *type = &sum->type;
    const CubeTile *root = cube_root(selector, sum);
    const Type *whole = &root->root->type;
    SumRows rows = {sum, root->stacked, .axis = cube_run_axis(selector, sum)};
    Value *all = build_axes_product(b, whole, root->stacked ? whole->rank - 2 : 0, whole->rank - 1);
    rows.fields =
        (Operands){.fixpipe = {.src = root->address,
                               .m = rows.axis >= 0 ? type->axes[rows.axis] : build_int(b, 1),
                               .n = build_round_up(b, matrix_columns(type), FRACTAL_ROWS),
                               .src_rows = build_round_up(b, all, accumulator_side(type))}};
    return rows;
}

static Value *skip_sum_rows(Builder *b, const Value *sum, Value *address, Value *rows) {
    return build_offset(b, address,
                        build_with(b, OP_MUL, rows, FRACTAL_ROWS * elem_bytes(sum->type.elem)));
}

/* The address of the run at a position along the axes before its own. */
static Value *run_address(Builder *b, const SumRows *rows, Value *const *index) {
    const Type *type = &rows->sum->type;
    Value *run = cube_flat_index(b, type, rows->axis, index);
    Value *first = rows->fields.fixpipe.src;
    return rows->stacked
               ? build_offset(b, first, build_with(b, OP_MUL, run, stacked_matrix_bytes(type)))
               : skip_sum_rows(b, rows->sum, first, build_mul(b, run, rows->fields.fixpipe.m));
}

/* A sum too wide for one instruction leaves some column groups at a time. */
static void build_fixpipe(Builder *b, Opcode opcode, Elem to, const Value *sum, Operands fields) {
    Builder at = *b;
    if (padded_capacity(matrix_columns(&sum->type), FRACTAL_ROWS) > MOST_COLUMNS) {
        Value *first =
            build_for(b, build_int(b, 0), fields.fixpipe.n, build_int(b, COLUMNS_A_PART), &at);
        Value *skipped = build_mul(&at, first, fields.fixpipe.src_rows);
        fields.fixpipe.src = build_offset(
            &at, fields.fixpipe.src, build_with(&at, OP_MUL, skipped, elem_bytes(sum->type.elem)));
        /* In L1 a column group holds all the rows. */
        skipped = opcode == ISA_FIX_L1 ? build_mul(&at, first, fields.fixpipe.dst_pitch) : first;
        fields.fixpipe.dst =
            build_offset(&at, fields.fixpipe.dst, build_with(&at, OP_MUL, skipped, elem_bytes(to)));
        fields.fixpipe.n =
            build_with(&at, OP_MIN, build_sub(&at, fields.fixpipe.n, first), COLUMNS_A_PART);
    }
    build_instr(&at, opcode, to, sum->type.elem, &fields);
}

/* Opens the bundle of the FixPipe transfers that empty the accumulator. */
static Builder drain_bundle(Selector *selector, Builder *b, SumRows *rows) {
    Builder inside = build_bundle(b, PIPE_FIX);
    if (use_unit_flag(selector, &inside, rows->sum)) {
        rows->fields.fixpipe.unit_flag = build_int(b, UNIT_FLAG_FLIP);
    }
    return inside;
}

/* The ReLU and the scale that `place` gave to the op. */
static void take_drain(Builder *b, SumRows *rows, const Op *op) {
    rows->fields.fixpipe.relu = build_int(b, op_attr(op, ATTR_RELU));
    if (op_attr(op, ATTR_SCALE)) {
        rows->fields.fixpipe.scaling = build_int(b, SCALING_TILE);
        rows->fields.fixpipe.scale =
            const_float(b->function, float_from_bits((uint32_t)op_attr(op, ATTR_SCALE)));
    }
}

static Value *any_pitch(Builder *b, const Value *sum) {
    return build_int(b, padded_capacity(matrix_columns(&sum->type), FRACTAL_ROWS));
}

/* Rows whose pitch does not fit the field go one at a time. That would leave the unit flag's
 * 8 rows to several transfers, but its 16 rows or more that far apart would fill GM. */
static void write_rows_apart(const Selector *selector, Builder *b, const SumRows *rows, Elem to,
                             Operands fields) {
    Value *pitch = fields.fixpipe.dst_pitch;
    const Interval range = range_of(selector->cube->ranges, pitch);
    if ((range.lo >= 1 && range.hi <= MAX_FIXPIPE_PITCH) || has_unit_flag(selector, rows->sum)) {
        return;
    }
    Value *fits = build_binary(b, OP_AND, build_with(b, OP_GE, pitch, 1),
                               build_with(b, OP_LE, pitch, MAX_FIXPIPE_PITCH));
    Builder apart;
    build_if(b, fits, b, &apart);
    Value *row = build_for(&apart, build_int(b, 0), fields.fixpipe.m, build_int(b, 1), &apart);
    fields.fixpipe.src = skip_sum_rows(&apart, rows->sum, fields.fixpipe.src, row);
    fields.fixpipe.dst = cube_advance(&apart, fields.fixpipe.dst, to, 1, &row, &pitch);
    fields.fixpipe.m = build_int(b, 1);
    fields.fixpipe.dst_pitch = any_pitch(b, rows->sum);
    build_fixpipe(&apart, ISA_FIX_GM, to, rows->sum, fields);
}

static void write_runs(const Selector *selector, Builder b, const SumRows *rows, Elem to,
                       Value *address, Value *const *strides) {
    Value *index[MAX_RANK];
    cube_loop_over(&b, rows->axis, rows->sum->type.axes, index);
    Operands fields = rows->fields;
    fields.fixpipe.src = run_address(&b, rows, index);
    fields.fixpipe.dst = cube_advance(&b, address, to, rows->axis, index, strides);
    fields.fixpipe.dst_pitch =
        value_is_int(fields.fixpipe.m, 1) ? any_pitch(&b, rows->sum) : strides[rows->axis];
    write_rows_apart(selector, &b, rows, to, fields);
    build_fixpipe(&b, ISA_FIX_GM, to, rows->sum, fields);
}

void select_store_l0c(Selector *selector, Builder *b, const Op *op) {
    const Value *sum = access_value(op);
    SumRows rows = rows_of_sum(selector, b, sum);
    Value *strides[MAX_RANK];
    cube_tensor_strides(b, op, strides);
    Value *window = cube_window(b, op, access_starts(op), sum->type.axes);
    take_drain(b, &rows, op);
    rows.fields.fixpipe.stream = build_int(b, op_attr(op, ATTR_STREAM));
    Builder inside = drain_bundle(selector, b, &rows);
    select_atomic_mode(&inside, op, true);
    write_runs(selector, inside, &rows, access_base(op)->type.elem, window, strides);
    select_atomic_mode(&inside, op, false);
}

void select_sum_to_l1(Selector *selector, Builder *b, const Op *op) {
    const Value *tile = op_result(op);
    SumRows rows = rows_of_sum(selector, b, op_operand(op, 0));
    rows.fields.fixpipe.dst = cube_l1_buffer(selector, b, tile, tile->name);
    rows.fields.fixpipe.dst_pitch = build_int(b, cube_tile(selector, tile)->group_rows);
    take_drain(b, &rows, op);
    Builder inside = drain_bundle(selector, b, &rows);
    build_fixpipe(&inside, ISA_FIX_L1, tile->type.elem, rows.sum, rows.fields);
    if (cube_tile(selector, tile)->spare_rows) {
        inside = build_bundle(b, PIPE_MTE2);
        cube_fill_spare_rows(selector, &inside, tile);
    }
}

/* Sends a receiver its part: the whole sum, or along a `shared` axis its half. RECEIVER_BOTH
 * halves each run by itself. */
static void send_runs(Builder b, const SumRows *rows, View to, int receiver, int shared) {
    const Type *type = &rows->sum->type;
    Type part = *type;
    Value *start = build_int(&b, 0);
    if (shared >= 0 && receiver != RECEIVER_BOTH) {
        Value *larger = build_with(&b, OP_CDIV, type->axes[shared], AIVS_PER_GROUP);
        start = receiver ? larger : start;
        part.axes[shared] = receiver ? build_sub(&b, type->axes[shared], larger) : larger;
    }
    Value *index[MAX_RANK];
    cube_loop_over(&b, rows->axis, part.axes, index);
    for (int axis = 0; axis < rows->axis; axis++) {
        to = view_advance(&b, to, axis, index[axis]);
        index[axis] = axis == shared ? build_add(&b, index[axis], start) : index[axis];
    }
    Operands fields = rows->fields;
    fields.fixpipe.src = run_address(&b, rows, index);
    if (shared >= 0 && shared == rows->axis) {
        fields.fixpipe.src = skip_sum_rows(&b, rows->sum, fields.fixpipe.src, start);
        fields.fixpipe.m =
            build_round_up(&b, part.axes[shared], receiver == RECEIVER_BOTH ? AIVS_PER_GROUP : 1);
    }
    const int64_t pitch = rows->axis >= 0 ? to.axes[rows->axis].stride : 0;
    fields.fixpipe.dst = to.address;
    fields.fixpipe.dst_pitch = pitch ? build_int(&b, pitch) : any_pitch(&b, rows->sum);
    fields.fixpipe.receiver = build_int(&b, receiver);
    build_fixpipe(&b, ISA_FIX_UB, to.elem, rows->sum, fields);
}

/* Sending to both takes an even number of rows, so an odd run reads one more. Only the last of
 * joined runs has no such row of its own for certain. */
static bool can_send_to_both(const Selector *selector, const SumRows *rows, int shared) {
    return shared >= 0 && shared == rows->axis &&
           (rows->stacked || leading_capacity(&rows->sum->type, shared) == 1 ||
            is_multiple_of(selector->cube->ranges, rows->fields.fixpipe.m, AIVS_PER_GROUP));
}

static void receive_directly(Selector *selector, Builder *b, const Op *op, SumRows rows,
                             const View *to) {
    const int shared = cube_shared_axis(op);
    const Builder inside = drain_bundle(selector, b, &rows);
    if (can_send_to_both(selector, &rows, shared)) {
        send_runs(inside, &rows, *to, RECEIVER_BOTH, shared);
        return;
    }
    Value *last_mode = rows.fields.fixpipe.unit_flag;
    for (int receiver = 0; receiver < AIVS_PER_GROUP; receiver++) {
        const bool is_read_again = shared < 0 && receiver == 0;
        rows.fields.fixpipe.unit_flag =
            last_mode && is_read_again ? build_int(b, UNIT_FLAG_KEEP) : last_mode;
        send_runs(inside, &rows, *to, receiver, shared);
    }
}

static void receive_through_gm(Selector *selector, Builder *b, const Op *op, SumRows rows,
                               const View *to) {
    const Type *type = &rows.sum->type;
    const int columns = type->rank - 1;
    Value *pitch = any_pitch(b, rows.sum);
    Value *strides[MAX_RANK];
    Value *ring = cube_ring(b, rows.sum, pitch->integer, strides);
    if (!rows.stacked) {
        rows.fields.fixpipe.m = build_axes_product(b, type, 0, columns);
    }
    Builder sender = drain_bundle(selector, b, &rows);
    if (rows.stacked) {
        write_runs(selector, sender, &rows, to->elem, ring, strides);
    } else {
        rows.fields.fixpipe.dst = ring;
        rows.fields.fixpipe.dst_pitch = pitch;
        build_fixpipe(&sender, ISA_FIX_GM, to->elem, rows.sum, rows.fields);
    }

    Builder vector = *b;
    vector.core = CORE_AIV;
    Value *own_start[MAX_RANK];
    cube_own_start(b, op, type, own_start);
    Value *own_part = cube_advance(b, ring, to->elem, columns, own_start, strides);
    Builder receiver = build_bundle(&vector, PIPE_MTE2);
    select_copy(&receiver, true, to, own_part, strides);
}

void select_move_to_ub(Selector *selector, Builder *b, const Op *op) {
    const Value *tile = op_result(op);
    const SumRows sum = rows_of_sum(selector, b, op_operand(op, 0));
    Builder vector = *b;
    vector.core = CORE_AIV;
    const bool direct = has_direct_path(selector->pass, op, MEMORY_L0C, MEMORY_UB);
    const int64_t written = padded_capacity(matrix_columns(&tile->type), direct ? FRACTAL_ROWS : 1);

    /* A column, or rows shorter than FixPipe writes, land in scratch first. */
    View rows = select_layout(&tile->type);
    const bool staged = cube_is_column(&rows) || tile->type.pitch < written;
    rows = staged ? cube_rows_in_scratch(&vector, &rows, written, tile->name)
                  : select_result(selector, &vector, tile);
    (direct ? receive_directly : receive_through_gm)(selector, b, op, sum, &rows);
    if (staged) {
        View result = select_result(selector, &vector, tile);
        selector->unit->copy(selector, &vector, &result, &rows);
    }
}
