/* How far two correct implementations of a kernel may differ, found from what it computes. */
#ifndef NPUCC_RUNTIME_PRECISION_H
#define NPUCC_RUNTIME_PRECISION_H

#include "ir/ir.h"

/* From the finest to the coarsest. */
typedef enum { ROUNDING_NONE, ROUNDING_F32, ROUNDING_F16, ROUNDING_BF16 } Rounding;

typedef struct Precision {
    Rounding last;  /* of the final operation: an error relative to the result */
    Rounding inner; /* of earlier ones: cancellation may make it large beside the result */
} Precision;

Rounding rounding_of(Elem elem);

/* One per parameter of the front end's IR. A tensor of moved, selected or converted elements is
 * exact, as is every integer tensor. */
Precision *precision_of_params(Arena *arena, const Function *function);

#endif
