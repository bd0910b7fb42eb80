/* What one vector function computes: a graph from views and scalars to views. */
#ifndef NPUCC_PASSES_SELECT_REGISTERS_GRAPH_H
#define NPUCC_PASSES_SELECT_REGISTERS_GRAPH_H

#include "passes/fuse/domain.h"
#include "passes/select/select.h"

enum { MAX_NODE_OPERANDS = 4 };

typedef enum { NODE_SCALAR, NODE_INPUT, NODE_COMPUTE, NODE_REDUCE, NODE_OUTPUT } NodeKind;

typedef struct Node Node;
struct Node {
    NodeKind kind;
    size_t index;
    Elem elem;
    Value *value; /* that it stands for, if any */
    const Op *op; /* of a computation or a reduction */
    SourceLoc loc;
    Node *operands[MAX_NODE_OPERANDS];
    size_t operand_count;
    View view;      /* of an input or an output */
    bool unaligned; /* its rows may start inside a block */
    bool wide;      /* it varies along a row; otherwise a row has one register for it */
    int stage;      /* the sweeps along a row that must end before it is known */
};

typedef struct Graph {
    Arena *arena;
    VEC(Node *) nodes; /* operands first */
    Node **outputs;    /* of ops, by result */
    Map by_value;
    int rank;
    ViewAxis axes[MAX_RANK];
    int lane, column; /* as in Domain */
    int last_stage;
    SourceLoc loc; /* of the nodes to come */
} Graph;

/* For ops that follow one another, and the values wanted of them; its views are not yet set. False
 * if the ops do not share a domain. */
bool graph_of_ops(Graph *graph, Arena *arena, const Op *first, const Op *end,
                  const ValueList *results);
Graph graph_of_copy(Arena *arena, const View *to, const View *from);
Graph graph_of_fill(Arena *arena, const View *to, Value *scalar);

/* Whether the sweep of this stage ends in the node: an output along the row, or a reduction. */
bool node_ends_sweep(const Node *node, int stage);
/* Adds to `marks`, by node index, all that the marked nodes need: within their sweep, or at all. */
void graph_mark_operands(const Graph *graph, bool *marks, bool within_sweep);
/* Whether each load of the input comes before the output's store to the same place, by data flow.
 */
bool graph_may_overwrite(const Graph *graph, const Node *output, const Node *input);
/* Turns neighbouring axes into one wherever every view runs straight from one into the other. */
void graph_merge_axes(Graph *graph, Builder *b);

/* sweeps.c. Builds the vector function, unless it fails for the reason given. */
typedef enum { BUILT, TOO_FEW_REGISTERS, NOT_LEGAL } Outcome;
Outcome graph_build(Graph *graph, Pass *pass, Builder *b);

#endif
