/* What the parts of the cut pass share. cut.c explains the pass.
 *
 * A *long* axis is one that must not be held whole, and a *large* tile has such an axis. A large
 * tile is never computed: it is only a recipe for its *pieces*. A *sink* is an op that takes a
 * large tile and gives none, such as a store or a sum, and a *sweep* is the loop that feeds sinks.
 */
#ifndef NPUCC_PASSES_CUT_CUT_H
#define NPUCC_PASSES_CUT_CUT_H

#include "ir/uses.h"
#include "passes/pass.h"
#include "passes/tile_builders.h"

/* No longer axis is ever held whole. */
enum { LONGEST_ROW = 32768 };
/* Shorter reductions are not worth a barrier between the cores. */
enum { LONG_REDUCTION = 16384 };
/* Batches of larger matrices gain nothing from sharing a tile. */
enum { SMALL_MATRIX = 64 };

typedef struct Cutter {
    Pass *pass;
    Function *function;
    Arena *arena;
    /* The longest axis that stays whole: in top-level tiles, and in the loop at hand. */
    int64_t top_limit, limit;
    int64_t next_size_id;
    size_t errors_before;
    size_t first_stash; /* among the parameters */
    Map limits;         /* a top-level loop -> its limit */
    Map least;          /* an axis -> its capacity when every tile size is 1 */
    Map bounds;         /* an axis -> a SizeExpr that it never exceeds */
    Map own_loads;      /* a load of a whole workspace of this pass -> its Stash */
    Map cut_axes;       /* the index of a loop that this pass made -> the axis that it walks */
    Map settled;        /* loops that need no variants, and reductions that are shared already */
    Map variants_of;    /* a loop, or a branch of them -> what a remark says of its variants */
    Map kept;           /* tiles that stay whole although an axis is long */
    Map partly_used; /* gathers that must be computed whole, or some indices would go unchecked */
} Cutter;

static inline bool has_failed(const Cutter *c) {
    return c->pass->diags->error_count > c->errors_before;
}

/* cut.c: cuts the ops after `after` (NULL: from the block's start), up to `end`. */
void cut_ops(Cutter *c, Block *block, const Op *after, const Op *end);
/* Drops the recipes and the loads that nothing uses any more. */
void drop_dead_tiles(Cutter *c, Block *block);

/* axes.c */
bool axis_is_long(Cutter *c, const Value *tile, int axis);
bool is_large(Cutter *c, const Value *value);
bool gives_large(Cutter *c, const Op *op);
/* Appends those that are not yet `seen`, and marks them so. */
void add_large_operands(Cutter *c, const Op *op, Map *seen, ValueList *tiles);
/* The first long axis, or -1. */
int first_long_axis(Cutter *c, const Value *tile);
/* With every span and tile size at 1. */
int64_t least_capacity(Cutter *c, const Value *axis);
/* Likewise, but with the sizes that the source or the options give. */
int64_t written_capacity(Cutter *c, Value *axis);
/* Of a loop's step; 0 if it is left to the picker. */
int64_t given_size(const Cutter *c, const Value *size);
Value *capacity_of(Value *axis);
/* An axis that is never cut again, and one that always is. */
Value *build_short_axis(Cutter *c, Builder *b, Value *length, Value *capacity);
Value *build_long_axis(Builder *b, Value *length);
/* A tile size for the picker to choose. */
Value *build_open_size(Cutter *c, Builder *b, const char *name);
/* The value of an integer that follows from constants and from `known` being `is`. */
bool evaluate_with(Cutter *c, const Value *value, const Value *known, int64_t is, int64_t *result);
/* The range of the loop, if this is the length of one of its spans; else NULL. */
Value *const *span_range(const Value *length);
/* Makes a scalar available before the loop, by moving the pure ops behind it there. */
bool hoist_scalar(Value *value, Op *loop);
const char *axis_name(Cutter *c, const Value *axis);
int64_t core_count(const Cutter *c);

/* limits.c: sets the limits of the top level and of each loop there. */
void choose_limits(Cutter *c, bool final);
/* The longest that `axis` may be in a variant of the loop that holds it whole. */
int64_t longest_variant(Cutter *c, const Op *loop, const Value *axis);

/* keep.c: chooses the tiles of a parallel loop that are `kept`. */
void keep_shared_rows(Cutter *c, Op *loop);

/* pieces.c */

/* The positions start, start + step, ... of an axis. */
typedef struct Stretch {
    Value *start;
    Value *length; /* an axis */
    int64_t step;
    int64_t granule; /* divides the start and the length */
} Stretch;

/* Where an axis of what an op reads or writes lies in the tensor or tile that it subscripts. */
typedef struct Subscript {
    int base_axis;  /* or -1, if it is an axis of the indices */
    int index_axis; /* or -1 */
} Subscript;

Subscript subscript_of(const Op *op, int value_axis);
/* Whether a piece of the result along this axis follows from pieces of the operands. */
bool can_take_piece(Cutter *c, const Op *op, int axis, bool stepped);
/* The axis of an operand that such a piece comes from, or -1 if it needs the whole operand. For a
 * store, `axis` is one of the stored tile. */
int operand_axis(const Op *op, size_t operand, int axis);
/* Whether the piece comes from the same positions of the operands. */
bool keeps_positions(const Op *op, int axis);
/* How many positions of this axis each one of the operand's gives, if that is a constant; else 1.
 */
int64_t axis_growth(const Op *op, int axis);

typedef struct Survey Survey;

typedef struct Slicer {
    Cutter *c;
    const Survey *survey;
    Builder *b;
    Op *loop; /* that carries running sums; NULL outside a sequential sweep */
    Map pieces;
} Slicer;

Value *build_piece(Slicer *s, Value *tile, int axis, const Stretch *stretch);
/* The op again, on pieces. */
Op *build_op_piece(Slicer *s, const Op *op, int axis, const Stretch *stretch);
/* A `slice` of one axis, whole along the others. */
Value *build_axis_slice(Builder *b, Value *tile, int axis, Value *start, Value *length);
/* Makes the loop carry a tile that starts out full of `initial`. Call yield_next before another. */
Value *carry_tile(Function *function, Op *loop, Type type, Value *initial);
void yield_next(Function *function, Op *loop, Value *next);

/* survey.c */

/* A sink, and the axis of its first tile (for a store, of the stored one) that is cut. */
typedef struct Sink {
    Op *op;
    int axis;
} Sink;

typedef VEC(Sink) Sinks;

/* Sinks that share one loop. It stands where the last of them does. */
typedef struct SinkGroup {
    Value *length;
    Sinks sinks;
    /* Ops among the sinks that need one of them to have run, and so move behind the loop. */
    OpList late;
    Map is_late;
} SinkGroup;

/* What it takes to build the pieces that a group, or one window of a tile, needs. */
struct Survey {
    Value *obstacle;    /* a large tile that must first go to a workspace */
    Value *shared;      /* one that later sinks need too, and that costs more than a workspace */
    bool impossible;    /* a sink needs what only the whole loop gives */
    Map on_chip;        /* small tiles whose pieces are slices of them */
    Map whole;          /* values that every piece needs all of */
    Sinks early_loads;  /* of tensors that the sinks write; they must come first */
    bool ordered;       /* the trips must run in order */
    bool one_at_a_time; /* ...or take one position each */
    bool repeats_work;  /* each trip would need a costly small tile that does not change */
    bool has_product;
    const Op *long_reduction;
    int64_t granule;
};

void find_partly_used_gathers(Cutter *c);
Survey survey_group(Cutter *c, const SinkGroup *group);
Survey survey_window(Cutter *c, const Op *at, Value *tile, int axis, bool stepped);
/* The axis of a sink's operand that is cut, or -1. */
int sink_operand_axis(const Sink *sink, size_t operand);
/* Whether a load's tensor may be written between the load and `at`. */
bool is_stale_at(const Op *load, const Op *at);

/* groups.c */
SinkGroup lone_sink(Cutter *c, Op *op, int axis);
/* Adds the later sinks, before `end`, that can share the loop. */
void gather_sinks(Cutter *c, SinkGroup *group, const Op *end, bool stores_only);
const Value *sink_tile(const Op *sink);
bool is_write(const Op *op);

/* sweeps.c */
typedef enum { SWEEP_IN_ORDER, SWEEP_PARALLEL, SWEEP_AS_LEVEL } SweepForm;

/* Replaces the sinks by a loop, or by one more level of the parallel loop around them. */
Op *build_sweep(Cutter *c, const SinkGroup *group, const Survey *survey, SweepForm form);
/* Builds the sinks again at `b`, for the first `length` positions. They must all be stores. */
void build_sinks_again(Cutter *c, Builder *b, const SinkGroup *group, const Survey *survey,
                       Value *length);
void remove_sinks(const SinkGroup *group, Op *place);

/* statements.c */
/* Spreads the top-level stores of the block over the cores, along axes that all their ops carry. */
void spread_statements(Cutter *c, Block *block);
/* Cuts more axes as levels of a parallel loop: the long ones, or any but the lanes. */
void add_levels(Cutter *c, Op *loop, bool only_long);
bool is_wide(Cutter *c, const Value *value);

/* variants.c */
/* Puts copies of the loop for short axes beside it. False if it needs none. */
bool make_variants(Cutter *c, Op *loop);
/* Gives top-level products over a batch a variant for small matrices. */
void make_batch_variant(Cutter *c);

/* copies.c */
/* Turns the statement into `if (each length <= longest) { copy } else { statement }`. False if
 * that copy was found not to fit. */
bool add_variant(Cutter *c, Op *loop, ValueList lengths, int64_t longest);
Op *build_top_level_if(Builder *b, Value *condition, Builder *then, Builder *otherwise);
/* The same in every run of the pipeline, and different for a variant of a variant. */
uint32_t variant_number(const Op *op, int64_t longest);
bool is_open_size(const Cutter *c, const Value *value);

/* sharing.c: a top-level reduction or scan, as one part for each core and then their combination.
 */
bool share_among_cores(Cutter *c, Op *op);

/* stash.c */

/* A workspace that holds a large tile. */
typedef struct Stash {
    Value *tensor;
    Value *slot; /* its first subscript, or NULL if it has only the tile's axes */
} Stash;

void note_axis_bounds(Cutter *c);
void inherit_bound(Cutter *c, const Value *part, const Value *whole);
/* For a tile of this type that is made at `b`. With several `copies`, they have the next slots. */
Stash new_stash(Cutter *c, Builder *b, const Type *type, int copies);
/* `starts` and `steps` may be NULL, for 0 and 1. */
Op *build_stash_access(Builder *b, OpKind kind, const Stash *stash, Value *const *starts,
                       const int64_t *steps, Value *tail);
void store_to_stash(Builder *b, const Stash *stash, Value *const *starts, const int64_t *steps,
                    Value *tile);
Value *load_from_stash(Builder *b, const Stash *stash, Value *const *starts, Type type);
/* The whole tile. Later code can find the stash again through it. */
Value *load_whole_stash(Cutter *c, Builder *b, const Stash *stash, Type type);
/* The stash whose whole contents the tile still is at `at`, or NULL. */
const Stash *stash_behind(const Cutter *c, const Value *tile, const Op *at);

/* spill.c */
/* Computes the tile into a stash where it is defined; its users then load from there. */
void spill(Cutter *c, Value *tile);
/* The large tiles that a loop carries or a branch yields live in stashes. */
bool stash_carried_tiles(Cutter *c, Op *op);
/* Whether a piece of its result can be had along one of the long axes. */
bool has_cuttable_axis(Cutter *c, const Op *op);
/* An `insert` or a `put`, as a store. It may go `in_place` only as the walk reaches the op: sinks
 * that are cut later see that the old tile has gone stale, but those cut before could not. */
void write_through_stash(Cutter *c, Op *op, bool in_place);
/* A `take` from a large tile, as a gather. */
void take_from_memory(Cutter *c, Op *op);

/* sorting.c */
void sweep_topk(Cutter *c, Op *sort);
/* The whole of a long axis, to stashes. */
void merge_sort(Cutter *c, Builder *b, const Op *sort);

/* report.c */
void remark_on_cuts(Cutter *c);
/* "M, N" */
const char *axes_name(Cutter *c, ValueList axes);

#endif
