#include "passes/fuse/domain.h"

/* Each vector of a row whose length is not constant needs a mask register. */
enum { MOST_ROW_VECTORS = 16, MOST_MASKED_ROW_VECTORS = 4 };

static bool is_in_ub(const Value *tile) {
    return tile->type.memory == MEMORY_NONE || tile->type.memory == MEMORY_UB;
}

bool op_fits_a_domain(const Op *op) {
    if (op->kind != OP_IOTA && !op_has_trait(op, TRAIT_ELEMENTWISE | TRAIT_REDUCTION)) {
        return false;
    }
    for (size_t i = 0; i < op->operands.count; i++) {
        if (value_is_tile(op_operand(op, i)) && !is_in_ub(op_operand(op, i))) {
            return false;
        }
    }
    return value_is_tile(op_result(op)) && is_in_ub(op_result(op)) && op_core(op) != CORE_AIC;
}

static const Type *shape_of(const Op *op) {
    return op_has_trait(op, TRAIT_REDUCTION) ? &op_operand(op, 0)->type : &op_result(op)->type;
}

int op_reduced_axis(const Op *op) {
    int axis = (int)op_attr(op, ATTR_AXIS);
    bool reduces = op_has_trait(op, TRAIT_REDUCTION) && !value_is_int(shape_of(op)->axes[axis], 1);
    return reduces ? axis : NO_AXIS;
}

Domain domain_of(const Op *op) {
    Domain domain = {*shape_of(op), shape_of(op)->rank - 1, op_reduced_axis(op), false};
    while (domain.lane >= 0 && value_is_int(domain.shape.axes[domain.lane], 1)) {
        domain.lane--;
    }
    if (domain.column == domain.lane) {
        domain.has_row_values = domain.lane != NO_AXIS;
        domain.column = NO_AXIS;
    }
    return domain;
}

bool domain_merge(Domain *domain, const Domain *other) {
    int column = domain->column == NO_AXIS ? other->column : domain->column;
    bool has_row_values = domain->has_row_values || other->has_row_values;
    if (!types_same_shape(&domain->shape, &other->shape) ||
        (other->column != NO_AXIS && other->column != column) ||
        (column != NO_AXIS && has_row_values)) {
        return false;
    }
    domain->column = column;
    domain->has_row_values = has_row_values;
    return true;
}

bool domain_admit(Domain *domain, const Op *op) {
    Domain own = domain_of(op);
    if (own.shape.rank == domain->shape.rank && own.lane < domain->lane &&
        op_reduced_axis(op) == NO_AXIS) {
        own.shape.axes[domain->lane] = domain->shape.axes[domain->lane];
        own.has_row_values = true;
    }
    return domain_merge(domain, &own);
}

bool domain_ends_at(const Domain *domain, const Op *op) {
    return domain->column != NO_AXIS && op_reduced_axis(op) == domain->column;
}

bool domain_is_wide(const Domain *domain, const Value *tile) {
    return value_is_tile(tile) && domain->lane != NO_AXIS &&
           !value_is_int(tile->type.axes[domain->lane], 1);
}

bool row_fits_registers(const Value *length, int64_t capacity, int64_t lanes) {
    return capacity <=
           lanes * (value_is_const(length) ? MOST_ROW_VECTORS : MOST_MASKED_ROW_VECTORS);
}
