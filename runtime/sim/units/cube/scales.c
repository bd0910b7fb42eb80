#include "runtime/sim/units/cube/scales.h"

#include "ir/target/conversions.h"

#include <math.h>

void check_scaling(SimCore *core, const Fields *f) {
    const Instr *instr = core->issue->instr;
    const Arch *arch = core_arch(core);
    const Elem to = instr->types[0];
    const Elem from = instr->types[1];
    const bool scales = f->fixpipe.scaling != SCALING_NONE;
    if (scales ? !fixpipe_scales(arch, to, from) : !fixpipe_converts(instr->opcode, to, from)) {
        fault(core, "illegal instruction", "converts %s to %s, which %s on %s", elem_name(from),
              elem_name(to), scales ? "takes no scaling" : "needs scaling", arch->name);
    }
    if (f->fixpipe.scaling != SCALING_TILE &&
        (f->fixpipe.scale || f->fixpipe.offset || f->fixpipe.shift)) {
        fault(core, "field out of range", "has a scale, an offset or a shift without scaling=tile");
    }
    if (f->fixpipe.offset && !elem_is_int(to)) {
        fault(core, "field out of range", "has an offset, which only a result of 8 bits takes");
    }
    if (f->fixpipe.shift && from != ELEM_I32) {
        fault(core, "field out of range", "has a shift, which only a sum of i32 takes");
    }
    if (f->fixpipe.shift && !arch_has(arch, FEATURE_FIXPIPE_SHIFT)) {
        fault(core, "field out of range", "has a shift, which %s lacks", arch->name);
    }
}

static float checked_factor(SimCore *core, uint32_t bits) {
    const float factor = fixpipe_scale(bits);
    if (!isnormal(factor) && factor != 0) {
        fault(core, "field out of range", "has a scale that is %s",
              isfinite(factor) ? "subnormal" : "not finite");
    }
    return factor;
}

/* docs/isa-cube.md has the bits of a word. */
static ColumnScale decode_word(SimCore *core, uint64_t word, size_t column) {
    const Elem to = core->issue->instr->types[0];
    ColumnScale scale = {.factor = checked_factor(core, (uint32_t)word)};
    if (core->issue->instr->types[1] == ELEM_I32 && (word >> 36 & 1U) &&
        arch_has(core_arch(core), FEATURE_FIXPIPE_SHIFT)) {
        scale.shift = (uint8_t)((word >> 32 & 0xfU) + 1);
    }
    if (elem_is_int(to)) {
        scale.offset = (int16_t)((int)(word >> 37 & 0xffU) - (int)(word >> 37 & 0x100U));
        if ((word >> 46 & 1U) == elem_is_unsigned(to)) {
            fault(core, "field out of range",
                  "writes %s, but bit 46 of the scale of column %zu asks for the other sign",
                  elem_name(to), column);
        }
    }
    return scale;
}

static void read_column_words(SimCore *core, const Fields *f, ColumnScales *scales) {
    const Place words = locate(core, MEMORY_L1, f->fixpipe.scales, BLOCK_BYTES, "scales");
    claim_run(core, words, f->fixpipe.n * SCALE_WORD_BYTES, TOUCH_READ);
    for (size_t i = 0; i < scales->count; i++) {
        const Place at = place_plus(words, (int64_t)i * SCALE_WORD_BYTES);
        uint64_t word = 0;
        memcpy(&word, place_bytes(at), sizeof word);
        const bool is_clean = space_is_clean(at.space, at.at, SCALE_WORD_BYTES);
        scales->columns[i] =
            is_clean ? decode_word(core, word, i) : (ColumnScale){.is_poison = true};
        scales->is_clean = scales->is_clean && is_clean;
    }
}

void read_scales(SimCore *core, const Fields *f, ColumnScales *scales) {
    scales->count = (size_t)f->fixpipe.n;
    /* The scale is the one field that may be poison. */
    scales->is_clean = !core->issue->unknown;
    if (f->fixpipe.scaling == SCALING_COLUMNS) {
        read_column_words(core, f, scales);
        return;
    }
    const ColumnScale all = {
        scales->is_clean ? checked_factor(core, (uint32_t)f->fixpipe.scale) : 0,
        (int16_t)f->fixpipe.offset, (uint8_t)f->fixpipe.shift, !scales->is_clean};
    for (size_t i = 0; i < scales->count; i++) {
        scales->columns[i] = all;
    }
}

static float shifted(int32_t sum, int shift) {
    return (float)(shift ? int_min(int_max(sum >> shift, INT16_MIN), INT16_MAX) : sum);
}

void scale_row(const Kernels *kernels, const ColumnScales *scales, uint8_t *values, uint8_t *poison,
               Elem to, Elem from) {
    _Alignas(64) float row[MAX_FIXPIPE_COLUMNS];
    const size_t count = scales->count;
    for (size_t i = 0; i < count; i++) {
        int32_t bits = 0;
        memcpy(&bits, values + i * sizeof bits, sizeof bits);
        const ColumnScale *scale = &scales->columns[i];
        const float sum =
            from == ELEM_I32 ? shifted(bits, scale->shift) : float_from_bits((uint32_t)bits);
        row[i] = sum * scale->factor;
        if (poison && scale->is_poison) {
            memset(poison + i * sizeof bits, 0xff, sizeof bits);
        }
    }
    if (to == ELEM_F32) {
        memcpy(values, row, count * sizeof *row);
        return;
    }
    if (elem_is_int(to)) {
        kernels->round(row, row, count, ROUND_EVEN);
        for (size_t i = 0; i < count; i++) {
            row[i] += (float)scales->columns[i].offset;
        }
    }
    convert_lanes(kernels, values, to, row, ELEM_F32, count, ROUND_EVEN);
}
