/* The state of a simulated launch, shared by the files of the value simulator.
 *
 * A run goes in rounds. In each, host threads take the blocks in turn and run them until they end
 * or wait for an all-core sync; between rounds, one thread compares the blocks' accesses to GM and
 * completes those syncs. A core carries out each instruction as it is issued, unless its pipe is
 * waiting; order between pipes matters only to the vector clocks. */
#ifndef NPUCC_RUNTIME_SIM_MACHINE_MACHINE_H
#define NPUCC_RUNTIME_SIM_MACHINE_MACHINE_H

#include "runtime/sim/machine/feed.h"
#include "runtime/sim/machine/space.h"
#include "runtime/sim/sim.h"
#include "runtime/sim/units/kernels/kernels.h"
#include "runtime/sim/units/repeats/mask.h"
#include "runtime/sim/units/scalar.h"
#include "support/map.h"
#include "support/numeric.h"

#include <inttypes.h>
#include <pthread.h>

enum { GROUP_CORES = 1 + AIVS_PER_GROUP, NO_ITERATION = -1, CHANNEL_BUCKETS = 64 };

/* Of a progress bar; timing takes the rest. */
#define VALUES_SHARE 0.9

typedef struct SimBlock SimBlock;
typedef struct Machine Machine;
typedef struct Channel Channel;
typedef struct UnitFlags UnitFlags;
typedef struct CacheLine CacheLine;
typedef struct VfRun VfRun;
typedef struct RepeatsPlan RepeatsPlan;
typedef struct EarlyTiming EarlyTiming;

/* What load3d reads: its size and padding, in pixels. */
typedef struct Image {
    uint16_t width, height; /* 0 until it is set */
    uint8_t left, right, top, bottom;
    uint32_t pad;
    bool pad_is_known;
} Image;

/* How copy_nd lays one axis out in UB, in elements. */
typedef struct NdAxis {
    uint32_t stride;
    uint8_t left, right;
    bool is_set;
} NdAxis;

/* The sticky settings. An instruction sees them as they were when it was issued. */
typedef struct Settings {
    VectorMask mask;
    uint32_t pad;
    bool pad_is_set;
    AtomicMode atomic;
    Elem atomic_type;
    Image image;
    bool mmad_by_rows;
    NdAxis nd_axes[ND_AXES];
    int64_t iteration;
} Settings;

/* An instruction behind a wait. */
typedef struct Work {
    Issue issue;
    Settings settings;
    Clock issued_after;
} Work;

typedef struct Queue {
    VEC(Work) works;
    size_t head;
} Queue;

static inline size_t queue_length(const Queue *queue) {
    return queue->works.count - queue->head;
}

typedef struct SimCore {
    SimBlock *block;
    int position; /* 0 for the AIC, 1 and 2 for the AIVs */
    ScalarUnit scalar;
    Issue latest;
    Settings sticky;
    bool halted, ended, in_vector_function;
    bool saturation_is_set; /* until then the core has whatever mode the last kernel left */
    struct {
        bool is_set;
        int64_t address; /* of the bits that vsel takes */
        uint32_t alias;  /* see feed_alias_ub */
    } compare_register;
    struct {
        bool is_set; /* by a vmerge with `stop` */
        uint16_t taken[MERGED_LISTS];
    } merged;
    Queue queues[PIPE_COUNT];
    size_t queued;
    VEC(Issue) function; /* the vector function that V has been given so far */
    Map lines_by_address;
    VEC(CacheLine *) lines;
    LoadLog loads;
    Clock *nd_invalidated; /* when the ND-DMA cache was last emptied; NULL if it never was */
    Text printed;
    uint32_t stores_seen[PIPE_COUNT]; /* the tick of S up to which flags have shown its stores */
    uint32_t seen_since;              /* the tick of S at which its own entry there last rose */

    /* The instruction being carried out. */
    const Issue *issue;
    const Settings *settings;
    Pipe pipe;
    int agent;
    uint32_t tick;
    Clock *clock;
} SimCore;

/* An atomic update, kept until the blocks before this one have made theirs. */
typedef struct Update {
    uint8_t *target;
    size_t length;
    AtomicMode mode;
    Elem type;
} Update;

typedef enum { TEMPORARY_A, TEMPORARY_PRODUCT, TEMPORARY_VECTOR_UNIT, TEMPORARY_COUNT } Temporary;

/* One host thread's resources. */
typedef struct Worker {
    Machine *machine;
    Arena *arena;
    bool reports_progress; /* as only the caller's own thread does */
    EarlyTiming *timing;   /* to run before its first block */
    jmp_buf escape;        /* taken by a fault, and when memory runs out */
    Space *free_spaces[MEMORY_COUNT], *spaces;
    uint8_t *temporaries[TEMPORARY_COUNT];
    size_t temporary_bytes[TEMPORARY_COUNT];
    VfRun *vector_unit;
    RepeatsPlan **repeats_plans; /* a cache */
    Trail gathered;
    Lookahead ahead;
    VEC(Update) updates;
    Text update_bytes;
    uint64_t updated_tensors; /* a bit for each parameter's index mod 64 */
    char apart[HOST_LINE];    /* from the next thread's */
} Worker;

/* When several blocks fail, the kind listed first is reported: it may have caused the others. */
typedef enum { FAULT_MEMORY, FAULT_RACE, FAULT_OTHER, FAULT_POISON, FAULT_NONE } FaultKind;

typedef struct Fault {
    FaultKind kind;
    Diagnostics diags;
} Fault;

struct SimBlock {
    Machine *machine;
    Worker *worker; /* in this round */
    int index;
    bool started, finished, progressed;
    bool done_with_round; /* under the machine's lock */
    Fault fault;          /* poison is noted and the block goes on, in case a race is behind it */
    /* The first failed check. It stops only its own core, so that the others still print what came
     * before it in the source. */
    Fault trap;
    SimCore *cores[GROUP_CORES];
    Clock clocks[AGENT_COUNT];
    uint32_t ticks[AGENT_COUNT];
    /* By memory: GM stands for the scratch memory, and NONE for the second AIV's UB. */
    Space *spaces[MEMORY_COUNT];
    Ledger **ledgers; /* by parameter */
    VEC(Channel *) channels;
    Channel *channel_buckets[CHANNEL_BUCKETS]; /* the same, by a hash of their keys */
    UnitFlags *unit_flags;
};

/* The stretch of code whose end a memory dump waits for. */
typedef struct DumpPoint {
    Core core;
    uint32_t first, last;
    int64_t *run_counts;
    bool taken;
} DumpPoint;

struct Machine {
    Arena *arena;
    const Program *program;
    const Arch *arch;
    const Argument *arguments;
    const SimOptions *options;
    const Kernels *kernels;
    int64_t budget;
    bool grouped;
    /* For --timing-only: finds just what scalar loads return. Absent tensors are poison, no race
     * is looked for, and the Cube multiplies nothing. */
    bool steering;
    Space *tensors; /* by parameter */
    SimBlock *blocks;
    int block_count;
    uint32_t round;
    bool run_ahead; /* in this round, cores issue past a pipe that waits for an all-core sync */
    /* For each all-core sync, a clock for each block: its work that was over by then. */
    VEC(Clock *) syncs[SYNC_KINDS];
    DumpPoint dump;
    double progress;

    pthread_mutex_t lock;
    pthread_cond_t block_done;
    int next_block;
    int block_limit; /* lowered once a block runs out of budget, as the later ones would too */
    int blocks_done; /* every block below this is done with the round */
};

/* Where an instruction ran. */
typedef struct Site {
    const SimBlock *block;
    int agent;
    uint32_t instr;
} Site;

/* core.c */
void block_run(SimBlock *block);
int agent_of(int position, Pipe pipe);
int agent_position(int agent);
Pipe agent_pipe(int agent);

static inline Core core_kind(int position) {
    return position == 0 ? CORE_AIC : CORE_AIV;
}

static inline Arena *core_arena(const SimCore *core) {
    return core->block->worker->arena;
}

static inline const Arch *core_arch(const SimCore *core) {
    return core->block->machine->arch;
}

/* Whose rules apply; see ISA_VERSION. */
static inline int core_version(const SimCore *core) {
    return core->block->machine->program->version;
}

/* NULL for bytecode. */
static inline Feed *core_feed(const SimCore *core) {
    return core->block->machine->program->feed;
}

static inline const Kernels *core_kernels(const SimCore *core) {
    return core->block->machine->kernels;
}

static inline Site core_site(const SimCore *core) {
    return (Site){core->block, core->agent, core->issue->index};
}

/* Charges work beyond one instruction's worth. */
void spend_budget(SimCore *core, int64_t instructions);

/* workers.c */
void run_round(Machine *machine, Worker *workers, int worker_count);
void wait_for_earlier_blocks(const SimBlock *block);
void skip_later_blocks(const SimBlock *block);
Space *worker_space(Worker *worker, Memory memory, int64_t size);
void worker_free_spaces(Worker *worker);
void *worker_temporary(Worker *worker, Temporary which, size_t bytes); /* holds rubbish */

/* sync.c */
Pipe sync_pipe(SimCore *core); /* the pipe that a sync instruction joins; checks its fields */
bool sync_is_ready(SimCore *core);
void run_sync(SimCore *core);
void pass_unit_flags(SimCore *core); /* before an mmad or a FixPipe transfer touches L0C */
void check_signals_consumed(SimBlock *block);
bool complete_all_core_syncs(Machine *machine);
void report_deadlock(Machine *machine, Diagnostics *diags);

/* sharing.c: conflicts between blocks, and between parallel iterations, in this round. */
bool check_sharing(Machine *machine, Diagnostics *diags);

/* The units. */
void run_scalar_effect(SimCore *core); /* scalar_effects.c */
void clean_all_lines(SimCore *core);
void run_transfer(SimCore *core); /* transfer.c */
void run_nd_dma(SimCore *core);   /* nd_dma.c */
void run_cube(SimCore *core);     /* cube/ */
Footprint accumulator_footprint(const Issue *issue);
void run_repeats(SimCore *core);       /* repeats/decode.c */
void run_rearrangement(SimCore *core); /* rearrange.c */
void run_sort(SimCore *core);          /* sort.c */
void run_merge(SimCore *core);
void run_vector_function(SimCore *core); /* vector_function.c */
/* Just after vf_begin: if V has run this function before, moves the scalar unit on to its vf_end.
 */
void skip_known_function(SimCore *core);

/* dump.c */
void dump_prepare(Machine *machine);
void dump_attach(SimCore *core);
void dump_if_due(SimCore *core);

#endif
