/* What the parts of `allocate` share: lifetimes.c and pairings.c study the buffers, layout.c places
 * a set of them, and allocate.c decides how much sharing of bytes it takes to fit. */
#ifndef NPUCC_PASSES_ALLOCATE_ALLOCATE_H
#define NPUCC_PASSES_ALLOCATE_ALLOCATE_H

#include "passes/analysis/effects.h"
#include "passes/pass.h"

/* Positions count units and the ends of loops and branches, in program order. Both are included. */
typedef struct Lifetime {
    int first, last;
} Lifetime;

static inline bool lifetime_covers(Lifetime span, int position) {
    return span.first <= position && position <= span.last;
}

/* For how long a buffer that crosses pipes keeps its bytes to itself. Sharing them sooner saves
 * memory, and costs a flag that stalls one pipe behind another. */
typedef enum { HOLD_PHASE, HOLD_STATEMENT, HOLD_LOOP, HOLD_CONTENTS, HOLD_COUNT } Hold;

/* Which buffers may take the bytes of one that their first writer reads for the last time. */
typedef enum {
    IN_PLACE_NEVER,
    IN_PLACE_TEMPORARIES, /* both stay on one pipe */
    IN_PLACE_ONE_SIDED,   /* a chain has at most one buffer that crosses pipes */
    IN_PLACE_ALWAYS,
} InPlace;

typedef struct LiveBuffer LiveBuffer;

/* A `buffer` op that some instruction touches. */
struct LiveBuffer {
    Op *op;
    Memory memory;
    int64_t bytes;     /* of one slot, rounded up to the memory's alignment */
    int64_t alignment; /* that an instruction needs of it, up to VECTOR_BYTES */
    int64_t slots, min_slots, wanted_slots;
    bool used, crosses_pipes, crosses_cores;
    int depth; /* loops around it */
    Lifetime contents;
    Lifetime holds[HOLD_COUNT];
    VEC(LiveBuffer *) donors; /* the buffers that it may overwrite in place */
    /* The latest layout. */
    int allocation;
    const LiveBuffer *overwrites;
};

typedef VEC(LiveBuffer *) LiveBuffers;

/* A repeat covers half of the period in which UB's bank groups recur. */
typedef enum {
    PAIRING_SOURCES,  /* read together: they conflict when they are in the same half */
    PAIRING_IN_STEP,  /* a result and its source: when in one slab and in different halves */
    PAIRING_DRIFTING, /* a result and a source that moves at another speed: when in one slab */
} PairingKind;

/* Two buffers that one vector instruction uses. Unless they are in step, they are rivals. */
typedef struct Pairing {
    LiveBuffer *a, *b;
    PairingKind kind;
    int64_t weight; /* in proportion to the cycles at stake */
} Pairing;

typedef VEC(Pairing) PairingList;

typedef struct Pairer {
    Arena *arena;
    LiveBuffer *const *buffer_of; /* by op id */
    PairingList *list;
    const Value *last_loaded; /* in the current vector function */
} Pairer;

void note_pairings(Pairer *pairer, const Op *op);
void sort_pairings(PairingList *pairings);

/* In the order of their first access. Pairings come heaviest first. */
LiveBuffers find_live_buffers(Pass *pass, PairingList *pairings);

/* The bytes that a chain of in-place buffers has in common. */
typedef struct Allocation {
    Lifetime span;
    int64_t bytes, slots;
    int64_t address, pitch;
    const LiveBuffer *newest;
    const Block *block; /* where all of its buffers are declared; NULL if they differ */
    bool crosses_pipes;
    int bank_leader; /* a forest of the allocations whose bank phases are tied together... */
    bool bank_flip;  /* ...and whether this one's differs from its leader's */
    bool has_rival;
} Allocation;

/* How eagerly buffers share bytes. */
typedef struct ReusePolicy {
    Hold hold;
    InPlace in_place;
    bool spread_banks;
    int margin; /* positions by which a buffer that crosses pipes outstays its hold, at each end */
    int apart_depth; /* unless 0, buffers in this many loops hold on for their whole loop */
} ReusePolicy;

/* Buffers of one memory whose placement no other buffer affects. */
typedef struct Cluster {
    const Arch *arch;
    Arena *arena;
    int64_t capacity;
    LiveBuffers buffers;
    PairingList pairings;
    /* The latest layout. */
    Allocation *allocations;
    int allocation_count;
    int64_t peak_bytes;
    int peak_position;
} Cluster;

/* False if the buffers do not fit in this way. */
bool lay_out(Cluster *cluster, ReusePolicy policy);
/* Sets the cluster's peak to that of a stretch of its latest layout. */
void find_peak(Cluster *cluster, Lifetime within, Arena *scratch);

#endif
