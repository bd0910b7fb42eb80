/* Vector instructions over UB that compute: element-wise ops, comparisons, selects, reductions. */
#include "runtime/sim/strided.h"

enum { MOST_SOURCES = 3, BLOCKS_PER_REPEAT = VECTOR_BYTES / BLOCK_BYTES };

/* An instruction, whatever its format. The operands are opened for one selection at a time. */
typedef struct Repeats {
    SimCore *core;
    const Kernels *kernels;
    Opcode opcode;
    FormatId format;
    Elem type, from;
    int lanes;
    int64_t repeat;
    LaneOp op;
    Rounding rounding;
    Lanes value; /* no bytes if there is none */
    StridedFields dst_fields, source_fields[MOST_SOURCES];
    int source_count;
    Strided *dst, *sources;
} Repeats;

static StridedFields in_blocks(const char *name, Elem type, int64_t address, int64_t block,
                               int64_t repeat) {
    return (StridedFields){
        name, address, BLOCK_BYTES, elem_bytes(type), block * BLOCK_BYTES, repeat * BLOCK_BYTES};
}

#define BLOCKS(format, name, type)                                                                 \
    in_blocks(#name, type, f->format.name, f->format.name##_block, f->format.name##_repeat)

static StridedFields packed_bits(const char *name, int64_t address, int lanes) {
    return (StridedFields){name, address, BLOCK_BYTES, 1, BLOCK_BYTES, lanes / 8};
}

static void add_source(Repeats *r, StridedFields fields) {
    r->source_fields[r->source_count++] = fields;
}

static bool reduces_blocks(const Repeats *r) {
    return r->opcode >= ISA_VCGADD && r->opcode <= ISA_VCGMIN;
}

static void decode_reduction(Repeats *r, const Fields *f) {
    int size = elem_bytes(r->type);
    int64_t unit = reduces_blocks(r) ? BLOCKS_PER_REPEAT * size : size;
    r->repeat = f->reduce.repeat;
    r->dst_fields =
        (StridedFields){"dst", f->reduce.dst, unit, size, BLOCK_BYTES, f->reduce.dst_repeat * unit};
    add_source(r, BLOCKS(reduce, src, r->type));
}

static void decode(Repeats *r, const Issue *issue, uint8_t *group) {
    const Fields *f = &issue->fields;
    int64_t compare = 0;
    switch (r->format) {
    case FORMAT_ID_binary:
        r->repeat = f->binary.repeat;
        r->dst_fields = BLOCKS(binary, dst, r->type);
        add_source(r, BLOCKS(binary, src0, r->type));
        add_source(r, BLOCKS(binary, src1, r->type));
        break;
    case FORMAT_ID_unary:
        r->repeat = f->unary.repeat;
        r->rounding = (Rounding)f->unary.rounding;
        r->dst_fields = BLOCKS(unary, dst, r->type);
        add_source(r, BLOCKS(unary, src, r->from));
        break;
    case FORMAT_ID_with_scalar:
        r->repeat = f->with_scalar.repeat;
        r->value = splat_value(issue, f->with_scalar.value, group);
        r->dst_fields = BLOCKS(with_scalar, dst, r->type);
        add_source(r, BLOCKS(with_scalar, src, r->type));
        break;
    case FORMAT_ID_fill:
        r->repeat = f->fill.repeat;
        r->value = splat_value(issue, f->fill.value, group);
        r->dst_fields = BLOCKS(fill, dst, r->type);
        break;
    case FORMAT_ID_compare:
        r->repeat = f->compare.repeat;
        compare = f->compare.compare;
        r->dst_fields = packed_bits("dst", f->compare.dst, r->lanes);
        add_source(r, BLOCKS(compare, src0, r->type));
        add_source(r, BLOCKS(compare, src1, r->type));
        break;
    case FORMAT_ID_compare_scalar:
        r->repeat = f->compare_scalar.repeat;
        compare = f->compare_scalar.compare;
        r->value = splat_value(issue, f->compare_scalar.value, group);
        r->dst_fields = packed_bits("dst", f->compare_scalar.dst, r->lanes);
        add_source(r, BLOCKS(compare_scalar, src, r->type));
        break;
    case FORMAT_ID_select:
        r->repeat = f->select.repeat;
        r->dst_fields = BLOCKS(select, dst, r->type);
        add_source(r, BLOCKS(select, src0, r->type));
        add_source(r, BLOCKS(select, src1, r->type));
        add_source(r, packed_bits("bits", f->select.bits, r->lanes));
        break;
    default: decode_reduction(r, f); break;
    }
    r->op = lane_op(r->opcode, compare);
}

static bool compares(const Repeats *r) {
    return r->op >= LANE_EQ;
}

/* The lanes of the destination that the selected lanes give. */
static const Selection *select_results(const Repeats *r, const Selection *selection,
                                       Selection *own) {
    if (compares(r)) {
        select_prefix(own, selection, r->lanes / 8, r->lanes / 8);
    } else if (reduces_blocks(r)) {
        select_prefix(own, selection, BLOCKS_PER_REPEAT, 0);
        for (unsigned left = r->sources[0].blocks; left; left &= left - 1) {
            select_add(own, __builtin_ctz(left), 1);
        }
    } else if (r->format == FORMAT_ID_reduce) {
        select_prefix(own, selection, 1, 1);
    } else {
        return selection;
    }
    return own;
}

static bool accumulates(const Repeats *r, int source) {
    bool allowed = r->opcode >= ISA_VADD && r->opcode <= ISA_VMIN && r->opcode != ISA_VDIV &&
                   r->type != ELEM_I16;
    const StridedFields *src = &r->source_fields[source];
    return allowed && source == 1 && src->address == r->dst_fields.address &&
           (src->repeat_pitch == 0 || r->dst_fields.repeat_pitch == 0);
}

/* Whether no poison is involved. */
static bool open_operands(Repeats *r, const Selection *selection) {
    bool reads_dst = r->core->issue->info->reads_dst;
    bool clean = !r->value.poison;
    Selection own;
    for (int i = 0; i < r->source_count; i++) {
        bool bits = i == 2;
        if (bits) {
            int last = selection->run_count - 1;
            select_prefix(&own, selection, r->lanes / 8,
                          (selection->runs[last].first + selection->runs[last].count + 7) / 8);
        }
        strided_open(r->core, &r->sources[i], &r->source_fields[i], bits ? &own : selection,
                     TOUCH_READ);
        clean = clean && r->sources[i].clean;
    }
    strided_open(r->core, r->dst, &r->dst_fields, select_results(r, selection, &own), TOUCH_WRITE);
    clean = clean && (!reads_dst || strided_is_clean(r->dst));
    if (reads_dst) {
        check_overlap(r->core, selection, r->dst, r->dst, false);
    }
    for (int i = 0; i < r->source_count; i++) {
        check_overlap(r->core, selection, r->dst, &r->sources[i], accumulates(r, i));
        r->sources[i].clean = clean;
    }
    r->dst->clean = clean;
    return clean;
}

static bool is_element_wise(const Repeats *r) {
    return r->format == FORMAT_ID_binary || r->format == FORMAT_ID_unary ||
           r->format == FORMAT_ID_with_scalar;
}

static void compute(const Repeats *r, uint8_t *dst, const uint8_t *a, const uint8_t *b,
                    size_t lanes, size_t b_step) {
    if (r->opcode == ISA_VCONV) {
        convert_lanes(r->kernels, dst, r->type, a, r->from, lanes, r->rounding);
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

/* The common case: no poison, whole groups of lanes on, and results written straight to UB. */
static void compute_in_place(const Repeats *r, const Selection *selection) {
    const Strided *second = r->source_count == 2 ? &r->sources[1] : NULL;
    bool dense = selection_is_full(selection) && is_dense(r->dst) && is_dense(&r->sources[0]);
    int64_t end = selection->first + selection->repeats;
    for (int64_t i = selection->first, at_once = 1; i < end; i += at_once) {
        Vector a;
        Vector b;
        bool scalar = second && read_as_scalar(second, i, b.bytes);
        bool steady = !second || (scalar ? second->fields.repeat_pitch == 0 : is_dense(second));
        at_once = dense && steady ? end - i : 1;
        compute(r, strided_bytes(r->dst, i), strided_read(&r->sources[0], i, &a).bytes,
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
    for (int i = 0; i < r->dst->footprint_count; i++) {
        const Footprint *area = &r->dst->footprints[i];
        FOR_EACH_RUN(at, area) {
            fill_elements(r->dst->place.space->bytes + at, (size_t)area->length, bits, sizeof bits);
        }
    }
}

static Lanes element_wise(const Repeats *r, int64_t repeat, Vector *out) {
    Vector buffers[3];
    Lanes a = strided_read(&r->sources[0], repeat, &buffers[0]);
    Lanes b = second_operand(r, repeat, &buffers[1]);
    Lanes old = {NULL, NULL};
    if (r->core->issue->info->reads_dst) {
        old = strided_read(r->dst, repeat, &buffers[2]);
        memcpy(out->bytes, old.bytes, VECTOR_BYTES);
    }
    compute(r, out->bytes, a.bytes, b.bytes, (size_t)r->lanes, r->source_count == 2);
    if (!a.poison && !b.poison && !old.poison) {
        return (Lanes){out->bytes, NULL};
    }
    if (r->opcode == ISA_VCONV) {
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
    _Alignas(64) float values[BATCH * VECTOR_BYTES / 2 + 2 * LANE_GROUP];
    uint8_t poison[BATCH][BLOCK_BYTES];
    Vector in;
    if (!direct) {
        fill_identity(in.bytes, r->op, r->type);
    }
    int64_t end = selection->first + selection->repeats;
    for (int64_t first = selection->first; first < end; first += BATCH) {
        int count = (int)int_min(BATCH, end - first);
        for (int i = 0; i < count; i++) {
            Lanes lanes =
                direct ? strided_read(src, first + i, &in) : strided_copy(src, first + i, &in);
            r->kernels->to_f32[r->type](values + i * r->lanes, lanes.bytes, (size_t)r->lanes);
            if (!src->clean) {
                reduce_poison(poison[i], poison_or_none(lanes.poison), size, group);
            }
        }
        fold_floats(r->kernels, r->op, r->type, values, count * r->lanes, group);
        if (src->clean && r->dst->pieces[0].length == result_bytes && is_dense(r->dst)) {
            memcpy(strided_bytes(r->dst, first), values, (size_t)count * result_bytes);
            continue;
        }
        for (int i = 0; i < count; i++) {
            strided_write(
                r->dst, first + i,
                (Lanes){(uint8_t *)values + i * result_bytes, src->clean ? NULL : poison[i]});
        }
    }
}

static Lanes one_repeat(const Repeats *r, int64_t repeat, Vector *out) {
    switch (r->format) {
    case FORMAT_ID_fill: return fill_lanes(r, repeat, out);
    case FORMAT_ID_select: return select_by_bits(r, repeat, out);
    default: return compares(r) ? compare_lanes(r, repeat, out) : element_wise(r, repeat, out);
    }
}

static void run_selection(Repeats *r, const Selection *selection) {
    bool clean = open_operands(r, selection);
    if (r->format == FORMAT_ID_reduce) {
        reduce(r, selection);
    } else if (clean && r->opcode == ISA_VDUP) {
        fill_in_place(r);
    } else if (clean && is_element_wise(r) && is_whole_groups(selection) &&
               strided_is_flat(r->dst)) {
        compute_in_place(r, selection);
    } else {
        for (int64_t i = selection->first; i < selection->first + selection->repeats; i++) {
            Vector out;
            strided_write(r->dst, i, one_repeat(r, i, &out));
        }
    }
    if (clean) {
        strided_mark_clean(r->dst);
    }
}

void run_repeats(SimCore *core) {
    const Issue *issue = core->issue;
    const Elem *types = issue->instr->types;
    Strided operands[1 + MOST_SOURCES];
    _Alignas(64) uint8_t group[SPLAT_BYTES];
    Repeats r = {.core = core,
                 .kernels = core_kernels(core),
                 .opcode = issue->instr->opcode,
                 .format = issue->info->format,
                 .type = types[0],
                 .from = issue->info->type_count == 2 ? types[1] : types[0],
                 .dst = &operands[0],
                 .sources = &operands[1]};
    r.lanes = VECTOR_BYTES / (int)int_max(elem_bytes(r.type), elem_bytes(r.from));
    decode(&r, issue, group);
    Selection selections[2];
    int count = 0;
    if (compares(&r)) {
        if (r.type == ELEM_I32 && r.op != LANE_EQ) {
            fault(core, "illegal instruction", "compares i32, which has only eq");
        }
        select_prefix(selections, &(Selection){.repeats = r.repeat, .is_last = true}, r.lanes,
                      r.lanes);
        count = r.repeat > 0;
    } else {
        count = select_by_mask(core, r.repeat, r.lanes, selections);
    }
    for (int i = 0; i < count; i++) {
        run_selection(&r, &selections[i]);
    }
}
