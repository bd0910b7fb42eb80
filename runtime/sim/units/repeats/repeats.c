/* The arithmetic of vector instructions over UB: element-wise ops, comparisons, selects and
 * reductions. */
#include "runtime/sim/units/repeats/repeats.h"

static bool is_element_wise(const Repeats *r) {
    return r->format == FORMAT_ID_binary || r->format == FORMAT_ID_unary ||
           r->format == FORMAT_ID_with_scalar;
}

static void compute(const Repeats *r, uint8_t *dst, const uint8_t *a, const uint8_t *b,
                    size_t lanes, size_t b_step) {
    if (r->opcode == ISA_VCONV) {
        convert_lanes(r->kernels, dst, r->type, a, r->from, lanes, r->rounding);
        if (r->type == r->from && core_version(r->core) > 1) {
            /* Rounding to a whole number never gives -0. */
            r->kernels->lanes[LANE_ADD][r->type](dst, dst, zero_vector, lanes, 0);
        }
    } else {
        r->kernels->lanes[r->op][r->type](dst, a, b, lanes, b_step);
    }
}

static Lanes second_operand(const Repeats *r, int64_t repeat, Vector *buffer) {
    if (r->source_count >= 2) {
        return strided_read(&r->sources[1], repeat, buffer);
    }
    return r->value.bytes ? r->value : (Lanes){zero_vector, NULL};
}

static bool is_dense(const Strided *operand) {
    return strided_is_flat(operand) && operand->fields.repeat_pitch == operand->repeat_bytes;
}

/* Whether the operand is one block, read again and again, of equal elements; if so, fills `group`.
 */
static bool read_as_scalar(const Strided *operand, int64_t repeat, uint8_t group[SPLAT_BYTES]) {
    const uint8_t *block = strided_bytes(operand, repeat);
    uint32_t bits = 0;
    if (operand->fields.block_pitch != 0) {
        return false;
    }
    memcpy(&bits, block, sizeof bits);
    fill_elements(group, SPLAT_BYTES, bits, operand->fields.size);
    return memcmp(group, block, BLOCK_BYTES) == 0;
}

/* Whether all of a repeat is one run of bytes, or one block over and over. */
static bool suits_a_loop(const Strided *operand) {
    return strided_is_flat(operand) || operand->fields.block_pitch == 0;
}

/* Whole repeats that lie apart, as the rows of a matrix do. */
static void compute_in_a_loop(const Repeats *r, const Selection *selection) {
    _Alignas(64) uint8_t spread[2][VECTOR_BYTES];
    const uint8_t *bytes[2] = {NULL, r->value.bytes ? r->value.bytes : zero_vector};
    int64_t pitches[2] = {0, 0};
    RegisterOp ops[3];
    size_t count = 0;
    for (int i = 0; i < r->source_count; i++) {
        bytes[i] = strided_bytes(&r->sources[i], selection->first);
        pitches[i] = r->sources[i].fields.repeat_pitch;
        if (!strided_is_flat(&r->sources[i])) {
            ops[count++] = (RegisterOp){.op = LANE_OP_COUNT,
                                        .kernel = r->kernels->registers.repeat_block,
                                        .dst = spread[i],
                                        .a = bytes[i],
                                        .b = zero_vector,
                                        .a_pitch = pitches[i]};
            bytes[i] = spread[i];
            pitches[i] = 0;
        }
    }
    ops[count++] = (RegisterOp){.op = LANE_OP_COUNT,
                                .kernel = r->kernels->lanes[r->op][r->type],
                                .lanes = (size_t)r->lanes,
                                .b_step = r->source_count == 2,
                                .dst = strided_bytes(&r->dst, selection->first),
                                .a = bytes[0],
                                .b = bytes[1],
                                .dst_pitch = r->dst.fields.repeat_pitch,
                                .a_pitch = pitches[0],
                                .b_pitch = pitches[1]};
    r->kernels->run_loop(ops, count, selection->repeats, &r->core->block->worker->ahead);
}

/* The common case: no poison, whole groups of lanes on, and results written straight to UB. */
static void compute_in_place(const Repeats *r, const Selection *selection) {
    const Strided *second = r->source_count == 2 ? &r->sources[1] : NULL;
    bool dense = selection_is_full(selection) && is_dense(&r->dst) && is_dense(&r->sources[0]);
    const bool may_join =
        dense && (!second || is_dense(second) || second->fields.repeat_pitch == 0);
    if (!may_join && selection_is_full(selection) && r->opcode != ISA_VCONV &&
        suits_a_loop(&r->sources[0]) && (!second || suits_a_loop(second))) {
        compute_in_a_loop(r, selection);
        return;
    }
    int64_t end = selection->first + selection->repeats;
    for (int64_t i = selection->first, at_once = 1; i < end; i += at_once) {
        Vector a;
        Vector b;
        bool scalar = second && read_as_scalar(second, i, b.bytes);
        bool steady = !second || (scalar ? second->fields.repeat_pitch == 0 : is_dense(second));
        at_once = dense && steady ? end - i : 1;
        compute(r, strided_bytes(&r->dst, i), strided_read(&r->sources[0], i, &a).bytes,
                scalar ? b.bytes : second_operand(r, i, &b).bytes,
                (size_t)(at_once * selection->runs[0].count), second && !scalar);
    }
}

static bool is_whole_groups(const Selection *selection) {
    return selection->run_count == 1 && selection->runs[0].first == 0 &&
           selection->runs[0].count % LANE_GROUP == 0;
}

static void fill_in_place(const Repeats *r) {
    uint32_t bits = 0;
    memcpy(&bits, r->value.bytes, sizeof bits);
    for (int i = 0; i < r->dst.footprint_count; i++) {
        const Footprint *area = &r->dst.footprints[i];
        FOR_EACH_RUN(at, area) {
            fill_elements(r->dst.place.space->bytes + at, (size_t)area->length, bits, sizeof bits);
        }
    }
}

static Lanes element_wise(const Repeats *r, int64_t repeat, Vector *out) {
    Vector buffers[3];
    Lanes a = strided_read(&r->sources[0], repeat, &buffers[0]);
    Lanes b = second_operand(r, repeat, &buffers[1]);
    Lanes old = {NULL, NULL};
    if (reads_destination(r)) {
        old = strided_read(&r->dst, repeat, &buffers[2]);
        memcpy(out->bytes, old.bytes, VECTOR_BYTES);
    }
    compute(r, out->bytes, a.bytes, b.bytes, (size_t)r->lanes, r->source_count == 2);
    if (!a.poison && !b.poison && !old.poison) {
        return (Lanes){out->bytes, NULL};
    }
    if (r->opcode == ISA_VCONV && (r->lanes < 64 || r->type == ELEM_I4 || r->from == ELEM_I4)) {
        spread_poison(out->poison, elem_bits(r->type), a.poison, elem_bits(r->from), r->lanes);
    } else if (r->opcode == ISA_VCONV) {
        convert_poison(r->kernels, out->poison, elem_bytes(r->type), a.poison, elem_bytes(r->from),
                       r->lanes);
    } else {
        lane_poison(r->kernels, r->op, elem_bytes(r->type), out->poison, a, b, old.poison);
    }
    return (Lanes){out->bytes, out->poison};
}

static Lanes compare_lanes(const Repeats *r, int64_t repeat, Vector *out) {
    MapKernel *pack = r->kernels->pack_bits[elem_bytes(r->type) / 2];
    Vector buffer;
    Lanes results = element_wise(r, repeat, &buffer);
    pack(out->bytes, results.bytes, (size_t)r->lanes);
    if (results.poison) {
        pack(out->poison, results.poison, (size_t)r->lanes);
    }
    return (Lanes){out->bytes, results.poison ? out->poison : NULL};
}

static Lanes select_by_bits(const Repeats *r, int64_t repeat, Vector *out) {
    int size = elem_bytes(r->type);
    Vector buffers[3];
    Vector picks;
    Lanes bits = strided_read(&r->sources[2], repeat, &buffers[2]);
    r->kernels->unpack_bits[size / 2](picks.bytes, bits.bytes, (size_t)r->lanes);
    if (bits.poison) {
        r->kernels->unpack_bits[size / 2](picks.poison, bits.poison, (size_t)r->lanes);
    }
    return select_lanes(r->kernels, size, out,
                        (Lanes){picks.bytes, bits.poison ? picks.poison : NULL},
                        strided_read(&r->sources[0], repeat, &buffers[0]),
                        strided_read(&r->sources[1], repeat, &buffers[1]));
}

static Lanes fill_lanes(const Repeats *r, int64_t repeat, Vector *out) {
    uint32_t bits = 0;
    memcpy(&bits, r->value.bytes, sizeof bits);
    if (r->opcode == ISA_VDUP) {
        fill_elements(out->bytes, VECTOR_BYTES, bits, sizeof bits);
    }
    for (int i = 0; r->opcode == ISA_VRAMP && i < r->lanes; i++) {
        uint32_t value = bits + (uint32_t)(repeat * r->lanes + i);
        memcpy(out->bytes + i * sizeof value, &value, sizeof value);
    }
    return (Lanes){out->bytes, r->value.poison};
}

/* Repeats are folded in batches, which keeps the host's vectors full to the last level. */
static void reduce(const Repeats *r, const Selection *selection) {
    enum { BATCH = 16 };
    const Strided *src = &r->sources[0];
    int size = elem_bytes(r->type);
    int group = reduces_blocks(r) ? r->lanes / BLOCKS_PER_REPEAT : r->lanes;
    int result_bytes = r->lanes / group * size;
    bool direct = selection_is_full(selection) && strided_is_flat(src);
    bool in_place = direct && src->clean && is_dense(src) && r->type == ELEM_F32;
    _Alignas(64) float values[BATCH * VECTOR_BYTES / 2 + 2 * LANE_GROUP];
    uint8_t poison[BATCH][BLOCK_BYTES];
    Vector in;
    if (!direct) {
        fill_identity(in.bytes, r->op, r->type);
    }
    int64_t end = selection->first + selection->repeats;
    for (int64_t first = selection->first; first < end; first += BATCH) {
        int count = (int)int_min(BATCH, end - first);
        for (int i = 0; !in_place && i < count; i++) {
            Lanes lanes =
                direct ? strided_read(src, first + i, &in) : strided_copy(src, first + i, &in);
            r->kernels->to_f32[r->type](values + i * r->lanes, lanes.bytes, (size_t)r->lanes);
            if (!src->clean) {
                reduce_poison(poison[i], poison_or_none(lanes.poison), size, group);
            }
        }
        fold_floats(r->kernels, r->op, r->type, values,
                    in_place ? strided_bytes(src, first) : (uint8_t *)values, count * r->lanes,
                    group);
        if (src->clean && r->dst.pieces[0].length == result_bytes && is_dense(&r->dst)) {
            memcpy(strided_bytes(&r->dst, first), values, (size_t)count * result_bytes);
            continue;
        }
        for (int i = 0; i < count; i++) {
            strided_write(
                &r->dst, first + i,
                (Lanes){(uint8_t *)values + i * result_bytes, src->clean ? NULL : poison[i]});
        }
    }
}

/* The index counts from the start of the repeat, whichever lanes are on. */
static Lanes extreme_with_index(const Repeats *r, const Selection *selection, int64_t repeat,
                                Vector *out) {
    size_t size = (size_t)elem_bytes(r->type);
    Vector buffer;
    Lanes in = strided_read(&r->sources[0], repeat, &buffer);
    uint8_t lane_of[MASK_LANES] = {0};
    bool poisoned = false;
    int count = 0;
    for (int i = 0; i < selection->run_count; i++) {
        size_t first = selection->runs[i].first;
        size_t bytes = selection->runs[i].count * size;
        memcpy(out->bytes + (size_t)count * size, in.bytes + first * size, bytes);
        poisoned = poisoned || (in.poison && any_poison(in.poison + first * size, bytes));
        for (size_t lane = first; lane < first + selection->runs[i].count; lane++) {
            lane_of[count++] = (uint8_t)lane;
        }
    }
    uint32_t index = lane_of[first_extreme(r->op, r->type, out->bytes, count)];
    memcpy(out->bytes, &index, sizeof index);
    if (r->order != GIVES_INDEX) {
        size_t value_at = r->order == GIVES_VALUE_INDEX ? 0 : size;
        memcpy(out->bytes + value_at, in.bytes + index * size, size);
        memcpy(out->bytes + size - value_at, &index, size);
    }
    return (Lanes){out->bytes, poisoned ? all_poison : NULL};
}

static Lanes one_repeat(const Repeats *r, const Selection *selection, int64_t repeat, Vector *out) {
    switch (r->format) {
    case FORMAT_ID_fill: return fill_lanes(r, repeat, out);
    case FORMAT_ID_select: return select_by_bits(r, repeat, out);
    case FORMAT_ID_compare:
    case FORMAT_ID_compare_scalar: return compare_lanes(r, repeat, out);
    case FORMAT_ID_extreme: return extreme_with_index(r, selection, repeat, out);
    case FORMAT_ID_binary:
    case FORMAT_ID_unary:
    case FORMAT_ID_with_scalar: return element_wise(r, repeat, out);
    default: UNEXPECTED_OPCODE(core_arena(r->core), r->opcode);
    }
}

void compute_repeats(const Repeats *r, const Selection *selection) {
    bool clean = r->dst.clean;
    if (reduces(r) && r->order == GIVES_VALUE) {
        reduce(r, selection);
    } else if (clean && r->opcode == ISA_VDUP) {
        fill_in_place(r);
    } else if (clean && is_element_wise(r) && is_whole_groups(selection) &&
               strided_is_flat(&r->dst)) {
        compute_in_place(r, selection);
    } else {
        for (int64_t i = selection->first; i < selection->first + selection->repeats; i++) {
            Vector out;
            strided_write(&r->dst, i, one_repeat(r, selection, i, &out));
        }
    }
    if (clean) {
        strided_mark_clean(&r->dst);
    }
}
