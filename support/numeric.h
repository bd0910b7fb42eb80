/* Scalar arithmetic as the language defines it, and bit-accurate f16 and bf16. */
#ifndef NPUCC_SUPPORT_NUMERIC_H
#define NPUCC_SUPPORT_NUMERIC_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline int64_t int_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t int_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t wrapping_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline int64_t wrapping_sub(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

static inline int64_t wrapping_mul(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

/* The divisor is not zero. The remainder takes its sign. */
static inline int64_t floor_mod(int64_t a, int64_t b) {
    int64_t rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline int64_t floor_div(int64_t a, int64_t b) {
    if (b == -1) {
        return wrapping_sub(0, a);
    }
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t ceil_div(int64_t a, int64_t b) {
    return floor_div(a, b) + (floor_mod(a, b) != 0);
}

static inline int64_t round_up(int64_t value, int64_t unit) {
    return ceil_div(value, unit) * unit;
}

/* As floor_mod: the remainder, even a zero, takes the divisor's sign. */
static inline float float_mod(float a, float b) {
    float rest = fmodf(a, b);
    if (rest == 0) {
        return copysignf(0, b);
    }
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Unlike fminf and fmaxf, these give NaN if either operand is. */
static inline float float_min(float a, float b) {
    return a < b || isnan(a) ? a : b;
}

static inline float float_max(float a, float b) {
    return a > b || isnan(a) ? a : b;
}

static inline uint32_t float_bits(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float bf16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << 16);
}

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = float_bits(value);
    if ((bits & 0x7fffffffU) > 0x7f800000U) {
        return (uint16_t)((bits >> 16) | 0x40U);
    }
    return (uint16_t)((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

static inline float f16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000U) << 16;
    uint32_t rest = half & 0x7fffU;
    if (rest >= 0x7c00U) {
        return float_from_bits(sign | 0x7f800000U | (rest & 0x3ffU) << 13);
    }
    if (rest < 0x400U) {
        return float_from_bits(sign | float_bits((float)rest * 0x1p-24F));
    }
    return float_from_bits(sign | ((rest << 13) + (112U << 23)));
}

static inline uint16_t f16_from_float(float value) {
    uint32_t bits = float_bits(value);
    uint32_t sign = (bits >> 16) & 0x8000U;
    uint32_t rest = bits & 0x7fffffffU;
    if (rest > 0x7f800000U) {
        return (uint16_t)(sign | 0x7e00U);
    }
    if (rest >= 0x477ff000U) {
        return (uint16_t)(sign | 0x7c00U);
    }
    if (rest < 0x38800000U) {
        /* Adding 0.5 leaves the subnormal's bits, rounded to even, at the bottom of the sum. */
        return (uint16_t)(sign | (float_bits(float_from_bits(rest) + 0.5F) - 0x3f000000U));
    }
    return (uint16_t)(sign | ((rest - (112U << 23) + 0xfffU + ((rest >> 13) & 1U)) >> 13));
}

/* Toward zero, saturating; NaN gives 0. */
static inline int64_t saturate_float(float value, int64_t lowest, int64_t highest) {
    if (value != value) {
        return 0;
    }
    if (value <= (float)lowest) {
        return lowest;
    }
    return value >= (float)highest ? highest : (int64_t)value;
}

#endif
