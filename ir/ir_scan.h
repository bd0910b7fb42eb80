/* Reads the words, numbers and punctuation of IR text. After the first error the input reads as
 * ended, so that callers need only check `failed` before they use what they have read. */
#ifndef NPUCC_IR_IR_SCAN_H
#define NPUCC_IR_IR_SCAN_H

#include "ir/ir.h"

/* A copy serves as a place to return to. */
typedef struct Scanner {
    Arena *arena;
    Diagnostics *diags;
    const char *at; /* the next token */
    const char *line_start;
    uint32_t line;
    int open_brackets; /* inside them, a line end is a blank */
    bool failed;
} Scanner;

Scanner scanner_open(Arena *arena, const char *text, Diagnostics *diags);
SourceLoc scan_loc(const Scanner *s); /* of the next token */
void scan_error(Scanner *s, SourceLoc loc, const char *format, ...) PRINTF_LIKE(3, 4);
void scan_expected(Scanner *s, const char *what);

bool accept_char(Scanner *s, char c);
void expect_char(Scanner *s, char c);
void skip_line_ends(Scanner *s);
void expect_line_end(Scanner *s);
bool at_word(const Scanner *s, const char *word); /* NULL: any word */
bool accept_word(Scanner *s, const char *word);
void expect_word(Scanner *s, const char *word);
bool at_word_and_equals(const Scanner *s);
bool at_literal(const Scanner *s);

/* `what` describes it in an error. A word may hold dots and hyphens. */
char *scan_word(Scanner *s, const char *what);
char *scan_value_name(Scanner *s); /* without its % */
const char *scan_string(Scanner *s);
int64_t scan_integer(Scanner *s, int64_t min, int64_t max);
double scan_double(Scanner *s);
Value *scan_literal(Scanner *s, Function *function);
/* `@line:column+length`, or `otherwise` if there is none. */
SourceLoc scan_source_loc(Scanner *s, SourceLoc otherwise);

Elem scan_elem(Scanner *s);
Memory scan_memory(Scanner *s);
Pipe scan_pipe(Scanner *s);
Core scan_core(Scanner *s);

#endif
