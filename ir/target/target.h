/* A target is data: passes and the simulator ask these tables and never test a name. */
#ifndef NPUCC_IR_TARGET_TARGET_H
#define NPUCC_IR_TARGET_TARGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The numbers of these three enums are stored in bytecode. */
typedef enum {
    MEMORY_NONE,
    MEMORY_GM,
    MEMORY_UB,
    MEMORY_L1,
    MEMORY_L0A,
    MEMORY_L0B,
    MEMORY_L0C,
    MEMORY_BT,
    MEMORY_COUNT
} Memory;

typedef enum {
    PIPE_S,
    PIPE_V,
    PIPE_M,
    PIPE_MTE1,
    PIPE_MTE2,
    PIPE_MTE3,
    PIPE_FIX,
    PIPE_COUNT,
    PIPE_ALL = PIPE_COUNT
} Pipe;

typedef enum { CORE_ANY, CORE_AIV, CORE_AIC, CORE_COUNT } Core;

typedef enum {
    FEATURE_VECTOR_REPEATS = 1 << 0,      /* memory-to-memory vector instructions */
    FEATURE_VECTOR_REGISTERS = 1 << 1,    /* vector functions over registers */
    FEATURE_LOAD_TWO_AXES = 1 << 2,       /* an L1 to L0 load walks two axes of fractals */
    FEATURE_L0A_NZ = 1 << 3,              /* L0A holds NZ; otherwise ZZ */
    FEATURE_GEMV_SWITCH = 1 << 4,         /* m = 1 need not select GEMV */
    FEATURE_CROSS_WAIT_BY_PIPE = 1 << 5,  /* a cross-core wait stops one pipe, not all issue */
    FEATURE_CROSS_SINGLE_AIV = 1 << 6,    /* cross-core mode 4 */
    FEATURE_ORDERED_VECTOR_PIPE = 1 << 7, /* V needs no barrier between its own instructions */
    FEATURE_FP8 = 1 << 8,                 /* instructions may name the fp8 types */
    FEATURE_ND_DMA = 1 << 9,              /* loads with a stride along every axis */
    FEATURE_SCALAR_SQRT = 1 << 10,
    FEATURE_SCALAR_ATOMICS = 1 << 11,
    FEATURE_OVERLAPPING_BURSTS = 1 << 12,    /* a load's GM gap may be negative */
    FEATURE_FIXPIPE_SCALES_FLOATS = 1 << 13, /* scaled f32 to any float type, and i32 to bf16 */
    FEATURE_FIXPIPE_SHIFT = 1 << 14, /* an i32 sum may be shifted down before it is scaled */
} Feature;

enum {
    BLOCK_BYTES = 32,
    VECTOR_BYTES = 256,
    FRACTAL_ROWS = 16,
    FRACTAL_BYTES = 512,
    CACHE_LINE_BYTES = 64, /* of the scalar unit's cache */
    AIVS_PER_GROUP = 2
};

typedef struct MemoryInfo {
    int64_t bytes;
    int64_t usable_bytes; /* less what the vendor's stack reserves */
    int64_t alignment;
} MemoryInfo;

typedef struct PathInfo {
    Memory from, to;
    Pipe pipe;
    int bytes_per_cycle; /* documented; 0 where GM and L2 set the rate */
} PathInfo;

/* UB block `a / 32` lies in group `a / 32 % groups`; see arch_bank. */
typedef struct BankInfo {
    int groups;
    int interleaved_banks; /* consecutive blocks rotate through this many banks... */
    int64_t slab_bytes;    /* ...and each slab of this size has a set of its own */
    int reads_per_group;   /* in one cycle */
} BankInfo;

typedef struct Costs Costs; /* ir/target/costs.h */

typedef struct Arch {
    const char *name, *alias;
    uint32_t features;
    MemoryInfo memories[MEMORY_COUNT];
    const PathInfo *paths;
    size_t path_count;
    int64_t gm_gap_limit; /* bytes between two bursts of a transfer to or from UB */
    int bias_unit_bytes;  /* that a copy to BT counts in */
    BankInfo banks;
    uint8_t flag_partners[CORE_COUNT][PIPE_COUNT]; /* a bit per pipe that a flag may join it to */
    int event_ids, usable_event_ids;
    int cross_ids, usable_cross_ids, cross_counter_limit;
    int single_cross_ids; /* of mode 4, for each AIV */
    int vector_registers, mask_registers, hardware_loop_depth;
    const Costs *costs;
} Arch;

typedef struct Part {
    const char *name;
    const Arch *arch;
    int groups; /* each is one AIC and two AIVs */
    int megahertz;
    int l2_megabytes;
    int gm_gigabytes;
    int gm_peak_gigabytes_per_second;
} Part;

const Arch *arch_at(size_t index); /* NULL past the last */
const Part *part_at(size_t index);
const Arch *arch_named(const char *name); /* by name or alias; NULL if there is none */
const Part *part_named(const char *name);
const Part *arch_default_part(const Arch *arch);

static inline bool arch_has(const Arch *arch, Feature feature) {
    return (arch->features & feature) != 0;
}

const PathInfo *arch_path(const Arch *arch, Memory from, Memory to); /* NULL if it lacks one */
bool arch_has_pipe(const Arch *arch, Core core, Pipe pipe);
bool arch_allows_flag(const Arch *arch, Core core, Pipe source, Pipe destination);
int arch_bank_group(const Arch *arch, int64_t address);
int arch_bank(const Arch *arch, int64_t address);

const char *memory_name(Memory memory);
const char *pipe_name(Pipe pipe);
const char *core_name(Core core);
/* The core that owns an on-chip memory; CORE_ANY for GM. */
Core memory_core(Memory memory);

#endif
