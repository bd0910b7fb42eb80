#include "passes/pick_tiles.h"

void pick_npu_tile_sizes(Pass *pass, int64_t *sizes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sizes[i] = sizes[i] ? sizes[i] : 128 >> (pass->attempt < 7 ? pass->attempt : 7);
    }
}
