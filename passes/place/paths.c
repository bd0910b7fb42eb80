/* The decisions of `place` about operands and results. chains.c has those about sums. */
#include "passes/place/paths.h"

#include "support/numeric.h"

Placer placer_open(Pass *pass) {
    Arena *arena = pass->scratch;
    Function *function = pass->function;
    Placer placer = {.pass = pass,
                     .function = function,
                     .ranges = ranges_of_function(arena, function),
                     .users = NEW_ARRAY(arena, OpList, function->value_count),
                     .known_values = function->value_count,
                     .in_l1 = {.arena = arena},
                     .summed = {.arena = arena}};
    FOR_EACH_NESTED_OP (op, function->body) {
        for (size_t i = 0; i < op->operands.count; i++) {
            if (value_is_tile(op_operand(op, i))) {
                VEC_PUSH(arena, &placer.users[op_operand(op, i)->id], op);
            }
        }
    }
    return placer;
}

const OpList *place_users(const Placer *placer, const Value *value) {
    static const OpList none = {0};
    return value->id < placer->known_values ? &placer->users[value->id] : &none;
}

Op *place_only_user(const Placer *placer, const Value *value) {
    const OpList *users = place_users(placer, value);
    bool local =
        users->count == 1 && users->items[0]->block == value_block(placer->function, value);
    return local ? users->items[0] : NULL;
}

static bool reads_input(const Placer *placer, const Op *access) {
    return value_param(placer->function, access_base(access))->kind == PARAM_IN;
}

Elem place_product_type(const Arch *arch, Elem elem) {
    return isa_supports(arch, ISA_MMAD, elem, ELEM_NONE) ? elem : ELEM_F16;
}

static bool columns_lie_inside(const Placer *placer, const Op *access) {
    const int last = access_rank(access) - 1;
    Builder aside = {.function = placer->function, .block = NEW(placer->pass->scratch, Block)};
    Value *start = access_start(access, last);
    Value *end = build_add(&aside, start, matrix_columns(&op_result(access)->type));
    return range_of(placer->ranges, start).lo >= 0 &&
           prove_le(placer->ranges, end, build_tensor_size(&aside, access_base(access), last));
}

/* ND2NZ reads rows that are contiguous in GM, and can leave out whole rows but no columns. L1 is
 * filled 16 bits at a time or more. */
static bool suits_nd2nz(const Placer *placer, const Op *access) {
    const Elem elem = op_result(access)->type.elem;
    const Value *pad = access_pad(access);
    if (access_step(access, access_rank(access) - 1) != 1 ||
        place_product_type(placer->pass->arch, elem) != elem) {
        return false;
    }
    return !pad ||
           ((elem_bytes(elem) > 1 || value_is_zero(pad)) && columns_lie_inside(placer, access));
}

static bool gathers_rows(const Placer *placer, const Op *gather) {
    bool readable = suits_nd2nz(placer, gather);
    for (int axis = 0; readable && axis < access_rank(gather); axis++) {
        const Value *start = access_start(gather, axis);
        readable = !value_is_tile(start) || place_reads_indices(placer, start);
    }
    return readable;
}

bool place_keeps_rows(const Op *op) {
    if (op->kind != OP_RESHAPE && op->kind != OP_SPLIT_AXIS && op->kind != OP_JOIN_AXES) {
        return false;
    }
    const Type *from = &op_operand(op, 0)->type;
    const Type *to = &op_result(op)->type;
    const int columns = (int)int_min(from->rank, to->rank) - 1;
    return op->kind == OP_RESHAPE ? matrix_columns(from) == matrix_columns(to)
                                  : op_attr(op, ATTR_AXIS) < columns && !op_may_trap(op);
}

/* Whether the slice is a run of neighbouring rows, whose columns start on a square. */
static bool is_run_of_rows(const Placer *placer, const Op *slice) {
    const Type *whole = &access_base(slice)->type;
    const Type *part = &op_result(slice)->type;
    const int columns = part->rank - 1;
    bool is_run = columns > 0 && is_multiple_of(placer->ranges, access_start(slice, columns),
                                                cube_square_side(part->elem));
    bool repeats = false;
    for (int axis = 0; is_run && axis <= columns; axis++) {
        const Interval start = range_of(placer->ranges, access_start(slice, axis));
        const bool is_whole = start.hi == 0 && part->axes[axis] == whole->axes[axis];
        is_run = start.lo >= 0 && start.hi <= INT32_MAX && access_step(slice, axis) == 1 &&
                 (!repeats || is_whole || axis == columns);
        repeats = repeats || !value_is_int(part->axes[axis], 1);
    }
    return is_run;
}

int64_t place_image_halo(const Placer *placer, const Op *slice) {
    enum { WIDEST_HALO = 32 };
    const Type *whole = &access_base(slice)->type;
    const Type *part = &op_result(slice)->type;
    const int rows = part->rank - 2;
    if (slice->kind != OP_SLICE || rows < 1 ||
        leading_capacity(part, rows + 1) > MAX_WINDOW_PIXELS) {
        return 0;
    }
    Linear extra = linear_of(placer->ranges, whole->axes[rows]);
    const Linear width = linear_of(placer->ranges, part->axes[rows]);
    const Value *shift = access_start(slice, rows);
    bool is_window = linear_add(&extra, &width, -1) && extra.count == 0 &&
                     extra.constant <= WIDEST_HALO && value_is_const(shift) &&
                     shift->integer >= 0 && shift->integer <= extra.constant;
    for (int axis = 0; is_window && axis < part->rank; axis++) {
        is_window = axis == rows || (value_is_int(access_start(slice, axis), 0) &&
                                     part->axes[axis] == whole->axes[axis]);
    }
    const OpList *users = place_users(placer, op_result(slice));
    for (size_t i = 0; is_window && i < users->count; i++) {
        const Op *user = users->items[i];
        is_window = user->kind == OP_MATMUL && op_operand(user, 1) != op_result(slice);
    }
    return is_window && users->count && !is_run_of_rows(placer, slice) ? extra.constant : 0;
}

/* So that two of them multiply without overflow. */
static bool has_short_steps(const Op *access) {
    bool is_short = true;
    for (int axis = 0; axis < access_rank(access); axis++) {
        is_short = is_short && access_step(access, axis) <= INT32_MAX;
    }
    return is_short;
}

static L1Route route_of_slice(const Placer *placer, const Op *slice) {
    Value *whole = access_base(slice);
    if (op_may_trap(slice) || !place_skips_vector(placer, whole)) {
        return ROUTE_MOVE;
    }
    if (is_run_of_rows(placer, slice) || place_image_halo(placer, slice)) {
        return ROUTE_VIEW;
    }
    const Op *load = value_producer(whole, OP_LOAD);
    const bool reloads = load && reads_input(placer, load) && has_short_steps(load) &&
                         has_short_steps(slice) && access_step(slice, access_rank(slice) - 1) == 1;
    return reloads ? ROUTE_RELOAD : ROUTE_MOVE;
}

L1Route place_route(const Placer *placer, Value *tile) {
    if (tile->kind != VALUE_RESULT) {
        return ROUTE_MOVE;
    }
    const Op *op = tile->op;
    if (place_keeps_rows(op)) {
        Value *source = op_operand(op, 0);
        return source->type.rank > 1 || place_skips_vector(placer, source) ? ROUTE_VIEW
                                                                           : ROUTE_MOVE;
    }
    switch (op->kind) {
    case OP_LOAD: return suits_nd2nz(placer, op) ? ROUTE_LOAD : ROUTE_MOVE;
    case OP_GATHER: return gathers_rows(placer, op) ? ROUTE_GATHER : ROUTE_MOVE;
    case OP_SLICE:
    case OP_STEP_SLICE: return route_of_slice(placer, op);
    case OP_PICK_ROWS: return ROUTE_VIEW;
    default: return ROUTE_MOVE; /* any other tile is made in UB */
    }
}

bool place_skips_vector(const Placer *placer, Value *tile) {
    while (tile->kind == VALUE_RESULT &&
           (place_keeps_rows(tile->op) || tile->op->kind == OP_PICK_ROWS)) {
        tile = op_operand(tile->op, 0);
    }
    return place_route(placer, tile) != ROUTE_MOVE;
}

static bool swaps_matrix_axes(const Op *op) {
    const int rank = op_result(op)->type.rank;
    bool swaps = op_info(op->kind)->axes == AXES_PERMUTE && rank >= 2 &&
                 permuted_axis(op, rank - 1) == rank - 2;
    for (int axis = 0; swaps && axis < rank - 2; axis++) {
        swaps = permuted_axis(op, axis) == axis;
    }
    return swaps;
}

/* A product repeats an operand along the batch axes that it lacks. */
static bool only_changes_batches(const Op *op) {
    if ((op->kind != OP_RESHAPE && op->kind != OP_BROADCAST) || op_operand(op, 0)->type.rank < 2) {
        return false;
    }
    const Type *from = &op_operand(op, 0)->type;
    const Type *to = &op_result(op)->type;
    const int shared = op->kind == OP_BROADCAST ? 2 : (int)int_min(from->rank, to->rank);
    bool same = from->elem == to->elem;
    for (int back = 1; same && back <= shared; back++) {
        same = from->axes[from->rank - back] == to->axes[to->rank - back];
    }
    return same;
}

/* A run of elements in GM can be loaded as a row, but not as a column. */
static bool stands_a_row_up(const Placer *placer, const Op *op) {
    Value *row = op->kind == OP_RESHAPE ? op_operand(op, 0) : NULL;
    return row && row->type.rank == 1 && !place_keeps_rows(op) &&
           matrix_rows(&op_result(op)->type) == row->type.axes[0] &&
           place_skips_vector(placer, row);
}

ProductFactor place_factor(const Placer *placer, Value *operand) {
    ProductFactor factor = {operand, false};
    while (factor.tile->kind == VALUE_RESULT && factor.tile->type.rank > 1) {
        const Op *op = factor.tile->op;
        const bool turns = swaps_matrix_axes(op) || stands_a_row_up(placer, op);
        if (!turns && !only_changes_batches(op)) {
            break;
        }
        factor = (ProductFactor){op_operand(op, 0), factor.transposed != turns};
    }
    return factor;
}

bool place_stacks(const Placer *placer, const Op *product) {
    const ProductFactor left = place_factor(placer, op_operand(product, 0));
    const ProductFactor right = place_factor(placer, op_operand(product, 1));
    return !product_joins_rows(&left.tile->type, left.transposed, &right.tile->type,
                               &op_result(product)->type);
}

static Value *other_operand(const Op *op, const Value *value) {
    return op_operand(op, op_operand(op, 0) == value);
}

static bool comes_before(const Value *value, const Op *first) {
    for (const Op *op = first; value->kind == VALUE_RESULT && op; op = op->next) {
        if (op == value->op) {
            return false;
        }
    }
    return true;
}

/* The language's integers wrap, and the Cube's saturate, so only floats start from a bias. */
Op *place_find_bias(const Placer *placer, const Value *total, const Op *first) {
    const Op *add = place_only_user(placer, total);
    if (!add || add->kind != OP_ADD || !elem_is_float(total->type.elem) ||
        !types_same_shape(&op_result(add)->type, &total->type)) {
        return NULL;
    }
    const Op *row = value_producer(other_operand(add, total), OP_RESHAPE);
    Op *load = row && place_keeps_rows(row) ? value_producer(op_operand(row, 0), OP_LOAD) : NULL;
    const Value *columns = matrix_columns(&total->type);
    if (!load || op_result(load)->type.rank != 1 || op_result(load)->type.axes[0] != columns) {
        return NULL;
    }
    const int64_t room =
        placer->pass->arch->memories[MEMORY_BT].usable_bytes / elem_bytes(total->type.elem);
    bool movable = !access_pad(load) && access_step(load, access_rank(load) - 1) == 1 &&
                   reads_input(placer, load) && axis_capacity(columns) <= room;
    for (int axis = 0; movable && axis < access_rank(load); axis++) {
        movable = comes_before(access_start(load, axis), first);
    }
    /* It may not rise above the check that guards it. */
    for (const Op *op = first; movable && !comes_before(op_result(load), first) && op != load;
         op = op->next) {
        movable = op->kind != OP_ASSERT;
    }
    return movable ? load : NULL;
}

bool place_find_store(const Placer *placer, const Value *total, DirectStore *store) {
    const Value *columns = matrix_columns(&total->type);
    if (value_is_const(columns) && columns->integer % FRACTAL_ROWS != 0) {
        return false;
    }
    store->count = 0;
    const Value *value = total;
    for (Op *op = NULL; store->count <= MAX_DRAIN_STEPS && (op = place_only_user(placer, value));) {
        store->steps[store->count++] = op;
        if (op->kind == OP_STORE) {
            store->drain = place_drain(placer->pass->arch, ISA_FIX_GM, value);
            const bool updates_bytes =
                op_attr(op, ATTR_ATOMIC) && elem_bytes(value->type.elem) == 1;
            return store->drain.sum == total && !updates_bytes &&
                   access_step(op, access_rank(op) - 1) == 1;
        }
        if (op->results.count != 1) {
            return false;
        }
        value = op_result(op);
    }
    return false;
}
