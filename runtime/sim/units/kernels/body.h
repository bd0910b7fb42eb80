/* The kernels, over vectors of LANES floats. The including file defines LANES, TILE_ROWS, KERNEL
 * (the functions' attributes), VARIANT_NAME, EVEN_LANES and ODD_LANES, includes vectors.h, and
 * defines fused, square_root, from_f16, to_f16, sign_bits and stream_vector. It may define
 * HAS_SCALED, and scaled with it. */

#include "runtime/sim/units/kernels/maths.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of names.

/* load_T and store_T move LANES elements between memory and 32-bit lanes. Bytes go by way of 16
 * bits, or GCC would move them a lane at a time. */
#define INTEGER_ACCESS(type, Scalar, Halfway)                                                      \
    typedef Scalar Packed_##type __attribute__((vector_size(LANES * sizeof(Scalar))));             \
    INLINE Ints load_##type(const void *base, size_t at) {                                         \
        Packed_##type packed;                                                                      \
        memcpy(&packed, (const char *)base + at * sizeof(Scalar), sizeof packed);                  \
        return __builtin_convertvector(__builtin_convertvector(packed, Packed_##Halfway), Ints);   \
    }                                                                                              \
    INLINE void store_##type(void *base, size_t at, Ints value) {                                  \
        Packed_##type packed = __builtin_convertvector(                                            \
            __builtin_convertvector(value, Packed_##Halfway), Packed_##type);                      \
        memcpy((char *)base + at * sizeof(Scalar), &packed, sizeof packed);                        \
    }
INTEGER_ACCESS(I32, int32_t, I32)
INTEGER_ACCESS(I16, int16_t, I16)
INTEGER_ACCESS(I8, int8_t, I16)
INTEGER_ACCESS(U32, uint32_t, U32)
INTEGER_ACCESS(U16, uint16_t, U16)
INTEGER_ACCESS(U8, uint8_t, U16)

INLINE Floats load_F32(const void *base, size_t at) {
    return (Floats)load_I32(base, at);
}

INLINE void store_F32(void *base, size_t at, Floats value) {
    store_I32(base, at, (Ints)value);
}

INLINE Floats load_F16(const void *base, size_t at) {
    Halves halves;
    memcpy(&halves, (const char *)base + at * 2, sizeof halves);
    return from_f16(halves);
}

INLINE void store_F16(void *base, size_t at, Floats value) {
    Halves halves = to_f16(value);
    memcpy((char *)base + at * 2, &halves, sizeof halves);
}

INLINE Floats load_BF16(const void *base, size_t at) {
    return (Floats)((Words)load_I16(base, at) << 16);
}

INLINE void store_BF16(void *base, size_t at, Floats value) {
    store_I16(base, at, (Ints)round_to(ELEM_BF16, value) >> 16);
}

/* A kernel whose `result` is an expression over a, b and d (the destination's old value). */
#define LANE_KERNEL(op, Vector, type, stored, result)                                              \
    KERNEL static void op##_##type(void *dst, const void *left, const void *right, size_t lanes,   \
                                   size_t b_step) {                                                \
        const Elem elem = ELEM_##type;                                                             \
        for (size_t i = 0; i < lanes; i += LANES) {                                                \
            Vector a = load_##type(left, i);                                                       \
            Vector b = load_##type(right, i * b_step);                                             \
            Vector d = load_##type(dst, i);                                                        \
            (void)elem, (void)b, (void)d;                                                          \
            store_##stored(dst, i, result);                                                        \
        }                                                                                          \
    }

// clang-format off
#define FLOAT_OPS(X) \
    X(ADD, a + b) X(SUB, a - b) X(MUL, a * b) X(MAX, maximum(a, b)) X(MIN, minimum(a, b)) \
    X(FUSED_MLA, fused_for(elem, a, b, d)) X(FUSED_MADD, fused_for(elem, d, a, b))
#define F32_F16_OPS(X) \
    X(DIV, a / b) X(ABS, magnitude(a)) X(RELU, maximum(a, splat(0))) \
    X(LEAKY_RELU, choose(a < 0, a * b, a)) \
    X(EXP, exponential(a, -104)) X(LN, logarithm(a)) X(SQRT, square_root(a)) \
    X(COARSE_RECIPROCAL, coarse(1 / a)) X(COARSE_RSQRT, coarse(1 / square_root(a))) \
    X(MLA, d + round_to(elem, a * b)) X(MADD, round_to(elem, d * a) + b) \
    X(NEG, (Floats)((Ints)a ^ INT32_MIN)) X(FLUSHED_DIV, flushed_quotient(elem, a, b)) \
    X(ROUGH_DIV, roughened(elem, flushed_quotient(elem, a, b), a, b)) X(ROUGH_SQRT, rough_root(elem, a)) \
    X(FLUSHED_EXP, flush(elem, round_to(elem, exponential(a, -87.4F)))) \
    X(FLUSHED_LN, logarithm(flush(elem, a))) X(FLUSHED_SQRT, square_root(flush(elem, a)))
/* These give the same bits whether their type is signed or not. */
#define WRAPPING_OPS(X) \
    X(COPY, a) X(ADD, (Ints)((Words)a + (Words)b)) X(SUB, (Ints)((Words)a - (Words)b)) \
    X(MUL, (Ints)((Words)a * (Words)b)) X(AND, a & b) X(OR, a | b) X(XOR, a ^ b) X(NOT, ~a) \
    X(SHL, shift_left(a, b)) X(EITHER, (a | b) != 0) X(EQ, (a == b) & 1) X(NE, (a != b) & 1)
#define SIGNED_OPS(X) \
    X(MAX, pick(a > b, a, b)) X(MIN, pick(a < b, a, b)) \
    X(SHR, a >> ((b | ((Words)b > 31)) & 31)) X(SHL_KEEPING_SIGN, shift_keeping_sign(elem, a, b)) \
    X(ABS, pick(a < 0, (Ints)-(Words)a, a)) X(NEG, (Ints)-(Words)a) X(RELU, a & (a > 0)) \
    X(LT, (a < b) & 1) X(LE, (a <= b) & 1) X(GT, (a > b) & 1) X(GE, (a >= b) & 1)
#define UNSIGNED_OPS(X) \
    X(MAX, pick(below(b, a), a, b)) X(MIN, pick(below(a, b), a, b)) \
    X(SHR, (Ints)((Words)a >> ((Words)b & 31)) & ((Words)b < 32)) \
    X(LT, below(a, b) & 1) X(LE, ~below(b, a) & 1) X(GT, below(b, a) & 1) X(GE, ~below(a, b) & 1)
#define FLOAT_COMPARISONS(X) \
    X(EQ, a == b) X(NE, a != b) X(ORDERED_NE, (a < b) | (a > b)) \
    X(LT, a < b) X(LE, a <= b) X(GT, a > b) X(GE, a >= b)

#define DEFINE_F32_F16(op, result) \
    LANE_KERNEL(op, Floats, F32, F32, result) LANE_KERNEL(op, Floats, F16, F16, result)
#define DEFINE_FLOAT(op, result) DEFINE_F32_F16(op, result) LANE_KERNEL(op, Floats, BF16, BF16, result)
#define DEFINE_SIGNED(op, result) LANE_KERNEL(op, Ints, I32, I32, result) \
    LANE_KERNEL(op, Ints, I16, I16, result) LANE_KERNEL(op, Ints, I8, I8, result)
#define DEFINE_UNSIGNED(op, result) LANE_KERNEL(op, Ints, U32, U32, result) \
    LANE_KERNEL(op, Ints, U16, U16, result) LANE_KERNEL(op, Ints, U8, U8, result)
#define DEFINE_COMPARISON(op, test) \
    LANE_KERNEL(op, Floats, F32, I32, (test) & 1) LANE_KERNEL(op, Floats, F16, I16, (test) & 1) \
    LANE_KERNEL(op, Floats, BF16, I16, (test) & 1)
FLOAT_OPS(DEFINE_FLOAT)
F32_F16_OPS(DEFINE_F32_F16)
WRAPPING_OPS(DEFINE_SIGNED)
SIGNED_OPS(DEFINE_SIGNED)
UNSIGNED_OPS(DEFINE_UNSIGNED)
FLOAT_COMPARISONS(DEFINE_COMPARISON)
LANE_KERNEL(MULHI, Ints, I32, I32, (Ints)((Words)high_product(a, b) - (Words)(b & (a < 0)) - (Words)(a & (b < 0))))
LANE_KERNEL(SATURATING_ADD, Ints, I32, I32, saturating_sum(a, b))
LANE_KERNEL(MULHI, Ints, U32, U32, high_product(a, b))
// clang-format on

#define MAP_KERNEL(name, stored, result)                                                           \
    KERNEL static void name(void *dst, const void *src, size_t lanes) {                            \
        for (size_t i = 0; i < lanes; i += LANES) {                                                \
            store_##stored(dst, i, result);                                                        \
        }                                                                                          \
    }
MAP_KERNEL(copy_words, I32, load_I32(src, i))
MAP_KERNEL(widen_f16, F32, load_F16(src, i))
MAP_KERNEL(widen_bf16, F32, load_BF16(src, i))
MAP_KERNEL(widen_e4m3, F32, lanes_from_e4m3(load_U8(src, i)))
MAP_KERNEL(widen_e5m2, F32, lanes_from_e5m2(load_U8(src, i)))
MAP_KERNEL(widen_i32, F32, __builtin_convertvector(load_I32(src, i), Floats))
MAP_KERNEL(widen_i16, F32, __builtin_convertvector(load_I16(src, i), Floats))
MAP_KERNEL(widen_i8, F32, __builtin_convertvector(load_I8(src, i), Floats))
MAP_KERNEL(widen_u8, F32, __builtin_convertvector(load_U8(src, i), Floats))
MAP_KERNEL(narrow_f16, F16, load_F32(src, i))
MAP_KERNEL(narrow_bf16, BF16, load_F32(src, i))
MAP_KERNEL(narrow_i32, I32, saturate(load_F32(src, i), INT32_MAX))
MAP_KERNEL(narrow_i16, I16, saturate(load_F32(src, i), INT16_MAX))
MAP_KERNEL(narrow_i8, I8, saturate(load_F32(src, i), INT8_MAX))
MAP_KERNEL(resize_8_16, I16, load_I8(src, i) & 0xff)
MAP_KERNEL(resize_8_32, I32, load_I8(src, i) & 0xff)
MAP_KERNEL(resize_16_32, I32, load_I16(src, i) & 0xffff)
MAP_KERNEL(resize_16_8, I8, load_I16(src, i))
MAP_KERNEL(resize_32_8, I8, load_I32(src, i))
MAP_KERNEL(resize_32_16, I16, load_I32(src, i))

#define WIDTH_KERNELS(type)                                                                        \
    KERNEL static void blend_##type(void *dst, const void *picks, const void *a, const void *b,    \
                                    size_t lanes) {                                                \
        for (size_t i = 0; i < lanes; i += LANES) {                                                \
            Ints on = (load_##type(picks, i) & 1) != 0;                                            \
            store_##type(dst, i, pick(on, load_##type(a, i), load_##type(b, i)));                  \
        }                                                                                          \
    }                                                                                              \
    KERNEL static void pack_bits_##type(void *dst, const void *src, size_t lanes) {                \
        for (size_t i = 0; i < lanes; i += LANE_GROUP) {                                           \
            uint16_t bits = 0;                                                                     \
            for (size_t j = 0; j < LANE_GROUP; j += LANES) {                                       \
                bits |= sign_bits((Ints)((Words)load_##type(src, i + j) << 31)) << j;              \
            }                                                                                      \
            memcpy((char *)dst + i / 8, &bits, sizeof bits);                                       \
        }                                                                                          \
    }                                                                                              \
    KERNEL static void unpack_bits_##type(void *dst, const void *src, size_t lanes) {              \
        static const int32_t places[LANE_GROUP] = {0, 1, 2,  3,  4,  5,  6,  7,                    \
                                                   8, 9, 10, 11, 12, 13, 14, 15};                  \
        for (size_t i = 0; i < lanes; i += LANES) {                                                \
            uint16_t bits = 0;                                                                     \
            memcpy(&bits, (const char *)src + i / LANE_GROUP * 2, sizeof bits);                    \
            store_##type(dst, i, ((Ints){0} + bits) >> load_I32(places, i % LANE_GROUP) & 1);      \
        }                                                                                          \
    }
WIDTH_KERNELS(I8)
WIDTH_KERNELS(I16)
WIDTH_KERNELS(I32)

KERNEL static void copy_vector(void *dst, const void *src) {
#pragma GCC unroll 16
    for (size_t i = 0; i < VECTOR_BYTES / 4; i += LANES) {
        store_I32(dst, i, load_I32(src, i));
    }
}

KERNEL static void stream(uint8_t *dst, const uint8_t *src, size_t length) {
    size_t done = -(uintptr_t)dst % HOST_LINE;
    memcpy(dst, src, done);
    for (; done + HOST_LINE <= length; done += HOST_LINE) {
#pragma GCC unroll 4
        for (size_t i = 0; i < HOST_LINE / 4; i += LANES) {
            stream_vector((float *)(dst + done) + i, load_F32(src + done, i));
        }
    }
    memcpy(dst + done, src + done, length - done);
}

KERNEL static void round_lanes(float *dst, const float *src, size_t lanes, Rounding rounding) {
    for (size_t i = 0; i < lanes; i += LANES) {
        store_F32(dst, i, round_whole(load_F32(src, i), rounding));
    }
}

#define FOLD_KERNEL(name, result)                                                                  \
    KERNEL static void name(float *values, const void *from, size_t count, int levels) {           \
        for (; levels > 0; levels--, from = values) {                                              \
            count /= 2;                                                                            \
            for (size_t i = 0; i < count; i += LANES) {                                            \
                Floats low = load_F32(from, 2 * i);                                                \
                Floats high = count - i > LANES / 2 ? load_F32(from, 2 * i + LANES) : low;         \
                Floats a = __builtin_shufflevector(low, high, EVEN_LANES);                         \
                Floats b = __builtin_shufflevector(low, high, ODD_LANES);                          \
                store_F32(values, i, result);                                                      \
            }                                                                                      \
        }                                                                                          \
    }
FOLD_KERNEL(fold_sum, a + b)
FOLD_KERNEL(fold_sum_f16, round_to(ELEM_F16, a + b))
FOLD_KERNEL(fold_max, maximum(a, b))
FOLD_KERNEL(fold_min, minimum(a, b))

#include "runtime/sim/units/kernels/fractals.h"
#include "runtime/sim/units/kernels/registers.h"

// clang-format off
#define ENTRY(op, type) [LANE_##op][ELEM_##type] = op##_##type,
#define F32_F16_ENTRIES(op, result) ENTRY(op, F32) ENTRY(op, F16)
#define FLOAT_ENTRIES(op, result) ENTRY(op, F32) ENTRY(op, F16) ENTRY(op, BF16)
#define SIGNED_ENTRIES(op, result) ENTRY(op, I32) ENTRY(op, I16) ENTRY(op, I8)
#define UNSIGNED_ENTRIES(op, result) ENTRY(op, U32) ENTRY(op, U16) ENTRY(op, U8)
#define SHARED(op, type, with) [LANE_##op][ELEM_##type] = op##_##with,
#define WRAPPING_ENTRIES(op, result) SIGNED_ENTRIES(op, result) \
    SHARED(op, U32, I32) SHARED(op, U16, I16) SHARED(op, U8, I8)

static const Kernels kernels = {
    .name = VARIANT_NAME,
    .lanes = {
        FLOAT_OPS(FLOAT_ENTRIES) F32_F16_OPS(F32_F16_ENTRIES) FLOAT_COMPARISONS(FLOAT_ENTRIES)
        WRAPPING_OPS(WRAPPING_ENTRIES) SIGNED_OPS(SIGNED_ENTRIES) UNSIGNED_OPS(UNSIGNED_ENTRIES)
        ENTRY(MULHI, I32) ENTRY(MULHI, U32) ENTRY(SATURATING_ADD, I32)
        SHARED(COPY, F32, I32) SHARED(COPY, F16, I16) SHARED(COPY, BF16, I16)
        SHARED(COPY, F8E4M3, I8) SHARED(COPY, F8E5M2, I8) SHARED(COPY, BOOL, I8)},
    .to_f32 = {[ELEM_F32] = copy_words, [ELEM_F16] = widen_f16, [ELEM_BF16] = widen_bf16,
               [ELEM_I32] = widen_i32, [ELEM_I16] = widen_i16, [ELEM_I8] = widen_i8,
               [ELEM_U8] = widen_u8, [ELEM_F8E4M3] = widen_e4m3, [ELEM_F8E5M2] = widen_e5m2},
    .from_f32 = {[ELEM_F32] = copy_words, [ELEM_F16] = narrow_f16, [ELEM_BF16] = narrow_bf16,
                 [ELEM_I32] = narrow_i32, [ELEM_I16] = narrow_i16, [ELEM_I8] = narrow_i8},
    .resize = {{NULL, resize_16_8, resize_32_8},
               {resize_8_16, NULL, resize_32_16},
               {resize_8_32, resize_16_32, NULL}},
    .pack_bits = {pack_bits_I8, pack_bits_I16, pack_bits_I32},
    .unpack_bits = {unpack_bits_I8, unpack_bits_I16, unpack_bits_I32},
    .blend = {blend_I8, blend_I16, blend_I32},
    .round = round_lanes,
    .fold = {fold_sum, fold_sum_f16, fold_max, fold_min},
    .copy_vector = copy_vector,
    .registers = {
        .copy = register_copy,
        .repeat_block = register_repeat_block,
        .repeat_element = {register_repeat_8, register_repeat_16, register_repeat_32},
        .copy_element = {register_element_8, register_element_16, register_element_32},
        .resize = {{register_copy, register_16_8, register_32_8},
                   {register_8_16, register_copy, register_32_16},
                   {register_8_32, register_16_32, register_copy}},
        .narrow = {[ELEM_F16] = register_to_f16, [ELEM_BF16] = register_to_bf16},
        .widen = {[ELEM_F16] = register_from_f16, [ELEM_BF16] = register_from_bf16},
        .fold = {[FOLD_SUM] = register_sum, [FOLD_MAX] = register_max, [FOLD_MIN] = register_min}},
    .run_loop = run_loop,
    .stream = stream,
    .turn_to_f32 = {[ELEM_F32] = turn_f32, [ELEM_F16] = turn_f16, [ELEM_BF16] = turn_bf16,
                    [ELEM_F8E4M3] = turn_e4m3, [ELEM_F8E5M2] = turn_e5m2, [ELEM_I8] = turn_i8},
    .turn_halves = turn_halves,
    .turn_bytes = turn_bytes,
    .multiply = multiply,
};
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
