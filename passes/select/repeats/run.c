/* Builds the loops, masks and instructions of a planned sweep. */
#include "passes/select/repeats/sweep.h"

enum {
    UNROLL_LIMIT = 4,
    /* A longer run is cut into pieces of this many, so that packed results stay on blocks. */
    PIECE_REPEATS = 248,
};

typedef struct Walk {
    const Sweep *sweep;
    const Nest *nest;
    NestVisitor *visit;
    const void *context;
} Walk;

typedef struct Addresses {
    Value *at[MAX_STREAMS];
} Addresses;

void build_full_mask(Builder *b) {
    Value *all = build_int(b, -1);
    BUILD_INSTR(b, ISA_SET_MASK, ELEM_NONE, mask_bits, .low = all, .high = all);
}

void build_vector_barrier(Builder *b) {
    BUILD_INSTR(b, ISA_PIPE_BARRIER, ELEM_NONE, barrier, .pipe = build_int(b, PIPE_V));
}

static Addresses advance(Builder *b, const Walk *walk, Addresses from, const Level *level,
                         Value *index) {
    for (int i = 0; i < walk->sweep->stream_count; i++) {
        if (from.at[i]) {
            from.at[i] = build_offset(b, from.at[i], build_with(b, OP_MUL, index, level->steps[i]));
        }
    }
    return from;
}

static void walk_repeats(Builder *b, const Walk *walk, Addresses addresses) {
    const Level *repeats = &walk->nest->repeats;
    if (repeats->capacity <= MAX_REPEATS) {
        walk->visit(b, addresses.at, repeats->count, walk->context);
        return;
    }
    Builder body;
    Value *piece = build_int(b, PIECE_REPEATS);
    Value *done = build_for(b, build_int(b, 0), repeats->count, piece, &body);
    Value *count = build_binary(&body, OP_MIN, build_sub(&body, repeats->count, done), piece);
    addresses = advance(&body, walk, addresses, repeats, done);
    walk->visit(&body, addresses.at, count, walk->context);
}

static void walk_loops(Builder *b, const Walk *walk, int depth, Addresses addresses) {
    const Nest *nest = walk->nest;
    if (depth == nest->depth) {
        walk_repeats(b, walk, addresses);
        return;
    }
    const Level *level = &nest->loops[depth];
    int64_t limit = depth + 1 == nest->depth ? UNROLL_LIMIT : 1;
    bool sets_mask = depth == 0 && nest->mask == MASK_BY_CHUNK;
    if (!sets_mask && value_is_const(level->count) && level->count->integer <= limit) {
        for (int64_t i = 0; i < level->count->integer; i++) {
            walk_loops(b, walk, depth + 1, advance(b, walk, addresses, level, build_int(b, i)));
        }
        return;
    }
    Builder body;
    Value *index = build_for(b, build_int(b, 0), level->count, build_int(b, 1), &body);
    if (sets_mask) {
        Value *done = build_with(&body, OP_MUL, index, walk->sweep->lanes);
        Value *lanes =
            build_with(&body, OP_MIN, build_sub(&body, nest->length, done), walk->sweep->lanes);
        BUILD_INSTR(&body, ISA_SET_MASK_LANES, ELEM_NONE, mask_count, .count = lanes);
    }
    index = level->capacity > 1 ? index : build_int(b, 0);
    walk_loops(&body, walk, depth + 1, advance(&body, walk, addresses, level, index));
}

void nest_walk(Builder *b, const Sweep *sweep, const Nest *nest, NestVisitor *visit,
               const void *context) {
    Addresses addresses = {{0}};
    for (int i = 0; i < sweep->stream_count; i++) {
        Value *address = sweep->streams[i].address;
        addresses.at[i] = address ? build_offset(b, address, build_int(b, nest->starts[i])) : NULL;
    }
    walk_loops(b, &(Walk){sweep, nest, visit, context}, 0, addresses);
}

typedef struct Issue {
    const Sweep *sweep;
    const Nest *nest;
    const Instruction *instruction;
} Issue;

typedef struct Access {
    Value *address, *block, *repeat;
} Access;

static bool compares(const Instruction *instruction) {
    return instruction->opcode == ISA_VCMP || instruction->opcode == ISA_VCMPS;
}

static Operands fill_fields(const Instruction *in, const Access *a, Value *repeat, Value *mode) {
    switch (isa_info(in->opcode)->format) {
    case FORMAT_ID_binary:
        return (Operands){.binary = {a[0].address, a[1].address, a[2].address, repeat, a[0].block,
                                     a[0].repeat, a[1].block, a[1].repeat, a[2].block,
                                     a[2].repeat}};
    case FORMAT_ID_unary:
        return (Operands){.unary = {a[0].address, a[1].address, repeat, a[0].block, a[0].repeat,
                                    a[1].block, a[1].repeat, mode}};
    case FORMAT_ID_with_scalar:
        return (Operands){.with_scalar = {a[0].address, a[1].address, in->scalar, repeat,
                                          a[0].block, a[0].repeat, a[1].block, a[1].repeat}};
    case FORMAT_ID_compare:
        return (Operands){.compare = {a[0].address, a[1].address, a[2].address, mode, repeat,
                                      a[1].block, a[1].repeat, a[2].block, a[2].repeat}};
    case FORMAT_ID_compare_scalar:
        return (Operands){.compare_scalar = {a[0].address, a[1].address, in->scalar, mode, repeat,
                                             a[1].block, a[1].repeat}};
    case FORMAT_ID_select:
        return (Operands){.select = {a[0].address, a[1].address, a[2].address, a[3].address, repeat,
                                     a[0].block, a[0].repeat, a[2].block, a[2].repeat, a[3].block,
                                     a[3].repeat}};
    case FORMAT_ID_reduce:
        return (Operands){
            .reduce = {a[0].address, a[1].address, repeat, a[0].repeat, a[1].block, a[1].repeat}};
    case FORMAT_ID_gather:
        return (Operands){
            .gather = {a[0].address, a[1].address, a[2].address, repeat, a[0].repeat}};
    default: return (Operands){.fill = {a[0].address, in->scalar, repeat, a[0].block, a[0].repeat}};
    }
}

static int address_field_count(Opcode opcode) {
    const InstrInfo *info = isa_info(opcode);
    int count = 0;
    while (count < info->field_count && field_is_address(&info->fields[count])) {
        count++;
    }
    return count;
}

static int stream_of(const Instruction *instruction, int field) {
    return instruction->streams ? instruction->streams[field] : field;
}

static void issue(Builder *b, Value *const *addresses, Value *repeats, const void *context) {
    const Issue *what = context;
    const Instruction *instruction = what->instruction;
    bool one_block = compares(instruction) && what->nest->mask != MASK_ALL;
    Access accesses[MAX_STREAMS] = {0};
    for (int field = 0; field < address_field_count(instruction->opcode); field++) {
        int i = stream_of(instruction, field);
        const Stream *stream = &what->sweep->streams[i];
        accesses[field] =
            (Access){addresses[i], build_int(b, stream->repeat_bytes != 0 && !one_block),
                     build_int(b, what->nest->repeats.steps[i] / stream->stride_unit)};
    }
    Operands operands =
        fill_fields(instruction, accesses, repeats, build_int(b, instruction->mode));
    build_instr(b, instruction->opcode, instruction->type, instruction->from, &operands);
}

/* So that no addresses are computed for the others. */
static Sweep with_used_streams(const Sweep *all, const Instruction *instruction) {
    Sweep used = *all;
    for (int i = 0; i < used.stream_count; i++) {
        used.streams[i].address = NULL;
    }
    for (int field = 0; field < address_field_count(instruction->opcode); field++) {
        int i = stream_of(instruction, field);
        used.streams[i].address = all->streams[i].address;
    }
    return used;
}

void plan_run(Builder *b, const Plan *plan, const Instruction *instruction) {
    Sweep sweep = with_used_streams(&plan->sweep, instruction);
    bool masked = false;
    for (int i = 0; i < plan->nest_count; i++) {
        const Nest *nest = &plan->nests[i];
        if (nest->mask != MASK_ALL && !compares(instruction)) {
            masked = true;
            if (nest->mask != MASK_BY_CHUNK) {
                Opcode set = nest->mask == MASK_FIRST ? ISA_SET_MASK_LANES : ISA_SET_MASK_COUNTER;
                BUILD_INSTR(b, set, ELEM_NONE, mask_count, .count = nest->length);
            }
        }
        nest_walk(b, &sweep, nest, issue, &(Issue){&sweep, nest, instruction});
    }
    if (masked) {
        build_full_mask(b);
    }
}

void sweep_run(Builder *b, const Sweep *sweep, Instruction instruction) {
    Plan plan = sweep_plan(b, sweep, instruction.opcode);
    plan_run(b, &plan, &instruction);
}
