#include "passes/select/repeats/repeats.h"
#include "support/numeric.h"

ViewAxis constant_axis(Builder *b, int64_t length, int64_t stride) {
    return (ViewAxis){build_int(b, length), length, stride};
}

View view_squeeze(Builder *b, const View *view, const View *shape) {
    View squeezed = {.address = view->address, .elem = view->elem};
    for (int axis = 0; axis < shape->rank; axis++) {
        /* One row or lane of a longer axis keeps its stride, and must stay an axis. */
        if (!value_is_int(shape->axes[axis].length, 1) || shape->axes[axis].stride != 0) {
            squeezed.axes[squeezed.rank] = shape->axes[axis];
            squeezed.axes[squeezed.rank++].stride = view->axes[axis].stride;
        }
    }
    if (squeezed.rank == 0) {
        squeezed.axes[squeezed.rank++] = constant_axis(b, 1, 1);
    }
    return squeezed;
}

View view_without_axis(View view, int axis) {
    view.rank--;
    for (; axis < view.rank; axis++) {
        view.axes[axis] = view.axes[axis + 1];
    }
    return view;
}

View view_transposed(View view) {
    ViewAxis last = *last_axis(&view);
    *last_axis(&view) = view.axes[view.rank - 2];
    view.axes[view.rank - 2] = last;
    return view;
}

int64_t view_span(const View *view) {
    int64_t last = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        last += int_max(view->axes[axis].capacity - 1, 0) * view->axes[axis].stride;
    }
    return round_up(last + 1, elements_per_block(view->elem));
}

View view_scratch(Builder *b, const View *like, const char *name) {
    View view = *like;
    int64_t stride = 1;
    for (int axis = view.rank; axis-- > 0;) {
        view.axes[axis].stride = stride;
        stride *= int_max(view.axes[axis].capacity, 1);
        stride = round_up(stride, elements_per_block(view.elem));
    }
    view.address = build_buffer(b, MEMORY_UB, stride * elem_bytes(view.elem), name);
    return view;
}

View view_of_blocks(Builder *b, const View *like, int64_t multiple, const char *name) {
    View view = *like;
    int64_t blocks = 1;
    for (int axis = 0; axis < view.rank; axis++) {
        blocks += int_max(view.axes[axis].capacity - 1, 0) * view.axes[axis].stride;
        view.axes[axis].stride *= elements_per_block(view.elem);
    }
    view.address = build_buffer(b, MEMORY_UB, round_up(blocks, multiple) * BLOCK_BYTES, name);
    return view;
}
