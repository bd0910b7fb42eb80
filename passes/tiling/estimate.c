/* The estimate itself: each unit's work, and the memory that the tiles take. */
#include "ir/maths.h"
#include "ir/target/costs.h"
#include "passes/legalize/exact.h"
#include "passes/select/order/plan.h"
#include "passes/tiling/estimator.h"
#include "passes/tiling/factors.h"
#include "passes/transfers/transfers.h"
#include "support/numeric.h"

#include <math.h>

static int64_t number_of(const Estimator *e, const Value *value) {
    const Op *open = value_producer(value, OP_TILE_SIZE);
    if (open) {
        return int_max(e->sizes[op_attr(open, ATTR_ID)], 1);
    }
    return value_is_const(value) ? value->integer : e->numbers[value->id];
}

/* The larger, unless it asks whether two numbers are equal, as for the last of several parts. */
static int64_t chosen_number(const Estimator *e, const Op *where) {
    const Op *test = value_producer(op_operand(where, 0), OP_EQ);
    const int64_t first = number_of(e, op_operand(where, 1));
    const int64_t second = number_of(e, op_operand(where, 2));
    if (!test || op_operand(test, 0)->type.kind != TYPE_INT) {
        return int_max(first, second);
    }
    return number_of(e, op_operand(test, 0)) == number_of(e, op_operand(test, 1)) ? first : second;
}

static int64_t evaluate(const Estimator *e, const Op *op) {
    int64_t a = op->operands.count > 0 ? number_of(e, op_operand(op, 0)) : 0;
    int64_t b = op->operands.count > 1 ? number_of(e, op_operand(op, 1)) : 0;
    if (op_has_trait(op, TRAIT_BITWISE)) {
        return bitwise_value(e->pass->scratch, op->kind, ELEM_I64, a, b);
    }
    switch (op->kind) {
    case OP_ADD: return wrapping_add(a, b);
    case OP_SUB: return wrapping_sub(a, b);
    case OP_MUL: return wrapping_mul(a, b);
    case OP_DIV: return b ? floor_div(a, b) : 0;
    case OP_CDIV: return b ? ceil_div(a, b) : 0;
    case OP_MOD: return wrapping_sub(b, 1);
    case OP_MIN: return int_min(a, b);
    case OP_MAX: return int_max(a, b);
    case OP_EXTENT: return int_max(int_min(a, b), 1);
    case OP_CAST: return op_operand(op, 0)->type.kind == TYPE_INT ? a : UNKNOWN_NUMBER;
    case OP_WORKER: return 0;
    case OP_WHERE: return chosen_number(e, op);
    default: return UNKNOWN_NUMBER; /* any other op depends on data */
    }
}

static void note_results(Estimator *e, const Op *op) {
    for (size_t i = 0; i < op->results.count; i++) {
        const Value *result = op->results.items[i];
        const bool computed = !op->body_count && result->type.kind == TYPE_INT;
        e->numbers[result->id] = computed ? evaluate(e, op) : UNKNOWN_NUMBER;
    }
}

void estimate_top_level_scalars(Estimator *e) {
    for (int guess = 0; guess < e->guess_count; guess++) {
        e->numbers = e->guesses[guess];
        FOR_EACH_STATEMENT(op, e->pass->function) {
            note_results(e, op);
        }
    }
}

double estimate_length(const Estimator *e, const Type *type, int axis) {
    return fmax((double)number_of(e, type->axes[axis]), 1);
}

static double capacity_of(const Estimator *e, const Type *type, int axis) {
    const Op *extent = value_producer(type->axes[axis], OP_EXTENT);
    return fmax((double)number_of(e, extent ? op_operand(extent, 1) : type->axes[axis]), 1);
}

TileExtents estimate_extents(const Estimator *e, const Type *type) {
    TileExtents x = {1, elem_bytes(type->elem), 0};
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (x.capacity_bytes > 0) {
            x.rows *= estimate_length(e, type, axis);
            x.capacity_bytes *= capacity_of(e, type, axis);
        } else if (!value_is_int(type->axes[axis], 1) || axis == 0) {
            x.capacity_bytes = padded(x.row_bytes * capacity_of(e, type, axis), BLOCK_BYTES);
            x.row_bytes *= estimate_length(e, type, axis);
        }
    }
    return x;
}

void estimate_hold(Estimator *e, Memory memory, double bytes, bool innermost) {
    if (memory != MEMORY_UB || innermost) {
        e->bytes[memory] += e->slots * bytes;
    } else {
        e->passing_bytes = fmax(e->passing_bytes, bytes);
    }
}

/* How many transfers a gather or a scatter is: one for each index. */
static double index_count(const Estimator *e, const Op *op) {
    double lengths[MAX_RANK] = {0};
    for (int i = 0; i < access_rank(op); i++) {
        const Type *indices = &access_start(op, i)->type;
        for (int axis = 0; indices->kind == TYPE_TILE && axis < indices->rank; axis++) {
            lengths[axis] = fmax(lengths[axis], estimate_length(e, indices, axis));
        }
    }
    double count = 1;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        count *= fmax(lengths[axis], 1);
    }
    return count;
}

/* A gather of single elements is a burst for each, unless its table is loaded whole. `x` becomes
 * what is moved. */
static bool becomes_lookup(Estimator *e, const Op *op, TileExtents *x, UnitWork *work) {
    if (!e->table_length[op->id]) {
        return false;
    }
    const double size = elem_bytes(op_result(op)->type.elem);
    const double indices = index_count(e, op);
    const double rows = x->rows * x->row_bytes / size / indices;
    const double row_bytes = (double)e->table_length[op->id] * size;
    const Type *type = &op_result(op)->type;
    /* `load-tables` goes by capacities, however few indices a launch has. */
    double most = 1;
    for (int axis = type->rank - access_start(op, access_rank(op) - 1)->type.rank;
         axis < type->rank; axis++) {
        most *= capacity_of(e, type, axis);
    }
    const double bytes =
        fmax(floor(x->capacity_bytes / padded(most * size, BLOCK_BYTES)), 1) * row_bytes;
    if (bytes > (double)table_bytes_for((int64_t)fmin(most, INT32_MAX))) {
        *x = (TileExtents){rows * indices, size, x->capacity_bytes};
        return false;
    }
    work->busy[RESOURCE_VECTOR] += rows * ceil(indices * size / VECTOR_BYTES) * INDEXED_PASSES;
    /* The rows share the work of checking the indices and scaling them to offsets. */
    work->busy[RESOURCE_VECTOR] +=
        ceil(indices * GATHER_SCRATCH_BYTES / VECTOR_BYTES) * OFFSET_PASSES;
    e->temporary_bytes = fmax(e->temporary_bytes, most * GATHER_SCRATCH_BYTES);
    *x = (TileExtents){rows, row_bytes, bytes};
    return true;
}

/* Of a tile that has room of its own in UB for the sake of a sweep; else 0. */
static int held_slots(const Estimator *e, const Op *op) {
    const SweepRole role = e->sweep_roles[op->id];
    return role == SWEEP_ROLE_RING ? e->slots : role == SWEEP_ROLE_HELD;
}

/* `home` is MEMORY_NONE for UB. */
static void add_transfer(Estimator *e, const Op *op, Memory home, bool innermost, UnitWork *work) {
    const PortCosts *port = &e->costs->port;
    const Value *tile = access_value(op);
    const bool loads = !op_has_trait(op, TRAIT_WRITES);
    const double share = home ? 1 : e->vector_share;
    TileExtents x = estimate_extents(e, &tile->type);
    const double held = home == MEMORY_L1 ? estimate_operand_load(e, tile, &x) : 1;
    double transfers = home == MEMORY_L1 && e->row_by_row[tile->id] ? x.rows : 1;
    if (op_has_trait(op, TRAIT_INDEXED) && !becomes_lookup(e, op, &x, work)) {
        transfers = index_count(e, op);
        work->busy[RESOURCE_ISSUE] +=
            transfers * share * (home ? CUBE_CYCLES_PER_INDEX : SCALAR_CYCLES_PER_INDEX);
        /* A core's tiles lie far apart, so the first index of each misses the scalar cache. */
        work->busy[RESOURCE_ISSUE] += e->uses_cube ? 0 : port->miss_latency;
        if (transfers > x.rows) {
            x.row_bytes *= x.rows / transfers;
            x.rows = transfers;
        }
    }
    /* A short burst still fetches a whole sector. */
    double moved = x.rows * padded(x.row_bytes, loads ? e->costs->shared.sector_bytes : WRITE_UNIT);
    double cycles =
        x.rows * (x.row_bytes / (loads ? port->read_rate : port->write_rate) + port->burst);
    cycles = fmax(cycles, transfers * port->least_interval);
    if (loads && x.rows > 1 && !home) {
        moved += x.rows * RAGGED_REQUESTS_PER_ROW * e->costs->shared.least_request_bytes[CORE_AIV];
    }
    const Resource unit = loads ? RESOURCE_IN : RESOURCE_OUT;
    work->busy[home == MEMORY_L1 ? RESOURCE_L1_IN
               : home            ? RESOURCE_DRAIN
                                 : unit] += fmax(cycles * share, port->least_interval);
    work->shared_bytes += e->uses_cube ? x.rows * x.row_bytes : moved;
    work->stored_bytes += !loads && !e->uses_cube && !e->is_warm[op->id] ? moved : 0;
    work->warm_bytes += e->is_warm[op->id] ? moved : 0;
    e->first_bytes += loads ? moved * (home ? FIRST_WAIT_SHARED : FIRST_WAIT_ALONE) : 0;
    if (home != MEMORY_L0C && !held_slots(e, op)) {
        estimate_hold(e, home ? home : MEMORY_UB, x.capacity_bytes * share * held, innermost);
    }
}

/* Whether it moves elements between lanes, and so has its result in UB on any vector unit. A window
 * or a regrouping is mostly a view. */
static bool crosses_lanes(const Op *op) {
    const AxisRule rule = op_info(op->kind)->axes;
    return rule == AXES_PERMUTE || rule == AXES_SCAN || op_has_trait(op, TRAIT_STEPPED) ||
           op->kind == OP_FLIP || op->kind == OP_SORT;
}

static double temporary_size(const Estimator *e, const Value *value) {
    bool computed = value_is_tile(value) && value->kind == VALUE_RESULT &&
                    !e->homes[value->id].memory &&
                    (op_has_trait(value->op, TRAIT_ELEMENTWISE) || crosses_lanes(value->op));
    return computed ? estimate_extents(e, &value->type).capacity_bytes * e->vector_share : 0;
}

/* A result takes the place of an operand that ends with it. */
static void count_temporaries(Estimator *e, const Op *op) {
    if (e->sweep_roles[op->id] == SWEEP_ROLE_MULTIPLY_ADD) {
        const double factor = temporary_size(e, op_result(op));
        e->temporary_bytes = fmax(e->temporary_bytes, e->live_bytes + factor);
    }
    for (size_t i = 0; i < op->operands.count; i++) {
        const Value *operand = op_operand(op, i);
        bool ends =
            e->last_reader[operand->id] == op->id && (i == 0 || operand != op_operand(op, 0));
        e->live_bytes -= ends ? fmin(temporary_size(e, operand), e->live_bytes) : 0;
    }
    e->live_bytes += temporary_size(e, op_result(op));
    e->temporary_bytes = fmax(e->temporary_bytes, e->live_bytes);
}

/* Any other transpose gathers, or goes through scratch. */
static bool is_whole_patches(const Estimator *e, const Type *type) {
    return fmod(capacity_of(e, type, type->rank - 1), FRACTAL_ROWS) == 0 &&
           fmod(capacity_of(e, type, type->rank - 2), FRACTAL_ROWS) == 0;
}

/* The tile whose size decides the op's work. */
static const Type *widest_tile(const Op *op) {
    if (op_info(op->kind)->axes == AXES_REDUCE || op->kind == OP_SORT) {
        return &op_operand(op, 0)->type;
    }
    return &(op_has_trait(op, TRAIT_WRITES) ? access_value(op) : op_result(op))->type;
}

static double vector_passes(const Estimator *e, const Op *op, const Type *type) {
    if (op_has_trait(op, TRAIT_MATHS) || op->kind == OP_DIV || op->kind == OP_MULHI) {
        return MATHS_PASSES;
    }
    switch (op->kind) {
    case OP_TRANSPOSE: return is_whole_patches(e, type) ? 1 : INDEXED_PASSES;
    case OP_TAKE:
    case OP_PUT: return INDEXED_PASSES;
    case OP_ARGMAX:
    case OP_ARGMIN: return ARGMAX_PASSES;
    case OP_CUMSUM:
        return op_attr(op, ATTR_AXIS) == type->rank - 1 ? SCAN_ALONG_PASSES : SCAN_DOWN_PASSES;
    default: /* any other op is about one instruction */
        return elem_bits(type->elem) > 32 ? SPLIT_I64_PASSES : 1;
    }
}

/* Of one vector core's rows. A size that is cut here is far too large for UB all the same. */
static SortSize sort_size(const Estimator *e, const Op *op, bool at_capacity) {
    const double most = (double)e->pass->arch->memories[MEMORY_UB].bytes;
    double (*size_of)(const Estimator *, const Type *, int) =
        at_capacity ? capacity_of : estimate_length;
    const Type *type = &op_operand(op, 0)->type;
    const int along = (int)op_attr(op, ATTR_AXIS);
    double rows = e->vector_share;
    for (int axis = 0; axis < type->rank; axis++) {
        rows *= axis == along ? 1 : size_of(e, type, axis);
    }
    return (SortSize){(int64_t)fmin(ceil(rows), most), (int64_t)fmin(size_of(e, type, along), most),
                      (int64_t)fmin(size_of(e, &op_result(op)->type, along), most)};
}

static SortSize sorted_batch(const Estimator *e, SortSize size) {
    const int64_t share = sort_scratch_share(memory_room(e->pass, MEMORY_UB));
    size.rows = sort_batch_rows(e->costs, size, share);
    return size;
}

/* Beyond one pass over its operand. */
static void add_sort(Estimator *e, const Op *op, bool innermost, UnitWork *work) {
    const SortSize all = sort_size(e, op, false);
    const SortSize batch = sorted_batch(e, all);
    work->busy[RESOURCE_VECTOR] +=
        (double)sort_cycles(e->costs, batch) * (double)all.rows / (double)batch.rows;
    if (innermost) {
        const double results = estimate_extents(e, &op_result(op)->type).capacity_bytes +
                               estimate_extents(e, &op->results.items[1]->type).capacity_bytes;
        const int64_t scratch =
            sort_scratch_bytes(e->costs, sorted_batch(e, sort_size(e, op, true)));
        e->temporary_bytes = fmax(e->temporary_bytes, results * e->vector_share + (double)scratch);
    }
}

/* What a correctly rounded op costs a unit with registers, beyond the fast form. */
static void add_exactness(Estimator *e, const Op *op, double repeats, bool innermost,
                          UnitWork *work) {
    const Type *type = &op_result(op)->type;
    const int lane = tile_lane_axis(type);
    const bool by_rows = lane >= 0 && divides_by_rows(op, (int64_t)capacity_of(e, type, lane));
    work->busy[RESOURCE_VECTOR] +=
        repeats * ((by_rows ? EXACT_ROW_PASSES : EXACT_PASSES) - MATHS_PASSES) / DUAL_ISSUE +
        (by_rows ? EXACT_ROW_CYCLES : 0);
    if (by_rows && innermost) {
        e->temporary_bytes =
            fmax(e->temporary_bytes, estimate_extents(e, type).capacity_bytes * e->vector_share);
    }
}

/* Beyond its result. */
static double scratch_bytes(const Op *op, const Type *type, const TileExtents *x) {
    const double elements = x->capacity_bytes / elem_bytes(type->elem);
    if (op->kind == OP_CUMSUM && op_attr(op, ATTR_AXIS) == type->rank - 1) {
        return elements * SCAN_SCRATCH_BYTES;
    }
    return op_has_trait(op, TRAIT_INDEXED) ? elements * GATHER_SCRATCH_BYTES : 0;
}

/* Beyond the first. In UB, an operand that is repeated along an axis takes an instruction for each
 * row or for each repeat of a row, and a reduction down the rows one for each halving. */
static double further_instructions(const Op *op, const TileExtents *x) {
    if (op->kind == OP_ARGMAX || op->kind == OP_ARGMIN) {
        return ARGMAX_INSTRUCTIONS;
    }
    if (op_info(op->kind)->axes == AXES_REDUCE) {
        return op_attr(op, ATTR_AXIS) < tile_lane_axis(&op_operand(op, 0)->type) ? log2(x->rows)
                                                                                 : 0;
    }
    for (size_t i = 0; op_has_trait(op, TRAIT_ELEMENTWISE) && i < op->operands.count; i++) {
        const Value *operand = op_operand(op, i);
        if (value_is_tile(operand) && !types_same_shape(&operand->type, &op_result(op)->type)) {
            return fmin(x->rows, ceil(x->row_bytes / VECTOR_BYTES));
        }
    }
    return 0;
}

static void add_vector_op(Estimator *e, const Op *op, bool innermost, UnitWork *work) {
    const Type *widest = widest_tile(op);
    const TileExtents x = estimate_extents(e, widest);
    const bool in_registers = arch_has(e->pass->arch, FEATURE_VECTOR_REGISTERS);
    const double repeats = x.rows * ceil(x.row_bytes / VECTOR_BYTES) * e->vector_share;
    const int instructions = op_info(op->kind)->axes == AXES_REDUCE ? REDUCTION_INSTRUCTIONS : 1;
    const bool is_skipped = e->sweep_roles[op->id] == SWEEP_ROLE_MASK && x.rows == 1;
    work->busy[RESOURCE_VECTOR] +=
        is_skipped ? 0
                   : repeats * vector_passes(e, op, widest) / (in_registers ? DUAL_ISSUE : 1) +
                         e->costs->usual_vector.startup * instructions *
                             (in_registers ? 1 : BARRIER_FACTOR);
    if (!in_registers && !e->uses_cube && !is_skipped) {
        work->busy[RESOURCE_VECTOR] +=
            further_instructions(op, &x) * e->costs->usual_vector.startup;
    }
    if (in_registers && e->exact[op->id]) {
        add_exactness(e, op, repeats, innermost, work);
    }
    if (op->kind == OP_SORT) {
        add_sort(e, op, innermost, work);
    }
    if (!in_registers && innermost && !e->uses_cube) {
        count_temporaries(e, op);
    }
    /* An update is made in place, and so is most of the work between two products. */
    const bool in_place = e->homes[op_result(op)->id].updates &&
                          op_has_trait(op, TRAIT_ELEMENTWISE) && e->alternates_cores;
    if (innermost && !in_place && (!in_registers || crosses_lanes(op))) {
        e->temporary_bytes =
            fmax(e->temporary_bytes,
                 (x.capacity_bytes + scratch_bytes(op, widest, &x)) * e->vector_share);
    }
    for (size_t i = 0; !innermost && i < op->operands.count; i++) {
        if (e->homes[op_operand(op, i)->id].memory == MEMORY_L0C) {
            TileExtents sum = estimate_extents(e, &op_operand(op, i)->type);
            e->passing_bytes = fmax(e->passing_bytes, sum.capacity_bytes * e->vector_share);
        }
    }
}

static double slowest(const UnitWork *work) {
    double most = 0;
    for (int unit = 0; unit < RESOURCE_COUNT; unit++) {
        most = fmax(most, work->busy[unit]);
    }
    return most;
}

static void add_scaled(UnitWork *sum, const UnitWork *part, double times, double all_cores_times) {
    for (int unit = 0; unit < RESOURCE_COUNT; unit++) {
        sum->busy[unit] += part->busy[unit] * times;
    }
    sum->exposed += part->exposed * times;
    sum->ends += part->ends;
    sum->shared_bytes += part->shared_bytes * all_cores_times;
    sum->warm_bytes += part->warm_bytes * all_cores_times;
    sum->stored_bytes += part->stored_bytes * all_cores_times;
}

static void add_op(Estimator *e, const Op *op, bool innermost, UnitWork *work);

static bool has_loop(const Block *block) {
    FOR_EACH_OP (op, block) {
        if (op_is_loop(op)) {
            return true;
        }
    }
    return false;
}

/* Gives a level's index its first value, and returns its trips, with a ragged last one as a part.
 */
static double enter_level(Estimator *e, const Op *loop, size_t level) {
    const int64_t end = number_of(e, loop_hi(loop, level));
    int64_t first = number_of(e, loop_lo(loop, level));
    if (first >= end && !value_is_const(loop_lo(loop, level))) {
        first = wrapping_sub(end, UNKNOWN_NUMBER); /* both ends come from data */
    }
    e->numbers[loop_induction(loop, level)->id] = first;
    const double step = (double)number_of(e, loop_step(loop, level));
    if (step < 1 || (loop_exits_early(loop) && end >= ENDLESS_RANGE)) {
        return UNKNOWN_TRIPS;
    }
    return fmax(((double)end - (double)first) / step, 1);
}

/* Each carried tile mostly ends a vector function of its own. */
static int function_starts(const Estimator *e, const Op *loop) {
    int count = 0;
    for (size_t i = 0; i < loop->results.count; i++) {
        count += value_is_tile(loop_carried(loop, i));
    }
    const bool in_registers = arch_has(e->pass->arch, FEATURE_VECTOR_REGISTERS);
    return in_registers && !e->uses_cube ? count : 0;
}

static void add_loop(Estimator *e, const Op *op, UnitWork *work) {
    const Block *body = loop_body(op);
    double trips = 1;
    double full_trips = 1; /* a ragged last tile moves fewer bytes */
    for (size_t level = 0; level < loop_levels(op); level++) {
        const double steps = enter_level(e, op, level);
        trips *= ceil(steps);
        full_trips *= steps;
    }
    for (size_t i = 0; i < op->results.count; i++) {
        const Value *carried = loop_carried(op, i);
        e->numbers[carried->id] = UNKNOWN_NUMBER;
        if (value_is_tile(carried) && !e->homes[carried->id].memory) {
            e->bytes[MEMORY_UB] +=
                estimate_extents(e, &carried->type).capacity_bytes * e->vector_share;
        }
    }
    UnitWork each = {0};
    bool innermost = !has_loop(body);
    each.busy[RESOURCE_VECTOR] = function_starts(e, op) * FUNCTION_START_CYCLES;
    double outer_bytes = e->bytes[MEMORY_UB];
    const double outer_sums = e->bytes[MEMORY_L0C];
    FOR_EACH_OP (inner, body) {
        UnitWork part = {0};
        add_op(e, inner, innermost, &part);
        add_scaled(&each, &part, 1, 1);
        each.ends += innermost || inner->body_count ? 0 : slowest(&part);
    }
    double serial = e->costs->port.miss_latency;
    for (int unit = 0; unit < RESOURCE_COUNT; unit++) {
        serial += each.busy[unit];
    }
    if (innermost) {
        e->temporary_bytes = fmax(e->temporary_bytes, e->branch_bytes);
        if (e->bytes[MEMORY_UB] + e->temporary_bytes + e->spare_bytes > e->room[MEMORY_UB]) {
            each.busy[RESOURCE_ISSUE] = fmax(each.busy[RESOURCE_ISSUE], e->unspared_cycles);
        }
        /* Products that do not all fit take turns, and each waits for the last one's drain. */
        const double sums = e->bytes[MEMORY_L0C] - outer_sums;
        e->sums_collide =
            e->sums_collide || e->bytes[MEMORY_L0C] + e->passing_sums > e->room[MEMORY_L0C];
        e->loop_sum_bytes = fmax(e->loop_sum_bytes, sums + e->largest_passing_sum);
        /* A trip's only product drains under the unit flag, if its sides are known. */
        const bool trails = e->guess_count == 1 && e->passing_sums == e->largest_passing_sum &&
                            e->bytes[MEMORY_L0C] == 0;
        e->largest_sum = fmax(e->largest_sum, trails ? 0 : e->largest_passing_sum);
        each.exposed += e->relays && !e->alternates_cores ? estimate_chain_waits(e, &each) : 0;
        e->relays = e->cuts_products = false;
        e->passing_sums = e->largest_passing_sum = 0;
        e->bytes[MEMORY_L0C] = outer_sums;
        e->spare_bytes = e->unspared_cycles = e->branch_bytes = 0;
        e->loop_bytes = fmax(e->loop_bytes, e->bytes[MEMORY_UB] - outer_bytes + e->temporary_bytes);
        e->bytes[MEMORY_UB] = outer_bytes;
        e->temporary_bytes = e->live_bytes = 0;
        /* The slots hide a load's latency only if together they last as long. */
        const bool streams = e->uses_cube && op->kind == OP_PARALLEL;
        double round_trip = e->costs->port.miss_latency +
                            (streams ? e->costs->shared.loaded_miss_wait : 0) +
                            fmax(each.busy[RESOURCE_IN], each.busy[RESOURCE_L1_IN]) +
                            fmax(each.busy[RESOURCE_VECTOR], each.busy[RESOURCE_CUBE]);
        each.busy[RESOURCE_ISSUE] = fmax(each.busy[RESOURCE_ISSUE], round_trip / e->slots);
        each.ends = serial - slowest(&each);
    }
    if (innermost && each.busy[RESOURCE_CUBE] > 0 && each.busy[RESOURCE_VECTOR] > 0) {
        /* Skewed stages fill and drain each time that the loop runs. */
        e->alternates_cores = true;
        work->exposed += each.ends;
        each.ends = 0;
    }
    bool outermost = block_is_top_level(op->block);
    double workers = outermost && op->kind == OP_PARALLEL
                         ? e->pass->options->part->groups * AIVS_PER_GROUP * e->vector_share
                         : 1;
    const Part *chip = e->pass->options->part;
    if (workers > 1 && fmin(workers, trips) * (each.shared_bytes - each.warm_bytes) <=
                           WARM_SHARE_OF_L2 * (double)((int64_t)chip->l2_megabytes << 20)) {
        each.shared_bytes -= each.warm_bytes * (1 - costs_gm_rate(chip) / costs_l2_rate(chip));
    }
    /* The cores all start with a load from GM, and so take turns. */
    each.ends += workers > 1
                     ? fmin(workers, trips) * e->first_bytes / costs_gm_rate(e->pass->options->part)
                     : 0;
    add_scaled(work, &each, ceil(trips / workers), full_trips);
}

static void add_op(Estimator *e, const Op *op, bool innermost, UnitWork *work) {
    const Value *result = op->results.count ? op_result(op) : NULL;
    note_results(e, op);
    if (op_is_loop(op)) {
        add_loop(e, op, work);
    } else if (op->kind == OP_IF) {
        if (innermost && e->alternates_cores && op_gives_tile(op) && !e->homes[result->id].memory) {
            e->branch_bytes =
                fmax(e->branch_bytes,
                     estimate_extents(e, &result->type).capacity_bytes * e->vector_share);
        }
        for (int arm = 0; arm < 2; arm++) {
            FOR_EACH_OP (inner, op->bodies[arm]) {
                add_op(e, inner, innermost, work);
            }
        }
    } else if (op_info(op->kind)->unit == ON_TRANSFER && op_has_trait(op, TRAIT_SUBSCRIPTED) &&
               value_is_tile(access_value(op))) {
        const TileHome *home = &e->homes[access_value(op)->id];
        add_transfer(e, op, home->memory, innermost, work);
        if (result && home->in_ub_too) {
            add_transfer(e, op, MEMORY_NONE, innermost, work);
        }
    } else if (!result || !value_is_tile(result)) {
        work->busy[RESOURCE_ISSUE] += 1;
        return;
    } else if (op->kind == OP_MATMUL) {
        estimate_product(e, op, innermost, work);
    } else if (!e->homes[result->id].memory && op_info(op->kind)->unit == ON_VECTOR &&
               e->sweep_roles[op->id] != SWEEP_ROLE_PIECE) {
        add_vector_op(e, op, innermost, work);
    }
    /* A reshape parts a ramp from the vector function that reads it. */
    if (innermost && !e->uses_cube && op->kind == OP_RESHAPE &&
        value_producer(op_operand(op, 0), OP_IOTA)) {
        e->temporary_bytes =
            fmax(e->temporary_bytes, estimate_extents(e, &result->type).capacity_bytes);
    }
    if (result && held_slots(e, op)) {
        e->bytes[MEMORY_UB] +=
            estimate_extents(e, &result->type).capacity_bytes * held_slots(e, op);
    }
    if (result && e->homes[result->id].is_sent) {
        estimate_sending(e, result, innermost, work);
    }
    work->busy[RESOURCE_ISSUE] += SCALAR_CYCLES_PER_OP;
}

static double estimate_once(Estimator *e, const Op *statement) {
    const Part *part = e->pass->options->part;
    memset(e->bytes, 0, sizeof e->bytes);
    e->temporary_bytes = e->live_bytes = 0;
    e->passing_bytes = 0;
    e->first_bytes = 0;
    e->alternates_cores = false;
    e->largest_sum = e->loop_sum_bytes = e->passing_sums = e->largest_passing_sum = 0;
    e->sums_collide = e->relays = e->cuts_products = false;
    e->spare_bytes = e->unspared_cycles = e->branch_bytes = 0;
    e->loop_bytes = 0;
    e->uses_cube = e->has_product[statement->id];
    e->vector_share = e->uses_cube ? 1.0 / AIVS_PER_GROUP : 1;
    UnitWork work = {0};
    add_op(e, statement, false, &work);
    e->bytes[MEMORY_L0C] += e->loop_sum_bytes;
    const int outer_slots = op_attr(statement, ATTR_STAGES) == 1 ? 1 : USUAL_SLOTS;
    const double passing = e->passing_bytes * (arch_has(part->arch, FEATURE_VECTOR_REGISTERS)
                                                   ? PASSING_COPIES_IN_REGISTERS
                                                   : outer_slots);
    /* A loop of products is long, so that what comes after it can wait for its bytes. */
    e->bytes[MEMORY_UB] += e->uses_cube ? fmax(e->loop_bytes, passing) : e->loop_bytes + passing;
    for (Memory memory = MEMORY_UB; memory < MEMORY_COUNT; memory++) {
        if (e->bytes[memory] > e->room[memory]) {
            return -1;
        }
    }
    /* An accumulator with one slot stops the Cube while it drains. */
    if (e->sums_collide ||
        e->largest_sum * USUAL_SLOTS > (double)part->arch->memories[MEMORY_L0C].bytes) {
        work.exposed += work.busy[RESOURCE_OUT] + work.busy[RESOURCE_DRAIN];
    }
    /* The operands of products are mostly found in L2. Stores stay there from one launch to the
     * next only if they all fit; inputs that would push them out bypass it. */
    const bool fits_l2 = work.stored_bytes <= (double)((int64_t)part->l2_megabytes << 20);
    work.shared_bytes -= fits_l2 ? work.stored_bytes : 0;
    double shared = work.shared_bytes / (e->uses_cube ? costs_l2_rate(part) : costs_gm_rate(part));
    e->cube_bound =
        !e->alternates_cores && work.busy[RESOURCE_CUBE] >= fmax(slowest(&work), shared);
    return fmax(slowest(&work), shared) + SECOND_LIMIT_WEIGHT * fmin(slowest(&work), shared) +
           work.exposed + work.ends;
}

double estimate_cycles(Estimator *e, const Op *statement, int slots) {
    e->slots = slots;
    static const double guess_weights[GUESSES] = GUESS_WEIGHTS;
    double product = 1;
    for (int guess = 0; guess < e->guess_count; guess++) {
        e->numbers = e->guesses[guess];
        double cycles = estimate_once(e, statement);
        if (cycles < 0) {
            return cycles;
        }
        product *= pow(cycles + e->costs->launch, e->guess_count > 1 ? guess_weights[guess] : 1);
    }
    return product;
}

double estimate_bytes(const Estimator *estimator, Memory memory) {
    return estimator->bytes[memory];
}

void estimate_set_room(Estimator *estimator, Memory memory, double bytes) {
    estimator->room[memory] = bytes;
}

bool estimate_is_cube_bound(const Estimator *estimator) {
    return estimator->cube_bound;
}
