/* The estimator's state: study.c fills the first part once, and estimate.c uses the rest. */
#ifndef NPUCC_PASSES_TILING_ESTIMATOR_H
#define NPUCC_PASSES_TILING_ESTIMATOR_H

#include "passes/analysis/ranges.h"
#include "passes/place/predict.h"
#include "passes/tiling/estimate.h"

#include <math.h>

/* Dimensions that are known only at launch are tried small, middling and large. */
enum { GUESSES = 3 };

typedef enum {
    RESOURCE_IN,
    RESOURCE_OUT,
    RESOURCE_VECTOR,
    RESOURCE_L1_IN,
    RESOURCE_L0_IN,
    RESOURCE_CUBE,
    RESOURCE_DRAIN, /* FixPipe */
    RESOURCE_ISSUE,
    RESOURCE_COUNT
} Resource;

typedef struct UnitWork {
    double busy[RESOURCE_COUNT]; /* cycles of one core */
    double exposed;              /* cycles that nothing overlaps */
    double ends;                 /* likewise, but once: to fill the pipes and to drain them */
    double shared_bytes;         /* through L2 */
    double stored_bytes;         /* those of them that are written */
    double warm_bytes;           /* ...and those that may be found there */
} UnitWork;

typedef struct TileExtents {
    double rows, row_bytes, capacity_bytes;
} TileExtents;

/* What later passes will make of an op in or beside a sweep. */
typedef enum {
    SWEEP_ROLE_NONE,
    SWEEP_ROLE_RING,         /* loads a row that sweeps take slices of, into a ring */
    SWEEP_ROLE_HELD,         /* makes such a row, or a piece that the next vector function needs */
    SWEEP_ROLE_PIECE,        /* such a slice, which is a view */
    SWEEP_ROLE_MASK,         /* makes or applies a mask that most pieces of a single row skip */
    SWEEP_ROLE_MULTIPLY_ADD, /* a sum beside such a row: both factors live until then */
} SweepRole;

struct Estimator {
    Pass *pass;
    const Costs *costs;
    const int64_t *sizes;
    Ranges *ranges;
    int guess_count; /* 0 before the first guess */
    /* By value id. */
    int64_t *guesses[GUESSES]; /* of each int, in a loop's first iteration */
    const TileHome *homes;
    const bool *tiled; /* an int that the length of a tile is computed from */
    int64_t *most;     /* of a parameter, in the statement in hand */
    int64_t *least;    /* likewise, as the branches around it say; or 0 */
    bool *product_sizes, *vector_sizes;
    uint32_t *last_reader; /* an op's id */
    bool *row_by_row;      /* of loads */
    const bool *exact;     /* by op id: it must be correctly rounded */
    bool *has_product;     /* by the id of a top-level op */
    bool *is_warm; /* by op id: it finds its data in L2, if an iteration's data fits there */
    SweepRole *sweep_roles; /* by op id */
    int64_t *table_length;  /* by op id: see known_table_length */

    /* Of the statement in hand. */
    int64_t *numbers; /* one of the guesses */
    int slots;
    double room[MEMORY_COUNT], bytes[MEMORY_COUNT];
    bool uses_cube, alternates_cores, cube_bound;
    double vector_share; /* of a tile's rows, for one AIV */
    /* Of UB. Innermost loops run one at a time, so only the largest counts. */
    double live_bytes, temporary_bytes; /* of temporaries: now, and at most */
    double passing_bytes;               /* the largest tile that is moved outside those loops */
    double loop_bytes;
    /* Of the innermost loop in hand: what second slots for its updates would take, and how long a
     * trip is without them. */
    double spare_bytes, unspared_cycles;
    double branch_bytes;                /* the largest tile that a branch in it yields */
    double largest_sum, loop_sum_bytes; /* in L0C */
    /* Of the products in the innermost loop in hand that drain in each trip. */
    double passing_sums, largest_passing_sum;
    bool relays;        /* one of them goes through L1 to the next product */
    bool cuts_products; /* a product of that loop takes several steps to fit L0 */
    bool sums_collide;
    double first_bytes; /* that a core loads before it can start */
};

/* Works out the scalars at the top level from the guesses at the parameters. */
void estimate_top_level_scalars(Estimator *e);

static inline double padded(double value, double unit) {
    return ceil(value / unit) * unit;
}

double estimate_length(const Estimator *e, const Type *type, int axis);
TileExtents estimate_extents(const Estimator *e, const Type *type);
/* A tile that another pipe fills or drains, in the innermost loop or around it. */
void estimate_hold(Estimator *e, Memory memory, double bytes, bool innermost);

/* products.c */
void estimate_product(Estimator *e, const Op *op, bool innermost, UnitWork *work);
/* How long the Cube idles in each trip of a loop whose products are chained through L1. */
double estimate_chain_waits(const Estimator *e, const UnitWork *trip);
/* Of an operand that the Vector unit makes. */
void estimate_sending(Estimator *e, const Value *tile, bool innermost, UnitWork *work);
/* Makes the extents of a load into L1 what is really fetched; returns the tiles that a slot holds.
 */
double estimate_operand_load(const Estimator *e, const Value *tile, TileExtents *x);

/* sweep_roles.c */
void study_sweeps(Estimator *e);

/* traffic.c */
void study_traffic(Estimator *e);

#endif
