/* Conversions that would be wrong if they rounded twice. */
#ifndef NPUCC_SUPPORT_ROUNDING_H
#define NPUCC_SUPPORT_ROUNDING_H

#include <stdint.h>

/* A float that rounds to the same f16 or bf16 as `value` does: the bits that a float cannot hold
 * are folded into its last one. */
static inline float float_for_narrowing(int64_t value) {
    uint64_t size = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    uint64_t unit = 1;
    while (size / unit >= 1U << 24) {
        unit *= 2;
    }
    float kept = (float)(size / unit | (size % unit != 0)) * (float)unit;
    return value < 0 ? -kept : kept;
}

#endif
