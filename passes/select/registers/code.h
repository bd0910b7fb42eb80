/* A vector function over as many registers as it likes, until they are assigned. */
#ifndef NPUCC_PASSES_SELECT_REGISTERS_CODE_H
#define NPUCC_PASSES_SELECT_REGISTERS_CODE_H

#include "ir/instr.h"

/* A vector or mask register. As a mask, NO_REG is every lane. */
typedef int Reg;
enum { NO_REG = 0, STEP_SOURCES = 3, STEP_READS = STEP_SOURCES + 2, HARDWARE_LOOPS = 4 };

/* One instruction. `sources` fill its other register fields in order, and `mask` the last. */
typedef struct Step {
    Opcode opcode;
    Elem type, from;
    Reg dst, sources[STEP_SOURCES], mask;
    Reg updates; /* what `dst` must hold beforehand */
    Operands operands;
    SourceLoc loc;
} Step;

typedef VEC(Step) StepList;

typedef struct Code {
    Arena *arena;
    StepList prologue, body;
    Map invariants;
    Reg last_reg;
    SourceLoc loc; /* of the steps to come */
} Code;

void step_list_reads(Step *step, Reg *reads[STEP_READS]);

/* Returns its destination, which is a new register unless the step names one. */
Reg code_add(Code *code, Step step);
/* The same, before all loops and only once. */
Reg code_add_invariant(Code *code, Step step);

/* jam.c. For the loop from step `start` to the body's end, which lies inside `depth` others, holds
 * none, and carries nothing from one trip to the next. Scalar code goes to `b`. */
void code_jam_loop(Code *code, Builder *b, size_t start, int depth, int64_t copies);

/* Makes the body the whole function, over the target's registers. False if they are too few. */
bool code_assign_registers(Code *code, const Arch *arch);
/* The first step that the target lacks, or NULL. */
const Step *code_find_unsupported(const Code *code, const Arch *arch);
void code_emit(const Code *code, Builder *b);

#endif
