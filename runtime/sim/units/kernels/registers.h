/* The kernels on whole registers, for body.h. */

enum { REGISTER_VECTORS = VECTOR_BYTES / 4 / LANES };

#define REGISTER_KERNEL(name, ...)                                                                 \
    KERNEL static void name(void *dst, const void *src, const void *b, size_t lanes,               \
                            size_t b_step) {                                                       \
        (void)b, (void)lanes, (void)b_step;                                                        \
        __VA_ARGS__;                                                                               \
    }

#define EACH_VECTOR(stored, result)                                                                \
    _Pragma("GCC unroll 4") for (size_t i = 0; i < VECTOR_BYTES / 4; i += LANES) {                 \
        store_##stored(dst, i, result);                                                            \
    }

INLINE void repeat_element(void *dst, const void *src, size_t size, uint32_t copies) {
    uint32_t bits = 0;
    memcpy(&bits, src, size);
    EACH_VECTOR(I32, (Ints)((Words){0} + bits * copies))
}

/* A block is half a vector, one, or two. */
INLINE void repeat_block(void *dst, const void *src) {
#if LANES == 16
    typedef int32_t BlockWords __attribute__((vector_size(BLOCK_BYTES)));
    BlockWords block;
    memcpy(&block, src, sizeof block);
    EACH_VECTOR(
        I32, __builtin_shufflevector(block, block, 0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7))
#else
    EACH_VECTOR(I32, load_I32(src, i % (BLOCK_BYTES / 4)))
#endif
}

/* The same tree as a fold kernel's. */
INLINE float fold_register(const void *src, Fold fold) {
    Floats values[REGISTER_VECTORS];
#pragma GCC unroll 16
    for (size_t i = 0; i < REGISTER_VECTORS; i++) {
        values[i] = load_F32(src, i * LANES);
    }
#pragma GCC unroll 6
    for (size_t count = VECTOR_BYTES / 8; count > 0; count /= 2) {
#pragma GCC unroll 8
        for (size_t i = 0; i * LANES < count; i++) {
            const Floats low = values[2 * i];
            const Floats high = count >= LANES ? values[2 * i + 1] : low;
            const Floats a = __builtin_shufflevector(low, high, EVEN_LANES);
            const Floats b = __builtin_shufflevector(low, high, ODD_LANES);
            values[i] =
                fold == FOLD_SUM ? a + b : (fold == FOLD_MAX ? maximum(a, b) : minimum(a, b));
        }
    }
    return values[0][0];
}

INLINE void reduce_to_lane(void *dst, const void *src, Fold fold) {
    const float result = fold_register(src, fold);
    uint64_t found = fold == FOLD_SUM;
#pragma GCC unroll 4
    for (size_t i = 0; fold != FOLD_SUM && i < VECTOR_BYTES / 4; i += LANES) {
        const Floats x = load_F32(src, i);
        found |= (uint64_t)(sign_bits(x == result) | sign_bits(is_nan(x))) << i;
    }
    const Ints first = {(int32_t)float_bits(result), __builtin_ctzll(found)};
    EACH_VECTOR(I32, i == 0 ? first : (Ints){0})
}

REGISTER_KERNEL(register_copy, copy_vector(dst, src))
REGISTER_KERNEL(register_repeat_block, repeat_block(dst, src))
REGISTER_KERNEL(register_repeat_8, repeat_element(dst, src, 1, 0x01010101U))
REGISTER_KERNEL(register_repeat_16, repeat_element(dst, src, 2, 0x00010001U))
REGISTER_KERNEL(register_repeat_32, repeat_element(dst, src, 4, 1))
REGISTER_KERNEL(register_element_8, memmove(dst, src, 1))
REGISTER_KERNEL(register_element_16, memmove(dst, src, 2))
REGISTER_KERNEL(register_element_32, memmove(dst, src, 4))
REGISTER_KERNEL(register_8_16, resize_8_16(dst, src, VECTOR_BYTES / 2))
REGISTER_KERNEL(register_8_32, resize_8_32(dst, src, VECTOR_BYTES / 4))
REGISTER_KERNEL(register_16_32, resize_16_32(dst, src, VECTOR_BYTES / 4))
REGISTER_KERNEL(register_16_8, resize_16_8(dst, src, VECTOR_BYTES / 2))
REGISTER_KERNEL(register_32_8, resize_32_8(dst, src, VECTOR_BYTES / 4))
REGISTER_KERNEL(register_32_16, resize_32_16(dst, src, VECTOR_BYTES / 4))
REGISTER_KERNEL(register_to_f16,
                EACH_VECTOR(I32, __builtin_convertvector(to_f16(load_F32(src, i)), Ints)))
REGISTER_KERNEL(register_to_bf16,
                EACH_VECTOR(I32, (Ints)((Words)round_to(ELEM_BF16, load_F32(src, i)) >> 16)))
REGISTER_KERNEL(register_from_f16, EACH_VECTOR(F32, lanes_from_f16(load_I32(src, i))))
REGISTER_KERNEL(register_from_bf16, EACH_VECTOR(I32, (Ints)((Words)load_I32(src, i) << 16)))
REGISTER_KERNEL(register_sum, reduce_to_lane(dst, src, FOLD_SUM))
REGISTER_KERNEL(register_max, reduce_to_lane(dst, src, FOLD_MAX))
REGISTER_KERNEL(register_min, reduce_to_lane(dst, src, FOLD_MIN))

/* The commonest ops cost less than a call, so they stand in the loop itself. */
#define REGISTER_CASE(name, result)                                                                \
    case LANE_##name:                                                                              \
        _Pragma("GCC unroll 4") for (size_t i = 0; i < VECTOR_BYTES / 4; i += LANES) {             \
            Floats a = load_F32(left, i);                                                          \
            Floats b = load_F32(right, i * b_step);                                                \
            Floats d = load_F32(dst, i);                                                           \
            (void)b, (void)d;                                                                      \
            store_F32(dst, i, result);                                                             \
        }                                                                                          \
        break;

KERNEL static void run_loop(const RegisterOp *ops, size_t count, int64_t trips, Lookahead *ahead) {
    const Elem elem = ELEM_F32;
    for (int64_t trip = 0; trip < trips; trip++) {
        lookahead_fetch(ahead, (ptrdiff_t)count);
        for (const RegisterOp *op = ops; op < ops + count; op++) {
            uint8_t *dst = op->dst + trip * op->dst_pitch;
            const uint8_t *left = op->a + trip * op->a_pitch;
            const uint8_t *right = op->b + trip * op->b_pitch;
            size_t b_step = op->b_step;
            switch (op->op) {
                REGISTER_CASE(COPY, a)
                FLOAT_OPS(REGISTER_CASE)
            default: /* any other op has its own kernel */
                op->kernel(dst, left, right, op->lanes, b_step);
                break;
            }
        }
    }
}
