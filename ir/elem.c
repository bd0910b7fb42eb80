#include "ir/elem.h"

#include "support/numeric.h"

static const struct {
    const char *name;
    int bytes;
} elems[ELEM_COUNT] = {
    [ELEM_NONE] = {"none", 1}, [ELEM_F32] = {"f32", 4}, [ELEM_F16] = {"f16", 2},
    [ELEM_BF16] = {"bf16", 2}, [ELEM_I32] = {"i32", 4}, [ELEM_I8] = {"i8", 1},
    [ELEM_BOOL] = {"bool", 1}, [ELEM_I16] = {"i16", 2},
};

const char *elem_name(Elem elem) {
    return elems[elem].name;
}

Elem elem_named(const char *name) {
    for (Elem elem = ELEM_F32; elem < ELEM_COUNT; elem++) {
        if (strcmp(name, elems[elem].name) == 0) {
            return elem;
        }
    }
    return ELEM_NONE;
}

int elem_bytes(Elem elem) {
    return elems[elem].bytes;
}

bool elem_is_float(Elem elem) {
    return elem == ELEM_F32 || elem == ELEM_F16 || elem == ELEM_BF16;
}

bool elem_is_int(Elem elem) {
    return elem == ELEM_I32 || elem == ELEM_I16 || elem == ELEM_I8;
}

double elem_read(Elem elem, const void *data, int64_t index) {
    switch (elem) {
    case ELEM_F32: return ((const float *)data)[index];
    case ELEM_F16: return f16_to_float(((const uint16_t *)data)[index]);
    case ELEM_BF16: return bf16_to_float(((const uint16_t *)data)[index]);
    case ELEM_I32: return ((const int32_t *)data)[index];
    case ELEM_I16: return ((const int16_t *)data)[index];
    default: return ((const int8_t *)data)[index];
    }
}

void elem_write(Elem elem, void *data, int64_t index, double value) {
    switch (elem) {
    case ELEM_F32: ((float *)data)[index] = (float)value; break;
    case ELEM_F16: ((uint16_t *)data)[index] = f16_from_float((float)value); break;
    case ELEM_BF16: ((uint16_t *)data)[index] = bf16_from_float((float)value); break;
    case ELEM_I32: ((int32_t *)data)[index] = (int32_t)value; break;
    case ELEM_I16: ((int16_t *)data)[index] = (int16_t)value; break;
    default: ((int8_t *)data)[index] = (int8_t)value; break;
    }
}
