/* A vector function as it runs: its registers, and its instructions decoded into steps. */
#ifndef NPUCC_RUNTIME_SIM_UNITS_REGISTERS_FUNCTION_H
#define NPUCC_RUNTIME_SIM_UNITS_REGISTERS_FUNCTION_H

#include "ir/target/isa/registers.h"
#include "runtime/sim/units/lanes.h"

/* Lanes are 1, 2, 4 or 8 bytes wide. */
enum { NOT_A_PREFIX = -1, LANE_WIDTHS = 4, WIDEST_LANE = 8, MOST_FALLING_MASKS = 64 };

/* A byte for each of the 256 bits. A poisoned bit is also on. */
typedef struct VfMask {
    Lanes bits;
    /* By lane width: how many lanes are on, if they are the first ones and none is poisoned. */
    int prefixes[LANE_WIDTHS];
    Vector storage;
} VfMask;

/* How a step is carried out. */
typedef enum {
    ACTION_NONE,
    ACTION_LOOP,
    ACTION_NEXT,
    ACTION_BARRIER,
    ACTION_LOAD,
    ACTION_PRIME,
    ACTION_STORE,
    ACTION_GATHER,
    ACTION_GATHER_BLOCKS,
    ACTION_SCATTER,
    ACTION_MASK,
    ACTION_DUP,
    ACTION_SPLAT,
    ACTION_RAMP,
    ACTION_EACH, /* one kernel, lane by lane */
    ACTION_SHIFT_BY_LANES,
    ACTION_LONG_MULTIPLY,
    ACTION_DEINTERLEAVE,
    ACTION_SQUEEZE,
    ACTION_CONVERT,
    ACTION_COMPARE,
    ACTION_SELECT,
    ACTION_REDUCE,
} VfAction;

/* How much of a register can matter: the most of `bytes` and of what each of some masks leaves on,
 * rounded up to lanes of `width`. Nothing reads the register if `width` is 0. */
typedef struct LiveBytes {
    uint64_t masks; /* a bit for each of the plan's falling masks */
    int bytes, width;
} LiveBytes;

typedef struct VfStep VfStep;
struct VfStep {
    VfAction action;
    const Issue *issue;
    /* Sets of registers: a bit for each vector register, then one for each mask register. */
    uint64_t reads, writes;
    int dst, second_dst, a, b; /* negative if absent; `value` then stands for b */
    int mask_number;
    const VfMask *mask;
    bool merge;
    int size;         /* of an element */
    int width, lanes; /* of a lane, and their count */

    LaneOp op;
    LaneKernel *kernel; /* of an element-wise op */
    /* Does all of the step if every lane is on and no poison is about; may be NULL. For a load or a
     * store, UB stands for `a_bytes` or `dst_bytes`. */
    LaneKernel *shortcut;
    uint8_t *dst_bytes;
    const uint8_t *a_bytes, *b_bytes;
    Lanes value;
    uint8_t value_group[SPLAT_BYTES];

    int64_t base;
    const int64_t *loop_steps;
    VfStep *loop;    /* the innermost one around it */
    VfStep *partner; /* of a vf_loop or a vf_next */

    /* A plain vf_loop holds only steps with shortcuts. Together they write these
     * registers, and read these from before the loop. */
    bool is_plain;
    size_t plain_count;
    uint64_t plain_reads, plain_writes;

    LiveBytes on;   /* what its mask may leave on */
    LiveBytes live; /* of what it loads */

    /* Loads and stores. */
    bool stores;
    AccessMode mode;
    int via; /* an unaligned register, or -1 */
    int alignment;
    Trail trail; /* since the last barrier */
    VfStep *next_active;
    uint64_t ordered_after; /* a bit for each of the first 64 steps known to come before it */
};

typedef struct VfClaim {
    const VfStep *step;
    Footprint footprint;
} VfClaim;

/* A function, decoded for one set of addresses, counts and masks. Unless data steer its accesses,
 * they are the same each time: only the first run checks them, and later ones repeat its claims. */
typedef struct VfPlan {
    Issue *issues;
    VfStep *steps;
    RegisterOp *ops; /* for each step of a plain loop */
    size_t count, capacity;
    bool repeatable, checked;
    bool takes_poison; /* as a scalar value */
    VEC(VfClaim) claims;
    /* Each vf_mask whose count falls with its loop. */
    const VfStep *falling_masks[MOST_FALLING_MASKS];
    int falling_count;
} VfPlan;

/* A host thread's vector unit. */
struct VfRun {
    SimCore *core;
    const Kernels *kernels;
    int version;
    VfPlan *plan;
    VfPlan *recalled; /* for the coming vf_end, whose function has been skipped */
    int64_t counters[HARDWARE_LOOP_DEPTH];
    uint64_t tainted, unset; /* vector registers that hold some poison; that hold nothing else */
    Space *ub;
    bool ub_is_clean; /* wherever a checked plan goes */
    VfStep *active;   /* the steps with a trail */
    Range stored;
    int64_t primed[UNALIGNED_REGISTERS]; /* the number of the block that each holds, or -1 */
    VfMask masks[MASK_REGISTERS], every_lane;
    Vector registers[VECTOR_REGISTERS];

    Map plans;
    size_t planned_steps;
    VfPlan spare; /* for when enough plans are kept */
    VEC(int64_t) key;
};

static inline Lanes register_lanes(const VfRun *run, int number) {
    const Vector *vector = &run->registers[number];
    if (!(run->tainted >> number & 1U)) {
        return (Lanes){vector->bytes, NULL};
    }
    return (Lanes){vector->bytes, run->unset >> number & 1U ? all_poison : vector->poison};
}

static inline int lanes_on(const VfStep *step) {
    return step->mask->prefixes[__builtin_ctz((unsigned)step->width)];
}

static inline void copy_register(const VfRun *run, uint8_t *to, const uint8_t *from) {
    run->kernels->copy_vector(to, from);
}

/* The step's base plus what the loops' counters add. */
static inline int64_t stepped(const VfRun *run, const VfStep *step) {
    uint64_t value = (uint64_t)step->base;
#pragma GCC unroll 4
    for (int depth = 0; depth < HARDWARE_LOOP_DEPTH; depth++) {
        value += (uint64_t)run->counters[depth] * (uint64_t)step->loop_steps[depth];
    }
    return (int64_t)value;
}

/* The bytes of a register that the first `count` lanes of this width take. */
static inline int prefix_bytes(int64_t count, int width) {
    return (int)int_max(0, int_min(count, VECTOR_BYTES / width)) * width;
}

static inline bool lane_is_on(const VfStep *step, int lane) {
    return step->mask->bits.bytes[lane * step->width] & 1U;
}

static inline bool step_touches_memory(const VfStep *step) {
    return step->alignment != 0;
}

/* Stops the block with a fault of this step. */
#define FAULT_STEP(run, step, ...)                                                                 \
    ((run)->core->issue = (step)->issue, fault((run)->core, __VA_ARGS__))

/* decode.c. `step->loop` is set already. */
void decode_step(VfRun *run, VfStep *step, const Issue *issue);

/* shortcuts.c: for a step that is otherwise decoded. */
LaneKernel *find_shortcut(const VfRun *run, const VfStep *step);

/* plan.c */
VfPlan *plan_function(VfRun *run);
/* A checked plan for the function that the scalar unit has just begun, or NULL. */
VfPlan *recall_plan(VfRun *run);

/* live.c */
void find_live_lanes(VfPlan *plan);
/* Of the register that this load fills, in the current trip. */
int live_bytes(const VfRun *run, const VfStep *load);

/* arithmetic.c */
void set_prefix(VfMask *mask, int width, int64_t count);
void set_mask_bits(VfMask *mask, Lanes bits);
/* As select_lanes, for lanes of any width. */
Lanes pick_lanes(const VfRun *run, int width, Vector *out, Lanes picks, Lanes on, Lanes off);
/* Moves `count` elements between the low ends of lanes of one width and of another. */
Lanes resize_lanes(const VfRun *run, Vector *out, Lanes in, int to, int from, int count);
/* Writes the step's destination under its mask. */
void commit_lanes(VfRun *run, const VfStep *step, Lanes result);
/* Gives every lane the first element of `from`. */
void broadcast_lane(VfRun *run, const VfStep *step, Lanes from);
void count_lanes(VfRun *run, const VfStep *step);
void compute_lanes(VfRun *run, const VfStep *step);
void shift_by_lanes(VfRun *run, const VfStep *step);
void multiply_long(VfRun *run, const VfStep *step);
void deinterleave_registers(VfRun *run, const VfStep *step);
void squeeze_register(VfRun *run, const VfStep *step);
void convert_register(VfRun *run, const VfStep *step);
void compare_registers(VfRun *run, const VfStep *step);
void select_registers(VfRun *run, const VfStep *step);
void reduce_register(VfRun *run, const VfStep *step);

/* memory.c */
void prime_register(VfRun *run, VfStep *step);
void load_register(VfRun *run, VfStep *step);
void store_register(VfRun *run, VfStep *step);
void gather_register(VfRun *run, VfStep *step);
void gather_blocks(VfRun *run, VfStep *step);
void scatter_register(VfRun *run, VfStep *step);
/* Claims what has been touched since the last barrier. */
void pass_memory_barrier(VfRun *run);
void repeat_claims(VfRun *run);

#endif
