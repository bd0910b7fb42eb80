/* What a run keeps for the trace and the page. Its size does not grow with the run's length. */
#ifndef NPUCC_RUNTIME_SIM_TIMING_PROFILE_H
#define NPUCC_RUNTIME_SIM_TIMING_PROFILE_H

#include "runtime/sim/timing/timing.h"

enum { ACTIVITY_BINS = 512 };

typedef struct Span {
    int64_t start, end;
    uint32_t instr;
    uint8_t pipe;
    bool waits;
    /* For a wait: the core and pipe whose flag ended it, and how long that took to arrive. */
    uint8_t from_core, from_pipe;
    uint16_t flag_latency;
    bool issues; /* a stretch of scalar work, from `instr` on */
} Span;

typedef struct CoreProfile {
    Core kind;
    VEC(Span) spans;
    size_t span_limit, last_issue;
    int64_t cut_at; /* the earliest start among the spans that were left out, or INT64_MAX */
} CoreProfile;

/* Cycles, summed over the cores that ran the instruction. */
typedef struct InstrProfile {
    int64_t busy, stalled, conflicts;
} InstrProfile;

struct Profile {
    Arena *arena;
    CoreProfile *cores;
    int core_count;
    InstrProfile *instrs[CORE_COUNT];
    int64_t *run_counts[CORE_COUNT];
    int64_t end;                      /* the run's cycles, without the launch */
    int64_t least_cycles[CORE_COUNT]; /* of vector and Cube arithmetic, over all cores */
    /* Busy cycles in each stretch of the whole run, summed over cores. */
    int64_t bin_cycles;
    int64_t activity[CORE_COUNT][PIPE_COUNT][ACTIVITY_BINS];
};

Profile *profile_create(Arena *arena, const Program *program, int core_count);
/* Spans on one pipe do not overlap. */
void profile_add(Profile *profile, int core, Span span);

/* Such as "AIV 3". */
const char *model_core_name(Arena *arena, const Program *program, int number);
/* A JSON string that is also safe inside an HTML script element. */
void profile_put_string(Text *out, const char *string);

#endif
