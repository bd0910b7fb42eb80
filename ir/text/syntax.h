/* What the printer, the parser and the verifier of the IR agree on. docs/ir.md is the manual. */
#ifndef NPUCC_IR_TEXT_SYNTAX_H
#define NPUCC_IR_TEXT_SYNTAX_H

#include "ir/ir.h"
#include "ir/target/isa.h"

enum {
    IR_FORMAT_VERSION = 2,
    IR_MAX_NESTING = 512,
    IR_MAX_SIZE_NODES = 4096, /* in the length of one axis of a tensor */
};

typedef enum { FORM_NUMBER, FORM_HEX, FORM_F32, FORM_FLAG, FORM_ELEM, FORM_OP, FORM_PIPE } AttrForm;

typedef struct AttrInfo {
    const char *name;
    AttrForm form;
} AttrInfo;

const AttrInfo *attr_info(AttrKey key);
bool attr_value_is_valid(AttrKey key, int64_t value);
const char *size_kind_name(SizeKind kind); /* NULL for a constant or a parameter */
const char *scalar_kind_name(TypeKind kind);
OpKind op_kind_named(const char *name); /* OP_KIND_COUNT if there is none */
bool is_name_char(char c);
bool types_equal(const Type *a, const Type *b);

/* The type that a result has when the text gives none. False if the text must give one. */
bool implied_result_type(const Op *op, size_t index, Type *type);

/* The fewest digits that read back exactly. */
void text_real(Text *out, double value, bool single);

#endif
