/* Each value here is documented (by the vendor, or in a published microbenchmark or cost model) or
 * assumed. Those that are fitted to tests/silicon are in fitted_costs.def. */
#include "ir/target/costs.h"

// clang-format off
const Costs costs_2201 = {
#define FITTED(name, on_2201, on_3510) .name = (on_2201),
#include "ir/target/fitted_costs.def"
#undef FITTED
    .launch = 900,                   /* documented: task less core time, on one core */
    .launch_per_block = 130,         /* documented: the least of the same, on all Cube cores */
    .queue_depth = 32,               /* documented for MTE1 and M, assumed for the rest */
    .flag_dispatch = 1,              /* assumed: it has no operands to hand over */
    .scalar_cache_bytes = {[CORE_AIV] = 32768, [CORE_AIC] = 16384}, /* documented */
    .flag_latency = 2,               /* assumed */
    .group_flag_latency = 200,       /* assumed */
    .all_core_flag_latency = 800,    /* assumed */
    .shared.sector_bytes = 512,      /* documented */
    .shared.ragged_refetch = true,   /* assumed, since rows of odd length are slower to read */
    .local_copy.issue = 2,           /* assumed */
    .strided_window_rate = 32,       /* documented as the worst case; assumed for every stride */
    .mmad.issue = 6,                 /* documented */
    .macs_per_cycle = {[ELEM_F16] = 4096, [ELEM_BF16] = 4096, [ELEM_I8] = 8192, [ELEM_F32] = 1024}, /* documented */
    .l0c_read_rate = 256,            /* documented: 128 bytes out after narrowing */
    .scale_load_rate = 32, /* documented */
    .counter_mode = 16,              /* documented */
    .usual_vector = {24, 1, 1},
    .vector = {
#include "ir/target/isa/repeats_costs.def"
        [ISA_VSORT32] = {20, 16, 16}, /* documented; the start-up is assumed */
        [ISA_VMERGE] = {20, 20, 20},  /* documented: 78 cycles for four lists of 64 words */
    },
};

const Costs costs_3510 = {
#define FITTED(name, on_2201, on_3510) .name = (on_3510),
#include "ir/target/fitted_costs.def"
#undef FITTED
    .launch = 1100,                  /* documented: task less core time, on one core */
    .launch_per_block = 3,           /* documented: the same, on all cores */
    .queue_depth = 32,               /* assumed, as on 220x */
    .flag_dispatch = 1,              /* assumed, as on 220x */
    .scalar_cache_bytes = {[CORE_AIV] = 32768, [CORE_AIC] = 32768}, /* documented */
    .flag_latency = 2,               /* assumed */
    .group_flag_latency = 100,       /* assumed */
    .all_core_flag_latency = 800,    /* assumed */
    .shared.sector_bytes = 128,      /* assumed, since short bursts lose little */
    .local_copy.issue = 2,           /* assumed */
    .strided_window_rate = 32,       /* documented as the worst case; assumed for every stride */
    .mmad.issue = 6,                 /* assumed, as on 220x */
    .macs_per_cycle = {[ELEM_F16] = 4096, [ELEM_BF16] = 4096, [ELEM_I8] = 8192, [ELEM_F32] = 256,
                       [ELEM_F8E4M3] = 8192, [ELEM_F8E5M2] = 8192}, /* documented */
    .l0c_read_rate = 256,            /* documented: 128 bytes out after narrowing */
    .scale_load_rate = 32, /* documented */
    .function.call.latency = 12,     /* documented */
    .function.width = 5,             /* assumed: two loads, a store and two arithmetic */
    .function.write_back = 4,        /* documented for an add, assumed for the rest */
    .usual_vector = {6, 1, 1},
    .vector = {
#include "ir/target/isa/registers_costs.def"
        [ISA_VSORT32] = {35, 16, 16}, [ISA_VMERGE] = {35, 16, 16}, /* documented; the start-ups are assumed */
        [ISA_COPY_UB_UB] = {35, 1, 1}, [ISA_VTRANSPOSE] = {35, 2, 2}, /* assumed */
    },
};
// clang-format on
