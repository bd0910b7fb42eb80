#include "runtime/tensors/buffer.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CACHE_LINE = 64, MAPPED_BYTES = 2 << 20 };

size_t physical_memory_bytes(void) {
    long pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? (size_t)pages * (size_t)sysconf(_SC_PAGESIZE) : SIZE_MAX;
}

static void *map_zeroed(size_t size) {
    if (size > physical_memory_bytes()) {
        return NULL;
    }
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED) {
        return NULL;
    }
    /* Faulting in small pages would cost more than most kernels do. */
    madvise(bytes, size, MADV_HUGEPAGE);
    return bytes;
}

bool buffer_allocate(TensorBuffer *buffer, size_t size) {
    void *bytes = NULL;
    if (size >= MAPPED_BYTES) {
        bytes = map_zeroed(size);
    } else if (posix_memalign(&bytes, CACHE_LINE, size ? size : 1) == 0) {
        memset(bytes, 0, size);
    }
    *buffer = (TensorBuffer){bytes, bytes ? size : 0};
    return bytes != NULL;
}

void buffer_free(TensorBuffer *buffer) {
    if (buffer->capacity >= MAPPED_BYTES) {
        munmap(buffer->bytes, buffer->capacity);
    } else {
        free(buffer->bytes);
    }
    *buffer = (TensorBuffer){0};
}
