/* The timing model's state.
 *
 * A core's scalar unit turns instructions into jobs and queues them (issue.c, jobs.c); its pipes
 * work out when each job starts and ends (pipes.c). Flags carry times, so a core runs ahead as far
 * as its inputs are known. Only transfers to and from GM wait for a turn: timing.c serves them in
 * order of time, because they share GM and L2. */
#ifndef NPUCC_RUNTIME_SIM_TIMING_MODEL_H
#define NPUCC_RUNTIME_SIM_TIMING_MODEL_H

#include "runtime/sim/timing/memory.h"
#include "runtime/sim/timing/timing.h"
#include "runtime/sim/timing/vector.h"

enum { EVENT_IDS = 8, CROSS_IDS = 32, L0C_TILE_LIMIT = 256 };
enum { MOST_PRELOADS = 4 }; /* in flight; the vendor says that more may be dropped */

typedef enum {
    JOB_WORK,
    JOB_TRANSFER,
    JOB_SET_FLAG,
    JOB_WAIT_FLAG,
    JOB_BARRIER,
    JOB_SET_CROSS,
    JOB_WAIT_CROSS,
} JobKind;

/* `columns` runs of `rows` 16 x 16 tiles of L0C, `pitch` apart. */
typedef struct L0cArea {
    uint16_t first, rows, columns, pitch;
} L0cArea;

typedef struct Chain Chain; /* see chain.h */

typedef struct Job {
    uint8_t kind; /* JobKind */
    uint8_t unit_flag;
    uint8_t peer; /* a flag's other pipe, or a cross-core flag's mode */
    uint8_t id;
    uint32_t instr;
    int64_t time; /* when it was queued; once it has started, when it left the queue */
    int64_t cycles;
    int32_t latency;
    L0cArea area;
    Transfer transfer;
    int64_t iteration; /* of the parallel loop, or -1 */
    Chain *chain;      /* up to `time` */
} Job;

typedef struct PipeState {
    Job *queue;
    uint64_t head, tail;
    int64_t free;       /* when the next job may start */
    int64_t done;       /* when everything started so far has ended */
    int64_t busy, work; /* cycles with a job in flight, and those that it would need alone */
    int64_t trails;     /* the end of what the starting job follows under the unit flag */
    bool awaits_memory;
    int64_t waited_for_all; /* cycles at flags that every core must set */
    Chain *chain;           /* up to `free` */
    int last_link;
} PipeState;

/* The slot at the tail is always free, so a job is made there even while the queue is full. */
enum { QUEUE_SLOTS = QUEUE_DEPTH_LIMIT + 1 };

static inline Job *queued_job(const PipeState *state, uint64_t number) {
    return &state->queue[number % QUEUE_SLOTS];
}

/* The queues of all cores outgrow the host's caches, so a job is fetched before its turn. */
static inline void prefetch_job(const PipeState *state, uint64_t number) {
    const Job *job = queued_job(state, number);
    __builtin_prefetch(job, 1);
    __builtin_prefetch(&job->transfer, 1);
    __builtin_prefetch(&job->chain, 1);
}

typedef struct Flag {
    int64_t time;
    bool up;
    uint32_t instr; /* that set it */
    Chain *chain;
} Flag;

/* The unit flag of one tile of L0C, and the span of the instruction that last flipped it. */
typedef struct UnitState {
    int64_t start, end;
    bool full;
    Chain *chain; /* kept for the first tile of an area */
} UnitState;

/* When a flag arrived, and from where. */
typedef struct Arrival {
    int64_t time;
    int latency, core;
    Pipe pipe;
    uint32_t instr;
    const Chain *chain;
} Arrival;

typedef struct CrossChannel CrossChannel;

/* A core's end of each cross-core flag that it has used. */
typedef struct CrossEnd {
    uint8_t mode, id;
    bool sends;
    CrossChannel *channel;
    int64_t count;
} CrossEnd;

/* One line of the scalar cache. */
typedef struct CacheTag {
    int64_t line, arrives;
} CacheTag;

typedef struct CoreState {
    int number;
    ScalarUnit unit;
    const LoadLog *log;
    size_t loads;
    bool halted, runnable, has_iterated;
    int64_t iteration; /* of the parallel loop, or -1 */
    /* An instruction that has been decoded and cannot yet be queued or carried out. */
    bool holds_job;
    Pipe held_pipe;
    Job held; /* if no queue takes it; otherwise it waits at its queue's tail */
    VectorMask mask;
    bool atomic;
    CacheTag *cache_tags;
    int64_t preloads[MOST_PRELOADS]; /* when each of the latest arrives */
    PipeState pipes[PIPE_COUNT];
    Flag *flags[PIPE_COUNT][PIPE_COUNT]; /* by source and destination, then by id */
    UnitState *units;
    Chain *drain_chain; /* of the last pipe to reach a barrier of them all */
    VEC(CrossEnd) cross;
} CoreState;

typedef struct Request {
    int64_t time;
    int core;
    Pipe pipe;
} Request;

typedef struct Memo {
    uint64_t key;
    VectorTime time;
} Memo;

typedef struct Model {
    Arena *arena; /* scratch */
    Arena *results;
    const Program *program;
    const Arch *arch;
    const Costs *costs;
    Diagnostics *diags;
    Timing *result;
    bool failed;
    int64_t origin; /* when the cores start; 0 but for a launch that follows another */
    CoreState *cores;
    int core_count, cores_per_block;
    VEC(int) runnable;
    VEC(Request) requests; /* a heap */
    MemorySystem memory;
    Memo *memos;
    VEC(Issue) function;
    int64_t least_cycles[CORE_COUNT]; /* of vector and Cube arithmetic, over all cores */
} Model;

/* timing.c */
void model_fail(Model *model, const CoreState *core, uint32_t instr, const char *format, ...)
    PRINTF_LIKE(4, 5);
void model_wake(Model *model, CoreState *core);
void model_request(Model *model, Request request);

/* issue.c: runs the scalar unit until it must wait; true if it moved. */
bool core_issue(Model *model, CoreState *core);
void core_spend(Model *model, CoreState *core, int64_t cycles);
/* Both are false after a failure, and the first also once the core has halted. */
bool model_step(Model *model, CoreState *core, Issue *issue);
bool model_require_known(Model *model, const CoreState *core, const Issue *issue, uint32_t fields);

/* jobs.c: fills in what an instruction of a pipe other than S costs. */
void job_from_issue(Model *model, CoreState *core, const Issue *issue, Job *job);

/* pipes.c: both are true if a job started. */
bool pipe_try(Model *model, CoreState *core, Pipe pipe, Job *job);
bool pipe_drain(Model *model, CoreState *core, Pipe pipe);
void pipe_serve(Model *model, Request request);
void model_report_deadlock(Model *model);

/* bound.c */
void model_judge(const Model *model);

/* cross.c */
bool cross_is_legal(const Model *model, const CoreState *core, int64_t mode, int64_t id);
void cross_set(Model *model, CoreState *core, Pipe pipe, const Job *job, int64_t time);
/* False while the counter is zero. */
bool cross_wait(Model *model, CoreState *core, const Job *job, Arrival *signal);

/* summary.c: the cycles of the launch that has just run, with all that comes before its code. */
int64_t model_launch_cycles(const Model *model);
void model_summarise(const Model *model);

#endif
