#include "ir/target/conversions.h"

#include "support/numeric.h"

enum {
    NEAREST = 1 << ROUND_EVEN,
    /* Nothing is rounded: the value is kept, or saturates. The field stays at its default. */
    EXACT = NEAREST,
    ROUNDS = NEAREST | 1 << ROUND_AWAY | 1 << ROUND_FLOOR | 1 << ROUND_CEIL | 1 << ROUND_TRUNC,
    OR_ODD = ROUNDS | 1 << ROUND_ODD,
};

#define BOTH(from, to, roundings) [ELEM_##from][ELEM_##to] = {roundings, roundings}
#define REGISTERS(from, to, roundings) [ELEM_##from][ELEM_##to] = {0, roundings}

/* By source and result type: the roundings of `vconv` and of `vf_conv`. */
// clang-format off
static const struct {
    unsigned char repeats, registers;
} vector_routes[ELEM_COUNT][ELEM_COUNT] = {
    BOTH(F32, F32, ROUNDS), BOTH(F32, F16, OR_ODD), BOTH(F32, BF16, ROUNDS),
    BOTH(F32, I16, ROUNDS), BOTH(F32, I32, ROUNDS), BOTH(F32, I64, ROUNDS),
    REGISTERS(F32, F8E4M3, NEAREST), REGISTERS(F32, F8E5M2, NEAREST),

    BOTH(F16, F32, EXACT), BOTH(F16, I4, ROUNDS), BOTH(F16, I8, ROUNDS), BOTH(F16, U8, ROUNDS),
    BOTH(F16, I16, ROUNDS), BOTH(F16, I32, ROUNDS), REGISTERS(F16, BF16, ROUNDS),

    BOTH(BF16, F32, EXACT), BOTH(BF16, I32, ROUNDS), REGISTERS(BF16, F16, ROUNDS),

    REGISTERS(F8E4M3, F32, EXACT), REGISTERS(F8E5M2, F32, EXACT),

    BOTH(I4, F16, EXACT), REGISTERS(I4, BF16, EXACT), REGISTERS(I4, I16, EXACT),
    BOTH(I8, F16, EXACT), REGISTERS(I8, I16, EXACT), REGISTERS(I8, I32, EXACT),
    BOTH(U8, F16, EXACT), REGISTERS(U8, U16, EXACT), REGISTERS(U8, U32, EXACT),

    BOTH(I16, F16, ROUNDS), BOTH(I16, F32, EXACT), REGISTERS(I16, I4, EXACT),
    REGISTERS(I16, U8, EXACT), REGISTERS(I16, I32, EXACT), REGISTERS(I16, U32, EXACT),
    REGISTERS(U16, U8, EXACT), REGISTERS(U16, U32, EXACT),

    BOTH(I32, F32, ROUNDS), BOTH(I32, I16, EXACT), BOTH(I32, I64, EXACT),
    REGISTERS(I32, U8, EXACT), REGISTERS(I32, U16, EXACT),
    REGISTERS(U32, U8, EXACT), REGISTERS(U32, I16, EXACT), REGISTERS(U32, U16, EXACT),

    BOTH(I64, F32, ROUNDS), BOTH(I64, I32, EXACT),
};
// clang-format on

bool fixpipe_converts(Opcode opcode, Elem to, Elem from) {
    const bool narrows = from == ELEM_F32 && (to == ELEM_F16 || to == ELEM_BF16);
    const bool keeps = from == to && (from == ELEM_F32 || from == ELEM_I32);
    return narrows || (keeps && opcode != ISA_FIX_L1);
}

bool fixpipe_scales(const Arch *arch, Elem to, Elem from) {
    if (from != ELEM_F32 && from != ELEM_I32) {
        return false;
    }
    const bool on_all = to == ELEM_I8 || to == ELEM_U8 || (from == ELEM_I32 && to == ELEM_F16);
    const bool to_float = to == ELEM_F16 || to == ELEM_BF16 || (to == ELEM_F32 && from == to);
    return on_all || (to_float && arch_has(arch, FEATURE_FIXPIPE_SCALES_FLOATS));
}

float fixpipe_scale(uint32_t bits) {
    enum { DROPPED_BITS = 13 };
    return float_from_bits(bits >> DROPPED_BITS << DROPPED_BITS);
}

unsigned conversion_roundings(Opcode opcode, Elem to, Elem from) {
    if (opcode == ISA_VCONV) {
        return vector_routes[from][to].repeats;
    }
    if (opcode == ISA_VF_CONV) {
        return vector_routes[from][to].registers;
    }
    return fixpipe_converts(opcode, to, from) ? 1U << ROUND_EVEN : 0;
}

Rounding conversion_rounding_field(Opcode opcode, Elem to, Elem from, Rounding wanted) {
    const bool rounds = elem_is_float(from) ? to == from || !elem_holds(to, from)
                                            : elem_is_float(to) && !elem_holds(to, from);
    return rounds || conversion_roundings(opcode, to, from) >> wanted & 1U ? wanted : ROUND_EVEN;
}
