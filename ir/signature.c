#include "ir/signature.h"

#include "support/numeric.h"

bool param_is_tensor(const Param *param) {
    return param->kind != PARAM_SCALAR && param->kind != PARAM_DIM;
}

int signature_find(const Signature *signature, const char *name) {
    for (size_t i = 0; i < signature->params.count; i++) {
        if (strcmp(signature->params.items[i].name, name) == 0) {
            return (int)i;
        }
    }
    return -1;
}

bool size_evaluate(const SizeExpr *size, const Argument *arguments, int64_t *result) {
    if (size->kind == SIZE_CONST || size->kind == SIZE_PARAM) {
        *result = size->kind == SIZE_CONST ? size->value : arguments[size->value].integer;
        return true;
    }
    int64_t a = 0;
    int64_t b = 0;
    if (!size_evaluate(size->left, arguments, &a) || !size_evaluate(size->right, arguments, &b)) {
        return false;
    }
    switch (size->kind) {
    case SIZE_ADD: return !__builtin_add_overflow(a, b, result);
    case SIZE_SUB: return !__builtin_sub_overflow(a, b, result);
    case SIZE_MUL: return !__builtin_mul_overflow(a, b, result);
    case SIZE_DIV: *result = b ? floor_div(a, b) : 0; return b != 0;
    case SIZE_MOD: *result = b ? floor_mod(a, b) : 0; return b != 0;
    case SIZE_CDIV: *result = b ? ceil_div(a, b) : 0; return b != 0;
    case SIZE_MINIMUM: *result = int_min(a, b); return true;
    case SIZE_MAXIMUM: *result = int_max(a, b); return true;
    case SIZE_LESS: *result = a < b; return true;
    case SIZE_EQUAL: *result = a == b; return true;
    default: return false;
    }
}

bool param_shape(const Param *param, const Argument *arguments, int64_t shape[MAX_TENSOR_RANK],
                 int64_t *bytes) {
    /* Strides must fit even when one empty axis makes the tensor empty. */
    int64_t span = elem_bytes(param->elem);
    bool empty = false;
    for (int axis = 0; axis < param->rank; axis++) {
        if (!size_evaluate(param->shape[axis], arguments, &shape[axis]) || shape[axis] < 0 ||
            shape[axis] > MAX_TENSOR_BYTES ||
            __builtin_mul_overflow(span, int_max(shape[axis], 1), &span)) {
            return false;
        }
        empty = empty || shape[axis] == 0;
    }
    *bytes = empty ? 0 : span;
    return *bytes <= MAX_TENSOR_BYTES;
}
