/* Reads the tokens of one line of assembly. Only a line's first error is reported; after it the
 * line looks empty. */
#ifndef NPUCC_BACKEND_BYTECODE_SCANNER_H
#define NPUCC_BACKEND_BYTECODE_SCANNER_H

#include "support/diag.h"

typedef struct Scanner {
    Arena *arena; /* holds the words and strings that it returns */
    Diagnostics *diags;
    const char *line_start, *at;
    const char *token; /* where the latest token starts */
    uint32_t line;
    bool failed;
} Scanner;

/* Moves to the next line; false if there is none. */
bool scan_next_line(Scanner *in);
/* The next character that is not blank, or 0 at a comment or the line's end. */
char scan_peek(Scanner *in);
bool scan_accept(Scanner *in, char c);
void scan_expect(Scanner *in, char c);
/* A word, if one comes next and is followed by `c`; takes both. */
const char *scan_word_before(Scanner *in, char c);
/* A register such as r12, if one comes next. */
bool scan_register(Scanner *in, char prefix, int64_t *number);

/* `what` names the thing expected. After an error these give "" or 0. */
const char *scan_word(Scanner *in, const char *what);
const char *scan_name(Scanner *in, const char *what); /* a word or a string */
const char *scan_up_to_blank(Scanner *in);
const char *scan_string(Scanner *in);
int64_t scan_integer(Scanner *in, const char *what);
double scan_real(Scanner *in, bool single);
/* One of `choices`, by its index. */
int scan_choice(Scanner *in, const char *what, const char *const *choices, size_t count);

SourceLoc scan_loc(const Scanner *in); /* of the latest token */
void scan_error(Scanner *in, const char *format, ...) PRINTF_LIKE(2, 3);
void scan_unknown(Scanner *in, const char *what, const char *word, const char *const *choices,
                  size_t count);

#endif
