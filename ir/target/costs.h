/* The constants of the timing model, one table per architecture. Times are in cycles, rates in
 * bytes a cycle. docs/timing-model.md explains the mechanisms; costs.c gives each value's origin.
 */
#ifndef NPUCC_IR_TARGET_COSTS_H
#define NPUCC_IR_TARGET_COSTS_H

#include "ir/target/isa.h"

enum { QUEUE_DEPTH_LIMIT = 32, L2_LINE_BYTES = 512, VF_WINDOW_LIMIT = 256 };

/* An instruction holds its pipe for `issue` plus its work. The next may start then, but its own
 * result is ready, and a flag behind it rises, only `latency` later. */
typedef struct PipeCost {
    int issue, latency;
} PipeCost;

/* Over UB, `startup` holds the pipe before the first repeat. In a vector function it is the
 * instruction's latency. The other two are cycles for 256 bytes. */
typedef struct VectorCost {
    uint8_t startup;
    uint8_t narrow, wide; /* elements of up to 16 bits, and of 32 */
} VectorCost;

/* One core's copy engines, to and from GM. */
typedef struct PortCosts {
    int least_interval; /* between two transfers */
    double read_rate, write_rate;
    double burst;        /* added for each burst that is read */
    double miss_rate;    /* for what L2 lacks, since only so many bytes can be on their way */
    double miss_request; /* added for each request for that; see serve_burst */
    double ragged_rate;  /* of a Cube core, for bursts that start off a block boundary */
    int hit_latency, miss_latency, write_latency;
} PortCosts;

/* What all cores share. */
typedef struct SharedCosts {
    double gm_efficiency; /* of the part's nominal peak */
    int l2_gigabytes_per_second;
    int sector_bytes;    /* what a miss brings into L2 */
    bool ragged_refetch; /* a miss for part of a block does not leave its line valid */
    double write_weight; /* a byte written to GM takes as long as this many read */
    int least_request_bytes[CORE_COUNT]; /* a shorter read of GM takes as long as this */
    int crowded_bytes[CORE_COUNT]; /* ...or this, while another core's is bypassing L2 there */
    int loaded_hit_wait, loaded_miss_wait; /* what a read waits if L2, or GM, is never idle */
    int turnaround_wait; /* added to the second, times the share of GM's peak that writes take */
    /* The share of the queue's backlog that a store waits for, before and after L2 has filled. */
    double store_wait, evicting_store_wait;
} SharedCosts;

typedef struct FunctionCosts {
    PipeCost call;
    int window; /* instructions in flight */
    int width;  /* instructions dispatched in a cycle */
    int loop_entry;
    int write_back; /* the end of a latency, which arithmetic that takes the result skips */
} FunctionCosts;

struct Costs {
    int launch, launch_per_block; /* outside the cores */
    int start_up;                 /* of a core's scalar unit, before its first instruction */
    int cold_start_per_group;     /* added unless the kernel has just run */
    int queue_depth;
    int dispatch, flag_dispatch; /* to append to a queue; a register instruction takes 1 */
    int scalar_load, scalar_cache_bytes[CORE_COUNT];
    int flag_latency, group_flag_latency, all_core_flag_latency;
    PortCosts port;
    SharedCosts shared;
    PipeCost local_copy;     /* between on-chip memories */
    double l0_load_factor;   /* what load_l0a and load_l0b take, over their paths' peak rates */
    int strided_window_rate; /* of load3d, when its windows skip pixels along a row */
    PipeCost mmad;
    int macs_per_cycle[ELEM_COUNT];
    int l0c_read_rate;
    int scale_load_rate; /* from L1 to FixPipe's buffer of scales */
    int counter_mode;    /* added to an instruction with two sources */
    FunctionCosts function;
    VectorCost usual_vector;
    VectorCost vector[OPCODE_LIMIT]; /* where it differs from the usual */
};

extern const Costs costs_2201;
extern const Costs costs_3510;

static inline VectorCost costs_vector(const Costs *costs, Opcode opcode) {
    return costs->vector[opcode].startup ? costs->vector[opcode] : costs->usual_vector;
}

/* What GM sustains for all cores together. */
static inline double costs_gm_rate(const Part *part) {
    return part->arch->costs->shared.gm_efficiency * part->gm_peak_gigabytes_per_second * 1000 /
           part->megahertz;
}

static inline double costs_l2_rate(const Part *part) {
    return part->arch->costs->shared.l2_gigabytes_per_second * 1000.0 / part->megahertz;
}

#endif
