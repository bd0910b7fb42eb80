/* What the maths functions mean, for constant folding and the reference interpreter. */
#ifndef NPUCC_IR_MATHS_H
#define NPUCC_IR_MATHS_H

#include "ir/ir.h"

#include <math.h>

/* `kind` has TRAIT_MATHS. In double, so that a float result is the true one, rounded once. */
static inline double maths_value(OpKind kind, double x) {
    switch (kind) {
    case OP_EXP: return exp(x);
    case OP_LOG: return log(x);
    case OP_SQRT: return sqrt(x);
    case OP_RSQRT: return 1 / sqrt(x);
    case OP_TANH: return tanh(x);
    case OP_SIGMOID: return 1 / (1 + exp(-x));
    case OP_ERF: return erf(x);
    case OP_SIN: return sin(x);
    case OP_COS: return cos(x);
    case OP_FLOOR: return floor(x);
    case OP_CEIL: return ceil(x);
    default: return nearbyint(x);
    }
}

#endif
