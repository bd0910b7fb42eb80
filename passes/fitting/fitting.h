/* Fitting: what each statement of a kernel gives up so that its tiles fit on chip.
 *
 * Only `allocate` learns that a kernel does not fit, long after the passes that spent the memory.
 * So the pipeline runs again. A pass that is about to spend memory asks whether its statement has
 * taken the remedy against that, and the question itself shows that the remedy is on offer there.
 * After an overflow, a statement with tiles in that memory takes the first remedy on offer in
 * remedies.def. Other statements stay as they were.
 *
 * Say that a kernel has a product, and then a loop whose long formula overflows UB. The loop pads
 * no rows and leaves no size to the compiler, so all that it has on offer is STRIPS. The second run
 * takes that and fits, and the product keeps its large tiles.
 *
 * A statement is a loop at the kernel's top level; all the code between them counts as one more.
 * So does each variant that `cut` makes of it, whose ops have its number in their places. */
#ifndef NPUCC_PASSES_FITTING_FITTING_H
#define NPUCC_PASSES_FITTING_FITTING_H

#include "ir/ir.h"

typedef enum {
#define REMEDY(id, ...) REMEDY_##id,
#define DOSE(...)
#include "passes/fitting/remedies.def"
#undef DOSE
#undef REMEDY
    REMEDY_COUNT
} Remedy;

typedef struct Fitting Fitting;

/* For one function and its copies, with no remedy taken. */
Fitting *fitting_new(Arena *arena, const Function *function);

/* For the passes. `op` is any op of the statement. */

/* How often the statement has taken the remedy. */
int remedy_level(Fitting *fitting, const Op *op, Remedy remedy);
/* Likewise, and notes that taking it once more would save memory. */
int offer_remedy(Fitting *fitting, const Op *op, Remedy remedy);
/* False once that variant of the statement has been given up, which this puts on offer. */
bool may_have_variant(Fitting *fitting, const Op *op, uint32_t number);
/* The number of the variant that the op is part of; 0 for none. */
uint32_t op_variant(const Op *op);
/* How much of the memory that the compiler's first choice of tiles took they may still take. */
double tile_share(Fitting *fitting, const Op *op, Memory memory);

typedef struct Overflow {
    Memory memory;
    OpList buffers;   /* that are live where it is fullest */
    int64_t capacity; /* in bytes */
    int64_t wanted;   /* with all the slots that the buffers asked for */
    bool shed;        /* it did fit, but only with no double buffering in an innermost loop */
} Overflow;

void note_overflow(Fitting *fitting, const Overflow *overflow);
/* Of double buffering that was given up to fit. */
void note_shed_bytes(Fitting *fitting, int64_t bytes);

/* For the pipeline. */

void fitting_begin_run(Fitting *fitting);
bool fitting_overflowed(const Fitting *fitting);
/* Takes a remedy for each overflow of the latest run; false if none is left. */
bool fitting_take_remedies(Fitting *fitting);
/* After a run that remedies have made fit: shrinks tiles further where that brings double buffering
 * back, and undoes each remedy that a later one has made needless. `fits` runs the pipeline again.
 */
void fitting_refine(Fitting *fitting, bool (*fits)(void *user), void *user);
void fitting_remark(const Fitting *fitting, Diagnostics *diags);

#endif
