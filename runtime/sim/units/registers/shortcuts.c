/* Picks the one kernel that does a step's work when every lane is on and none is poisoned. */
#include "runtime/sim/units/registers/function.h"

static LaneKernel *for_access(const RegisterKernels *kernels, const VfStep *step) {
    if (step->width == WIDEST_LANE) {
        return step->size == WIDEST_LANE ? kernels->copy : NULL;
    }
    const int element = step->size / 2;
    const int lane = step->width / 2;
    if (step->mode == ACCESS_ELEMENT) {
        return step->stores ? kernels->copy_element[element] : kernels->repeat_element[element];
    }
    return step->stores ? kernels->resize[element][lane] : kernels->resize[lane][element];
}

static LaneKernel *for_conversion(const RegisterKernels *kernels, const Issue *issue) {
    const Elem *types = issue->instr->types;
    if (issue->fields.vf_unary.rounding != ROUND_EVEN) {
        return NULL;
    }
    if (types[0] == ELEM_F32) {
        return kernels->widen[types[1]];
    }
    return types[1] == ELEM_F32 ? kernels->narrow[types[0]] : NULL;
}

/* Version 1 gave no index with an extreme. */
static LaneKernel *for_reduction(const VfRun *run, const VfStep *step) {
    const Fold fold =
        step->op == LANE_ADD ? FOLD_SUM : (step->op == LANE_MAX ? FOLD_MAX : FOLD_MIN);
    const bool fits = step->issue->instr->types[0] == ELEM_F32 && run->version > 1;
    return fits ? run->kernels->registers.fold[fold] : NULL;
}

LaneKernel *find_shortcut(const VfRun *run, const VfStep *step) {
    const RegisterKernels *kernels = &run->kernels->registers;
    switch (step->action) {
    case ACTION_EACH: return step->kernel;
    case ACTION_SELECT: return kernels->copy;
    case ACTION_LOAD:
    case ACTION_STORE: return for_access(kernels, step);
    case ACTION_DUP:
    case ACTION_SPLAT:
        return step->size < WIDEST_LANE ? kernels->repeat_element[step->size / 2] : NULL;
    case ACTION_CONVERT: return for_conversion(kernels, step->issue);
    case ACTION_REDUCE: return for_reduction(run, step);
    default: return NULL; /* any other step takes the general way, which is always right */
    }
}
