/* The estimate's part for products: the Cube's work, and the tiles that cross to it and from it. */
#include "ir/target/costs.h"
#include "passes/place/paths.h"
#include "passes/tiling/estimator.h"
#include "passes/tiling/factors.h"

double estimate_operand_load(const Estimator *e, const Value *tile, TileExtents *x) {
    const TileHome *home = &e->homes[tile->id];
    if (home->is_widened) {
        x->row_bytes *= elem_bytes(ELEM_F16);
        x->capacity_bytes *= elem_bytes(ELEM_F16);
    }
    if (home->slides &&
        (tile->type.rank == 2 ||
         x->capacity_bytes <= MAX_WINDOW_PIXELS * padded(x->row_bytes, BLOCK_BYTES))) {
        const double width = estimate_length(e, &tile->type, tile->type.rank - 2);
        const double with_halo = (width + home->taps - 1) / width;
        const double held = padded(x->rows * with_halo, FRACTAL_ROWS) / x->rows;
        x->rows *= with_halo / home->taps;
        return held;
    }
    const bool waits =
        home->products > 1 && tile->op->block->parent && tile->op->block->parent->kind == OP_FOR;
    return fmax(home->taps, 1) * (waits ? 1 + (double)TRIPS_BETWEEN_PRODUCTS / e->slots : 1);
}

void estimate_sending(Estimator *e, const Value *tile, bool innermost, UnitWork *work) {
    const PortCosts *port = &e->costs->port;
    const PathInfo *direct = arch_path(e->pass->arch, MEMORY_UB, MEMORY_L1);
    const TileExtents x = estimate_extents(e, &tile->type);
    const double bytes = x.rows * x.row_bytes;
    work->busy[RESOURCE_OUT] +=
        bytes * e->vector_share / (direct ? direct->bytes_per_cycle : port->write_rate);
    if (!direct) {
        work->busy[RESOURCE_L1_IN] += bytes / port->read_rate + x.rows * port->burst;
        work->shared_bytes += bytes;
    }
    estimate_hold(e, MEMORY_L1, x.capacity_bytes, innermost);
    if (innermost) {
        /* After a product, the stage that makes it is long enough to cover its transfer. */
        e->bytes[MEMORY_UB] +=
            x.capacity_bytes * e->vector_share * (e->alternates_cores ? 1 : e->slots);
    }
}

static void drain_to_vector(Estimator *e, const Value *sum, double bytes, bool innermost,
                            UnitWork *work) {
    const PortCosts *port = &e->costs->port;
    const bool direct = arch_path(e->pass->arch, MEMORY_L0C, MEMORY_UB);
    const double written = bytes / (direct ? e->costs->l0c_read_rate : port->write_rate);
    const double read = direct ? 0 : bytes * e->vector_share / port->read_rate;
    work->busy[RESOURCE_DRAIN] += written;
    work->busy[RESOURCE_IN] += read;
    work->shared_bytes += direct ? 0 : bytes;
    if (!innermost) {
        return;
    }
    const double held = estimate_extents(e, &sum->type).capacity_bytes * e->vector_share;
    /* Between two stages of a skewed loop, a tile on chip cannot do with less than two slots. */
    const bool one_will_do = e->homes[sum->id].updates && !(direct && e->alternates_cores);
    e->alternates_cores = true;
    e->bytes[MEMORY_UB] += held * (one_will_do ? 1 : USUAL_SLOTS);
    if (one_will_do) {
        /* With one slot, the next arrives only after this one has been added. */
        e->spare_bytes += held;
        e->unspared_cycles =
            fmax(e->unspared_cycles,
                 (direct ? written : read + port->hit_latency + e->costs->shared.loaded_hit_wait) +
                     2 * held / VECTOR_BYTES + 2 * e->costs->group_flag_latency);
    }
}

void estimate_product(Estimator *e, const Op *op, bool innermost, UnitWork *work) {
    const Arch *arch = e->pass->arch;
    const Type *a = &op_operand(op, 0)->type;
    const Type *result = &op_result(op)->type;
    const int last = result->rank - 1;
    double batch = 1;
    for (int axis = 0; axis < last - 1; axis++) {
        batch *= estimate_length(e, result, axis);
    }
    const Value *right = op_operand(op, 1);
    const bool joins =
        is_one_matrix(&right->type) && !value_producer(op_operand(op, 0), OP_TRANSPOSE);
    /* What the Cube cannot multiply arrives as f16. */
    const Elem elem = e->costs->macs_per_cycle[a->elem] ? a->elem : ELEM_F16;
    const double m = padded(estimate_length(e, a, last - 1) * (joins ? batch : 1), FRACTAL_ROWS);
    const double k = padded(estimate_length(e, a, last), FRACTAL_ROWS);
    const double n = padded(estimate_length(e, result, last), FRACTAL_ROWS);
    const double size = elem_bytes(elem);
    const double pieces =
        ceil(fmax(m, n) * k * size * USUAL_SLOTS / (double)arch->memories[MEMORY_L0A].bytes);
    batch = joins ? 1 : batch;
    e->cuts_products = e->cuts_products || (innermost && pieces > 1);
    work->busy[RESOURCE_CUBE] +=
        batch * (m * k * n / e->costs->macs_per_cycle[elem] +
                 pieces * (e->costs->mmad.issue + e->costs->local_copy.latency));
    work->busy[RESOURCE_L0_IN] += batch * k * size *
                                  (m / arch_path(arch, MEMORY_L1, MEMORY_L0A)->bytes_per_cycle +
                                   n / arch_path(arch, MEMORY_L1, MEMORY_L0B)->bytes_per_cycle);
    const double held = estimate_extents(e, result).capacity_bytes;
    const TileHome *home = &e->homes[op_result(op)->id];
    if (innermost && !home->joins_sum) {
        e->passing_sums += held;
        e->largest_passing_sum = fmax(e->largest_passing_sum, held);
    } else {
        e->bytes[MEMORY_L0C] += held;
        e->largest_sum = fmax(e->largest_sum, held);
    }
    if (home->is_relayed) {
        work->busy[RESOURCE_DRAIN] += m * n * elem_bytes(result->elem) / e->costs->l0c_read_rate;
        estimate_hold(e, MEMORY_L1, held / 2, innermost);
        e->relays = e->relays || innermost;
    } else if (!home->joins_sum && !home->is_stored) {
        drain_to_vector(e, op_result(op), batch * m * n * elem_bytes(result->elem), innermost,
                        work);
    }
}

/* Its iterations overlap only if each sum has two slots and each product is one step. */
double estimate_chain_waits(const Estimator *e, const UnitWork *trip) {
    const bool overlaps =
        !e->cuts_products &&
        e->bytes[MEMORY_L0C] + USUAL_SLOTS * e->passing_sums <= e->room[MEMORY_L0C];
    return overlaps ? 0 : trip->busy[RESOURCE_L0_IN] + trip->busy[RESOURCE_DRAIN];
}
