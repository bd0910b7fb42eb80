/* GM and L2, which all cores share. Transfers must be served in the order of their start times. */
#ifndef NPUCC_RUNTIME_SIM_TIMING_MEMORY_H
#define NPUCC_RUNTIME_SIM_TIMING_MEMORY_H

#include "ir/target/costs.h"
#include "ir/target/program.h"

/* For the model's inner loops. Most lines are moved whole, and with constant bounds their sums fold
 * away; and a structure that is passed by value to a real call is slow to read back. */
#define SPECIALISED static inline __attribute__((always_inline))

typedef struct TransferAxis {
    int64_t count, pitch;
} TransferAxis;

/* `planes` sets of `bursts` runs of `length` bytes in GM. ND-DMA may repeat that along more axes.
 */
typedef struct Transfer {
    int64_t address, pitch, plane_pitch;
    int32_t length, bursts, planes;
    bool writes, bypasses, atomic;
    uint8_t outer_count;
    const TransferAxis *outer;
} Transfer;

static inline int64_t transfer_bursts(const Transfer *transfer) {
    int64_t bursts = (int64_t)transfer->bursts * transfer->planes;
    for (int i = 0; i < transfer->outer_count; i++) {
        bursts *= transfer->outer[i].count;
    }
    return bursts;
}

typedef struct Served {
    int64_t port_cycles; /* that the core's engine would take alone */
    int64_t free, done;  /* when the engine can start another, and when the data has arrived */
} Served;

typedef struct GmRegion GmRegion;

/* Lines that were last used at about the same time. The oldest such group is evicted whole. */
typedef struct Generation {
    int32_t lines, dirty;
} Generation;

/* The share of the cycles just before `time` for which a memory was busy. */
typedef struct RecentLoad {
    double share;
    int64_t time;
} RecentLoad;

typedef struct MemorySystem {
    Arena *arena;
    const Costs *costs;
    double gm_rate, l2_rate, gm_byte_cycles;
    double queue_free, writes_free;
    RecentLoad gm_load, write_load, l2_load; /* the second is GM's too */
    GmRegion *regions;
    size_t region_count;
    VEC(Generation) generations;
    uint32_t oldest;
    int64_t resident_lines, capacity_lines;
    /* Totals. */
    double gm_cycles, l2_read_cycles, l2_write_cycles;
    int64_t gm_read_bytes, gm_written_bytes, read_bytes, hit_bytes, written_bytes, bursts;
    int64_t tensor_bytes, output_bytes; /* of all tensors, and of those that the kernel writes */
} MemorySystem;

void memory_start(MemorySystem *memory, Arena *arena, const Program *program,
                  const Argument *arguments, int blocks);
/* Whether a transfer that is not empty lies inside one tensor. */
bool memory_contains(const MemorySystem *memory, const Transfer *transfer);
Served memory_serve(MemorySystem *memory, const Transfer *transfer, int64_t start, Core kind,
                    int core);

#endif
