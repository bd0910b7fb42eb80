#include "ir/instr.h"

Op *build_instr(Builder *b, Opcode opcode, Elem type, Elem from, const Operands *operands) {
    const InstrInfo *info = isa_info(opcode);
    Op *op = build_op(b, OP_INSTR, 0, NULL);
    op->opcode = opcode;
    op->types[0] = info->type_count > 0 ? type : ELEM_NONE;
    op->types[1] = info->type_count > 1 ? from : ELEM_NONE;
    op->core = info->core == CORE_ANY ? b->core : info->core;
    for (int i = 0; i < info->field_count; i++) {
        const FieldInfo *field = &info->fields[i];
        Value *operand = operands ? operands->at[i] : NULL;
        if (!operand) {
            operand = build_int(b, field->fallback == FIELD_REQUIRED ? 0 : field->fallback);
        }
        op_add_operand(b->function, op, operand);
        if (field->kind == FIELD_RESULT) {
            op_add_result(b->function, op,
                          scalar_type(elem_is_float(type) ? TYPE_FLOAT : TYPE_INT));
        }
    }
    return op;
}

Operands instr_operands(const Op *op) {
    Operands operands = {0};
    for (size_t i = 0; i < op->operands.count; i++) {
        operands.at[i] = op_operand(op, i);
    }
    return operands;
}

Builder build_bundle(Builder *b, Pipe pipe) {
    Op *bundle = build_op(b, OP_BUNDLE, 0, NULL);
    bundle->core = b->core;
    op_set_attr(b->function, bundle, ATTR_PIPE, pipe);
    return build_body(b, bundle);
}

Value *build_buffer(Builder *b, Memory memory, int64_t bytes, const char *name) {
    Value *buffer = build_value(b, OP_BUFFER, address_type(memory), 0, NULL);
    buffer->name = name;
    op_set_attr(b->function, buffer->op, ATTR_BYTES, bytes);
    return buffer;
}

Value *build_offset(Builder *b, Value *address, Value *bytes) {
    if (value_is_int(bytes, 0)) {
        return address;
    }
    Value *operands[] = {address, bytes};
    return build_value(b, OP_OFFSET, address->type, 2, operands);
}

Op *address_root(const Value *address) {
    while (value_producer(address, OP_OFFSET)) {
        address = op_operand(address->op, 0);
    }
    return address->type.kind == TYPE_ADDRESS ? address->op : NULL;
}
