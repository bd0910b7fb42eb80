#include "ir/costs.h"

const Costs costs_2201 = {.queue_depth = 32};
const Costs costs_3510 = {.queue_depth = 32};
