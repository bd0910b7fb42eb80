/* The constants of the timing model, one table per architecture. */
#ifndef NPUCC_IR_COSTS_H
#define NPUCC_IR_COSTS_H

#include "ir/target.h"

struct Costs {
    int queue_depth;
};

extern const Costs costs_2201;
extern const Costs costs_3510;

#endif
