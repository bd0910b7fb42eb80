/* Which conversions the hardware has. */
#ifndef NPUCC_IR_TARGET_CONVERSIONS_H
#define NPUCC_IR_TARGET_CONVERSIONS_H

#include "ir/target/isa.h"

/* A bit for each Rounding that an instruction with INSTR_CONVERTS takes between these types; 0 if
 * it does not convert between them. */
unsigned conversion_roundings(Opcode opcode, Elem to, Elem from);
/* What to put in the instruction for this rounding. One that rounds nothing takes only the default.
 */
Rounding conversion_rounding_field(Opcode opcode, Elem to, Elem from, Rounding wanted);

/* What FixPipe converts with no scale, and with one. */
bool fixpipe_converts(Opcode opcode, Elem to, Elem from);
bool fixpipe_scales(const Arch *arch, Elem to, Elem from);
/* What it multiplies by when it is given the f32 with these bits: it keeps 10 of the fraction's. */
float fixpipe_scale(uint32_t bits);

#endif
