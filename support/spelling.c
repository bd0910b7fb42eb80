/* Suggestions for misspelled words. */
#include "support/diag.h"
#include "support/numeric.h"

enum { MAX_WORD = 64, CASE_COST = 1, EDIT_COST = 4 };

static int lower_case(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static int64_t change_cost(char a, char b) {
    if (a == b) {
        return 0;
    }
    return lower_case(a) == lower_case(b) ? CASE_COST : EDIT_COST;
}

/* Edit distance in which swapping two neighbours is one edit. */
static int64_t distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    int64_t rows[3][MAX_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        int64_t *row = rows[i % 3];
        const int64_t *above = rows[(i + 2) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                row[j] = (int64_t)(i + j) * EDIT_COST;
                continue;
            }
            row[j] = int_min(int_min(above[j], row[j - 1]) + EDIT_COST,
                             above[j - 1] + change_cost(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                row[j] = int_min(row[j], rows[(i + 1) % 3][j - 2] + EDIT_COST);
            }
        }
    }
    return rows[a_length % 3][b_length];
}

const char *closest_word(const char *word, const char *const *candidates, size_t count) {
    size_t length = strlen(word);
    const char *best = NULL;
    int64_t best_cost = INT64_MAX;
    for (size_t i = 0; i < count && length <= MAX_WORD; i++) {
        size_t other = strlen(candidates[i]);
        if (other > MAX_WORD) {
            continue;
        }
        /* One edit in three letters; case may differ throughout. */
        int64_t longer = int_max((int64_t)length, (int64_t)other);
        int64_t allowed = int_max(longer / 3 * EDIT_COST, longer * CASE_COST);
        int64_t cost = distance(word, length, candidates[i], other);
        if (cost <= allowed && cost < best_cost) {
            best = candidates[i];
            best_cost = cost;
        }
    }
    return best;
}
