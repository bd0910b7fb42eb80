/* Lowering: a planned function to the loop form. */
#ifndef NPUCC_BACKEND_HOST_LOWER_LOWER_H
#define NPUCC_BACKEND_HOST_LOWER_LOWER_H

#include "backend/host/lower/arithmetic.h"
#include "backend/host/plan/plan.h"

/* A run-time error. Its code is 1 more than its index; each {} stands for a value of the fault. */
typedef struct Check {
    SourceLoc loc;
    const char *text;
} Check;

enum { CODE_NO_MEMORY = 1, FAULT_VALUES = 3 };

/* The exported routine of code that is compiled into this process, and what it calls to print. */
#define HOST_ENTRY_NAME "npucc_entry"
#define HOST_PRINT_NAME "npucc_print"
#define HOST_THREADS_NAME "omp_get_max_threads" /* OpenMP's, which any form may call */
typedef int32_t HostEntry(const Argument *arguments, int64_t *fault, void *printer,
                          const void *stop, int64_t budget);
typedef void HostPrint(void *printer, const char *line, int64_t length);

typedef struct LoweredKernel {
    LoopModule module;
    const Signature *signature;
    VEC(Check) checks;
} LoweredKernel;

typedef struct LowerOptions {
    HostCpu cpu;
    bool no_fusion;
    bool in_process; /* export a HostEntry, not tile_NAME */
} LowerOptions;

bool host_lower(Arena *arena, const Function *function, const LowerOptions *options,
                LoweredKernel *kernel, Diagnostics *diags);

/* As the exported function takes it. */
NodeType host_param_type(const Param *param);

/* The rest is shared by the files that do the lowering. */

typedef struct TensorLayout {
    Node *sizes[MAX_TENSOR_RANK], *strides[MAX_TENSOR_RANK];
    Node *elements;
} TensorLayout;

/* Where a product finds its right operand; `column_stride` holds for a panel's first column. */
typedef struct Panels {
    Node *pointer, *row_stride, *column_stride;
} Panels;

typedef struct Lowering {
    LoopBuilder *b;
    Arena *arena;
    const Plan *plan;
    const HostCpu *cpu;
    LoweredKernel *kernel;
    Map check_codes;
    Node **values;                /* by value id: a scalar, or a tensor's address */
    TensorLayout *tensors;        /* by parameter index */
    Node **buffers;               /* by index */
    Panels *panels;               /* by buffer index */
    Node *fault, *printer, *stop; /* NULL unless in process */
    Node *budget;                 /* the steps that an endless loop may take; likewise */
    const Op *endless_loop;       /* the outermost one that is open, or NULL */
    Node *steps_left;             /* points to what remains of its budget */
    Node *slots;                  /* for scalars, by value id; NULL unless the function is long */
    Map *parts;                   /* the routines that have ended */
    bool in_team, streamed;
    Node *has_amx;        /* whether the system allows it; NULL if no product uses it */
    Node *row_locks;      /* the team's, if it has atomic stores */
    Node *share, *shares; /* if set, the next parallel loop runs only this share of its range */
    Node *strip_start, *strip_end; /* NULL unless a group is running strip by strip */
    const Value *band_axis;        /* if set, this axis has the length `band_rows` */
    Node *band_rows;
} Lowering;

/* One element of a tile, or a vector of them along `lane_axis`. */
typedef struct Point {
    Node *index[MAX_RANK];
    int lane_axis; /* -1: one element */
    Node *mask;    /* the lanes that exist; NULL: all */
    Map computed;  /* Value -> Node */
} Point;

/* A tile as it lies in memory. */
typedef struct MemoryView {
    Node *pointer;
    Node *first_row; /* the index on axis 0 that `pointer` stands for */
    Node *strides[MAX_RANK];
    int rank;
    Elem elem;
} MemoryView;

/* Where the elements at a point lie. */
typedef struct LanePlaces {
    Elem elem; /* as memory holds it */
    Node *address;
    Node *spacing; /* the lanes' stride, or a vector of their offsets; NULL: one element */
    Node *mask;    /* the lanes to touch; NULL: all */
    Node *inside;  /* whether to touch the one element; NULL: always */
} LanePlaces;

/* lower.c */
Node *lower_scalar(Lowering *l, const Value *value);
/* Ends the call with this error unless `condition` holds. */
void lower_check(Lowering *l, Node *condition, Check check, size_t count, Node *const *values);
/* At the top of a loop's body: ends the call once the caller has set the byte `stop`, or an
 * endless loop has spent its budget. */
void lower_poll(Lowering *l);
/* Counts work over a tile of this shape against that budget. */
void lower_spend_on(Lowering *l, const Type *shape);
void lower_spend(Lowering *l, Node *steps);
/* Of factors that are not negative; the error is raised if it is past `limit`. */
Node *lower_checked_product(Lowering *l, size_t count, Node *const *factors, float limit,
                            Check check);
Node *lower_trip_count(Lowering *l, Node *lo, Node *hi, Node *step);
void lower_step(Lowering *l, const Step *step);

/* parts.c */
void lower_block(Lowering *l, const Block *block);
/* A scalar that has been lowered, here or in an earlier part. */
Node *lower_recall(Lowering *l, const Value *value);

/* entry.c */
Node *lower_allocate(Lowering *l, Node *bytes, const char *name);
Node *lower_is_allocated(Lowering *l, Node *memory);
void lower_free(Lowering *l, Node *memory);
void lower_declare_buffers(Lowering *l, const Op *parallel, Node *scratch);
void lower_fence_streams(Lowering *l);

/* access.c */
Point lower_origin(const Lowering *l);
Point lower_point_like(const Point *point);
void lower_carry_axis(Point *to, int to_axis, const Point *from, int from_axis);
MemoryView lower_tensor_view(Lowering *l, const Value *tensor);
MemoryView lower_buffer_view(Lowering *l, const Buffer *buffer);
MemoryView lower_access_view(Lowering *l, const Op *access);
MemoryView lower_view(Lowering *l, const Value *tile); /* one that lies in rows */
/* With `axis` as two, the second of length `inner`. */
MemoryView lower_split_view(Lowering *l, MemoryView view, int axis, const Value *inner);
Node *lower_address(Lowering *l, const MemoryView *view, Node *const *index);
LanePlaces lower_places(Lowering *l, const MemoryView *view, const Point *point, Node *mask);
/* From and to elements of a tile of `elem`, in registers. Neither heeds `inside`. */
Node *lower_fetch(Lowering *l, const LanePlaces *at, Elem elem);
void lower_deposit(Lowering *l, const LanePlaces *at, Node *value);
Node *lower_read_buffer(Lowering *l, const Buffer *buffer, const Point *point);
void lower_write_buffer(Lowering *l, const Buffer *buffer, const Point *point, Node *value);
/* Stores whole vectors from `point` on: past the caches if `streaming`, and then aligned. */
void lower_stream(Lowering *l, const Op *store, const Point *point, Node **values, int count,
                  Node *streaming);

/* subscripts.c */
/* Of any op with TRAIT_STEPPED that reads, or that writes. */
Node *lower_load(Lowering *l, const Op *op, const Point *point);
void lower_store(Lowering *l, const Op *op, const Point *point, Node *value);
void lower_index_check(Lowering *l, const Op *check);

/* rearrange.c */
/* Of an op of FORM_RENAME, FORM_PICK and FORM_PLACE. */
Node *lower_rename(Lowering *l, const Op *op, const Point *point);
Node *lower_pick(Lowering *l, const Op *op, const Point *point);
void lower_place(Lowering *l, const Op *op, Point *point);

/* lines.c */
void lower_line_sums(Lowering *l, const Task *task);
void lower_line_sort(Lowering *l, const Task *task);

/* evaluate.c */
Node *lower_evaluate(Lowering *l, const Value *value, Point *point);
Node *lower_compute(Lowering *l, const Op *op, Point *point);
Node *lower_reduction_start(Lowering *l, const Op *reduction);
Node *lower_reduction_step(Lowering *l, const Op *reduction, Node *so_far, Node *next);
Node *lower_reduction_end(Lowering *l, const Op *reduction, Node *total);

/* nests.c */
/* The part of an axis that the current strip covers. */
void lower_range(Lowering *l, const Type *type, int axis, Node **lo, Node **hi);
/* Opens loops over the axes below `end` other than the lane axis; gives their number. */
int lower_open_axes(Lowering *l, const Type *type, int end, Point *point);
/* Opens a loop along the lane axis, if there is one, with a mask in every trip. Gives 1 or 0. */
int lower_open_lanes(Lowering *l, const Type *type, Point *point);
/* The lanes that are below `hi`, if the first is at `index`. */
Node *lower_lanes_below(LoopBuilder *b, int lanes, Node *index, Node *hi);
void lower_close_axes(Lowering *l, int count);
void lower_group(Lowering *l, const Group *group);
void lower_copy(Lowering *l, const Buffer *from, const Buffer *to);

/* blocks.c */
/* A routine that computes a block of a product in registers. */
typedef struct ProductBlock {
    int rows, columns;
    Elem left, right; /* as memory holds them */
    Lane sums, result;
    bool adds;       /* to what the result holds */
    bool in_words;   /* of both operands */
    bool transposed; /* the right operand has its depth last */
    bool masked;     /* it reads only the columns that exist */
    bool prefetches; /* the right operand */
    int next_bytes;  /* of the rows at BLOCK_NEXT that each step prefetches; or 0 */
} ProductBlock;

enum {
    BLOCK_LEFT,
    BLOCK_LEFT_STRIDE,
    BLOCK_LAST_ROW,
    BLOCK_RIGHT,
    BLOCK_RIGHT_STRIDE,
    BLOCK_LAST_COLUMN,
    BLOCK_DEPTH,
    BLOCK_RESULT,
    BLOCK_RESULT_STRIDE,
    BLOCK_NEXT, /* the bytes that later rows of the left operand come from */
    BLOCK_NEXT_STRIDE,
    BLOCK_ARGUMENTS
};

Routine *lower_block_routine(const Lowering *l, ProductBlock block);
/* Past the last row, the last row again. */
Node *lower_row_or_last(LoopBuilder *b, Node *pointer, Node *stride, Node *row, Node *last);

/* amx.c */
typedef struct AmxBlock {
    Elem elem; /* i8, bf16 or f16 */
    int rows;
    bool adds, prefetches;
    bool far_left; /* its rows cannot stay in L1 from one block to the next */
} AmxBlock;

/* Strides and the depth are in words. */
typedef struct AmxCall {
    Node *left, *left_stride, *right, *depth, *result, *result_stride;
    Node *rows;               /* up to AMX_BLOCK */
    Node *spare;              /* room for a block */
    Node *next, *next_stride; /* in bytes: rows to prefetch */
} AmxCall;

/* A routine for a block, with the parameters that all of them start with. */
typedef struct AmxBuilder {
    LoopBuilder builder;
    AmxBlock block;
    Node *left, *left_stride, *right, *depth, *result, *result_stride;
} AmxBuilder;

AmxBuilder lower_begin_amx_block(const Lowering *l, const char *name, AmxBlock block);
/* Gives whether the system allows it. */
Node *lower_ask_for_amx(Lowering *l);
/* Around blocks. Other code on the thread may set the registers up in its own way. */
void lower_claim_amx(Lowering *l);
void lower_release_amx(Lowering *l);
/* Computes AMX_BLOCK columns, and may write rows up to a multiple of AMX_SIDE. */
void lower_amx_block(Lowering *l, AmxBlock block, const AmxCall *call);

/* stand_ins.c */
/* It takes the number of rows last, and may write as many as AMX would. */
Routine *lower_amx_stand_in(const Lowering *l, Elem elem, bool adds);

/* product.c */
void lower_product(Lowering *l, const Task *task);
/* Whether the product reads its right operand unpacked. */
Node *lower_has_few_rows(Lowering *l, const Op *product);

/* outputs.c */
/* Where a product's result, or a tile like it, will be stored. */
typedef struct ComingStore {
    MemoryView view;
    Node *first_row, *end_row; /* of each block, to fetch now; NULL: there is no such store */
} ComingStore;

/* Whether the tensor is never read, and too large to stay in the caches. */
Node *lower_is_worth_streaming(Lowering *l, const Value *tensor);
ComingStore lower_coming_store(Lowering *l, const Task *product);
/* For the block of the result that starts at `corner`. */
void lower_prefetch_output(Lowering *l, const ComingStore *store, const Point *corner, int columns);

/* windows.c */
/* Whether neighbouring strips that lie inside the tensor may run as one. */
bool lower_can_join_strips(const Lowering *l, const Group *group);
/* Where the current strip ends, with those that it joins. */
Node *lower_joined_strips_end(Lowering *l, const Group *group);
/* If a product may do without the task's tile, opens the body for when it cannot. */
bool lower_open_window(Lowering *l, const Task *task);
MemoryView lower_left_view(Lowering *l, const Value *left);

/* words.c */
typedef struct WordMaker {
    const Value *source;
    const Buffer *buffer;
    Elem elem;   /* of the parts of a word */
    int last;    /* the last axis */
    bool biased; /* adds 128 */
    bool amx;
    Node *line;  /* where the parts go, if they lie along the last axis */
    Node *total; /* a variable for their sum, or NULL */
} WordMaker;

/* A whole vector, with zeros outside the point's mask. */
Node *lower_evaluate_or_zero(Lowering *l, const Value *source, Point *point);
void lower_words(Lowering *l, const Task *task);
/* Whether the right operand's bytes have 128 added, and each left row ends with what undoes that.
 */
bool lower_words_are_biased(const Lowering *l, Elem elem);

/* halves.c */
/* Where the depth is the last axis. */
void lower_halve_line(Lowering *l, const WordMaker *m, const Point *point);
/* Where it is the one before: at a point among the high halves, and at its low ones. */
void lower_halve_rows(Lowering *l, const WordMaker *m, Point *point);
/* Gives the first or the second element of those words; of plain bf16 if `low_words` is NULL. */
Node *lower_join_halves(LoopBuilder *b, Node *high_words, Node *low_words, int part);

/* packing.c */
void lower_transpose(Lowering *l, const Task *task);
/* From the start of a packed operand to the matrix that the point's leading axes name. */
Node *lower_matrix_offset(Lowering *l, const Buffer *packed, const Point *point);
/* Opens the body that packs an operand, or prepares for that, if its product needs it. */
void lower_open_pack(Lowering *l, const Task *task);

/* parallel.c */
void lower_parallel(Lowering *l, const Op *parallel);

/* last_round.c */
/* Threads take *turns*: first whole iterations, then the bands of the others. */
typedef struct LastRound {
    const Op *parallel;
    Bands bands;
    Node *whole; /* the number of those */
    Node *cuts;  /* the turns for each of the others */
} LastRound;

/* Changes `count` from the iterations to the turns, if the loop has bands. */
LastRound lower_cut_last_round(Lowering *l, const Op *parallel, Node **count);
Node *lower_iteration_of(Lowering *l, const LastRound *round, Node *turn);
/* Narrows the iteration to the turn's band, and opens the body for when it has one: a short tile
 * has fewer. */
void lower_open_band(Lowering *l, const LastRound *round, Node *turn);

/* locks.c */
/* For a team that runs this loop; NULL if it needs none. */
Node *lower_new_row_locks(Lowering *l, const Op *parallel);
/* Whether the store is atomic by holding the lock of each row, rather than element by element. */
bool lower_locks_rows(const Lowering *l, const Op *store);
/* Gives the lock, once it is held. */
Node *lower_lock_row(Lowering *l, const Op *store, const Point *point);
void lower_unlock(Lowering *l, Node *lock);

/* print.c */
void lower_print(Lowering *l, const Op *print);

#endif
