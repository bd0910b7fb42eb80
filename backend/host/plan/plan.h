/* The plan: which tiles are stored, in which buffers, and which loops compute them.
 *
 * A CPU is fastest when a value goes from one instruction to the next in a register, and failing
 * that through L1. So most tiles never exist as a whole. They are *lazy*: each element is computed
 * where it is read. The others are *stored* in a buffer. Every op that is not lazy is a *task*.
 * Tasks over one shape share a *nest* of loops, and nests over the same rows form a *group*, which
 * runs a *strip* of rows at a time, so that what one nest leaves for the next is still in L1.
 *
 *     let t = x[r, :];                   lazy: read from the tensor, twice
 *     let m = max(t, axis = 1);          stored       nest 1
 *     let e = exp(t - m);                stored       nest 2; `t - m` is lazy
 *     let s = sum(e, axis = 1);          stored       nest 2
 *     y[r, :] = e / s;                                nest 3; `e / s` is lazy
 *
 * `e` is stored since it has two readers and `exp` is costly. A nest ends where a task needs a
 * whole row of an earlier one. No task needs another row, so the three nests are one group, and the
 * buffers of m, e and s hold only a strip. */
#ifndef NPUCC_BACKEND_HOST_PLAN_PLAN_H
#define NPUCC_BACKEND_HOST_PLAN_PLAN_H

#include "backend/host/cpu.h"
#include "ir/uses.h"

enum {
    PRODUCT_ROWS = 6,         /* that the micro-kernel computes at once */
    EXACT_FLOAT_DEPTH = 1024, /* an f32 holds a sum of this many products of two i8 */
    AMX_SIDE = 16,            /* the rows of an AMX register, and the words in each */
    AMX_BLOCK = 2 * AMX_SIDE, /* the rows and columns that AMX computes at once */
    BAND_ROWS = AMX_BLOCK,    /* a band has at least so many, and starts at a multiple of them */
    LINE_BYTES = 64,
    SCALAR_SLOT_BYTES = 8,
};

/* How the host computes an op. Up to FORM_READ, a result may be lazy. */
typedef enum {
    FORM_NONE, /* it cannot */
    FORM_ELEMENTWISE,
    FORM_IOTA,
    FORM_RENAME, /* the operand at another index */
    FORM_PICK,  /* from an operand that lies in memory, since neighbours need not stay neighbours */
    FORM_READ,  /* from a tensor */
    FORM_WRITE, /* to a tensor */
    FORM_PLACE, /* puts each element of its last operand in its place in the result's buffer */
    FORM_REDUCE,
    FORM_SEARCH, /* as two reductions; see expand.c */
    FORM_SCAN,
    FORM_SORT,
    FORM_PRODUCT,
    FORM_STATEMENT, /* makes no tile itself */
} OpForm;

typedef struct Task Task;
typedef struct Nest Nest;
typedef struct Group Group;

/* Its elements are of plan_buffer_elem. */
typedef struct Buffer {
    const Value *first; /* the first tile in it, which gives the name, shape and type */
    const Value *owner; /* the latest */
    const Op *parallel; /* whose threads each have one; NULL: there is one for the call */
    int start, end;     /* the times of its first and last use */
    /* Set if all its uses lie in one. Then it holds a strip, or is kept in registers. */
    const Group *only_group;
    const Nest *only_nest;
    bool product;    /* the micro-kernel writes it, in whole blocks */
    bool amx;        /* AMX reads or writes it, in whole registers */
    int panel_width; /* of a packed operand, each of whose matrices is [panel][row][column in the
                        panel] */
    int64_t panel_stride;
    int64_t strides[MAX_RANK];
    int64_t offset; /* bytes into the scratch memory */
    size_t index;
} Buffer;

/* Dot-product instructions take neighbours along a product's depth together, in 32-bit *words*. */
typedef enum { WORDS_NONE, WORDS_LEFT, WORDS_RIGHT } WordsOperand;

typedef struct Tile {
    bool stored;
    bool copy;   /* of a tile that is carried or changed; it may overwrite an earlier one */
    bool packed; /* a product's right operand */
    WordsOperand words;
    bool amx;            /* words or panels for AMX; zeros fill their depth to whole registers */
    const Op *left_of;   /* of WORDS_LEFT: their product */
    const Op *packs_for; /* a product that does without this tile when its rows are few */
    int cost;   /* about the instructions to compute a vector of it, down to stored tiles */
    int size;   /* the ops of that computation */
    Task *task; /* that stores it */
    Buffer *buffer;
} Tile;

/* A stored tile, or a load, that a task reads. */
typedef struct Read {
    Value *value;
    bool same_index; /* each element only for the element of the task with that index */
    bool same_row;   /* each row (index on axis 0) only for that row of the task */
} Read;

typedef enum {
    TASK_OTHER, /* a scalar op, a print, or control flow */
    TASK_MAP,   /* stores a tile, element by element */
    TASK_STORE, /* to a tensor */
    TASK_FOLD,  /* reduces along the vector axis */
    TASK_PLACE,
    TASK_SCAN,
    TASK_SORT,
    TASK_PACK,
    TASK_WORDS,
    TASK_TRANSPOSE,
    TASK_PRODUCT,
} TaskKind;

struct Task {
    TaskKind kind;
    Op *op;
    const Type *domain; /* the shape that its loops run over */
    VEC(Read) reads;
    int cost, size;
    bool idle;    /* a copy whose tile is already in place */
    Buffer *work; /* of a sort: two rows of i64, each longer than a line; for AMX: a block */
    Nest *nest;
    int time;
};

struct Nest {
    VEC(Task *) tasks;
    Group *group;
    size_t index; /* in the group */
    int cost, size;
};

struct Group {
    Value *rows;   /* the axis 0 of all its tasks; NULL if they cannot go row by row */
    int64_t strip; /* rows at a time; 0: all */
    VEC(Nest *) nests;
    int start, end;
};

/* One of the two is set. */
typedef struct Step {
    Task *task;
    Group *group;
} Step;

typedef VEC(Step) StepList;

typedef struct Plan {
    Arena *arena;
    const HostCpu *cpu;
    bool no_fusion;
    bool uses_amx;
    bool is_long; /* it is lowered in parts, and scratch memory starts with a slot for each value */
    /* A private copy. A matmul's operands are the left one, the packed right one, perhaps a copy
     * that the product is added to, and perhaps plan_unpacked. The first two may be words: repacks
     * to i32 along their `axis`, whose last word is filled with zeros. A carried tile enters and
     * leaves each body through a copy, and an insert or a put changes a copy. A sort is as expand.c
     * leaves it. An assert of (indices, size, empty) says that each index lies inside the size,
     * unless `empty`. */
    Function *function;
    Tile *tiles;    /* by value id */
    uint32_t *uses; /* by value id */
    bool *written;  /* by parameter index */
    bool *read;
    bool *updated_singly; /* some atomic store to it does not run along a part of a row */
    Map steps;            /* Block -> StepList */
    VEC(Buffer *) buffers;
    Map scratch_bytes; /* a top-level parallel op, or NULL -> int64_t */
} Plan;

/* How the iterations of a parallel loop can be cut; see bands.c. */
typedef struct Bands {
    const Value *axis; /* the rows of its tiles; NULL: they cannot */
    size_t level;      /* whose index is their first row */
} Bands;

/* The stages, in order. */
void plan_prepare(Plan *plan, const Function *function);
void plan_expand(Function *function); /* a part of plan_prepare, as is the next */
void plan_single_trips(Function *function, const HostCpu *cpu, Arena *arena);
void plan_choose_stored(Plan *plan);
void plan_schedule(Plan *plan);
bool plan_buffers(Plan *plan, Diagnostics *diags);

static inline Tile *plan_tile(const Plan *plan, const Value *value) {
    return &plan->tiles[value->id];
}

Bands plan_bands(const Plan *plan, const Op *parallel);
OpForm plan_form(const Op *op);
/* The last axis whose length is not the constant 1, or -1. */
int plan_vector_axis(const Type *type);
/* Computes a tile itself, unlike a loop or an `if`, which only passes one on. */
bool plan_gives_tile(const Op *op);
/* A transpose that moves elements, as opposed to one that only renames axes. */
bool plan_moves_elements(const Op *op);
/* With up to its `limit` of rows, a product reads this in place of its packed operand. It has the
 * depth last if `transpose_b` is set. NULL if the op has none. */
Value *plan_unpacked(const Op *op);
bool plan_adds_product(const Op *product);
/* Whether the CPU has it for these elements, and the product can fill a register each way. */
bool plan_suits_amx(const HostCpu *cpu, const Op *product);
bool plan_uses_amx(const Plan *plan, const Task *task);
/* What the words hold that are made from such elements. */
Elem plan_word_elem(Elem elem);
/* Whether it needs loops of its own, and so is never lazy. */
bool plan_has_own_loops(const Op *op);
bool plan_checks_indices(const Op *op);
/* Whether an access has no tile of indices, and neither pads nor clips. */
bool plan_is_plain_window(const Op *access);
/* Whether the tile's last axis runs along the tensor's, element after element. */
bool plan_accesses_rows(const Op *access);
/* What an op of FORM_WRITE or FORM_PLACE moves. */
Value *plan_moved_value(const Op *op);
/* What computing `op` reads, looking through lazy tiles. */
void plan_collect_reads(const Plan *plan, Task *task);
/* Columns to a panel, for a product with up to `columns` of them. */
int plan_panel_width(const HostCpu *cpu, int64_t columns);
/* The type of 32 or 64 bits that a buffer holds in place of this one. */
Elem plan_buffer_elem(Elem elem);
/* False if the buffer lives in registers. */
bool plan_in_memory(const Buffer *buffer);
bool plan_holds_strip(const Buffer *buffer);
int64_t plan_scratch_bytes(const Plan *plan, const Op *parallel);

#endif
