/* What a probe found of a kernel, in tables and in words. */
#include "calibrate/store/found.h"

#include "io/parse.h"

void name_found_columns(table_column columns[ARITHMETIC_FIELDS])
{
    for (int i = 0; i < ARITHMETIC_FIELDS; i++)
        columns[i] = (table_column){tolcal_arithmetic_fields[i].name, false};
}

bool read_found(const place *at, const char *format, const char *const cells[ARITHMETIC_FIELDS],
                arithmetic *found)
{
    const int version = version_in(format);
    *found = (arithmetic){0};
    bool has_probe = version == 2; /* a row of version 3 has all of these cells, or none */
    for (int i = 0; version > 2 && i < ARITHMETIC_FIELDS; i++)
        has_probe |= *cells[i] != '\0';
    for (int i = 0; has_probe && i < ARITHMETIC_FIELDS; i++) {
        const arithmetic_field *const field = &tolcal_arithmetic_fields[i];
        int word = 0;
        int64_t bits = 0;
        if (!*cells[i])
            return fail_at(at, "a row of format %s needs a cell for %s", format, field->name);
        if (field->words && !parse_word(at, field->words, cells[i], &word))
            return false;
        if (!field->words &&
            !parse_count(at, field->name, cells[i], field->lowest, field->highest, &bits))
            return false;
        set_field(found, i, field->words ? word : (int)bits);
    }
    return true;
}

void write_found(FILE *out, const arithmetic *found)
{
    for (int i = 0; i < ARITHMETIC_FIELDS; i++) {
        const word_set *const words = tolcal_arithmetic_fields[i].words;
        fputc(',', out);
        if (is_probed(found) && words)
            fputs(tolcal_word_name(words, field_value(found, i)), out);
        else if (is_probed(found))
            fprintf(out, "%d", field_value(found, i));
    }
}

void write_found_json(FILE *out, const arithmetic *found)
{
    for (int i = 0; i < ARITHMETIC_FIELDS; i++) {
        const arithmetic_field *const field = &tolcal_arithmetic_fields[i];
        const int value = field_value(found, i);
        /* A table has a column for the declared order too, but here there is only one. */
        fprintf(out, "%s\"%s\": ", i ? ", " : "",
                field->words == &tolcal_orders ? "order" : field->name);
        if (field->words == &tolcal_no_or_yes)
            fputs(value ? "true" : "false", out);
        else if (field->words)
            fprintf(out, "\"%s\"", tolcal_word_name(field->words, value));
        else
            fprintf(out, "%d", value);
    }
}

const char *rounding_phrase(int rounding)
{
    static const char *const phrases[] = {
        [ROUNDS_NEAREST] = "to nearest", [ROUNDS_STOCHASTIC] = "stochastically",
        [ROUNDS_ZERO] = "toward zero",   [ROUNDS_UP] = "up",
        [ROUNDS_DOWN] = "down",          [ROUNDS_OTHER] = "by no one IEEE rule"};
    return phrases[rounding];
}

#define CLAUSE_SIZE 80
#define MOST_CLAUSES 5

typedef struct {
    char items[MOST_CLAUSES][CLAUSE_SIZE];
    int count;
} clause_list;

#define ADD_CLAUSE(list, ...) snprintf((list)->items[(list)->count++], CLAUSE_SIZE, __VA_ARGS__)

static void describe_function(tolcal_dtype acc, const arithmetic *found, clause_list *clauses)
{
    if (found->accumulator_bits < format_of(acc)->precision - ORDINARY_LOST_BITS)
        ADD_CLAUSE(clauses, "keeps %d bits of its result", found->accumulator_bits);
    if (found->absolute_bits && !found->flushes)
        ADD_CLAUSE(clauses, "has an absolute error of up to %.2g", loss_of(found->absolute_bits));
}

static void describe_reduction(tolcal_op op, tolcal_dtype dtype, tolcal_dtype acc,
                               const arithmetic *found, clause_list *clauses)
{
    const char *const input = op == TOLCAL_DOT ? "factor" : "term";
    if (found->input_bits < format_of(dtype)->precision && has_biased_terms(found))
        ADD_CLAUSE(clauses, "keep %d bits of each %s (rounded %s)", found->input_bits, input,
                   rounding_phrase(found->input_rounding));
    else if (found->input_bits < format_of(dtype)->precision)
        ADD_CLAUSE(clauses, "keep %d bits of each %s", found->input_bits, input);
    else if (found->term_bits)
        ADD_CLAUSE(clauses, "keep %d bits of each term", found->term_bits);
    if (found->accumulator_bits < format_of(acc)->precision)
        ADD_CLAUSE(clauses, "keep %d bits in the accumulator", found->accumulator_bits);
    if (found->partial_bits)
        ADD_CLAUSE(clauses, "keep %d bits of partial sums or of the result", found->partial_bits);
    if (found->rounding != ROUNDS_NEAREST)
        ADD_CLAUSE(clauses, "round each addition %s", rounding_phrase(found->rounding));
    if (found->flushes)
        ADD_CLAUSE(clauses, "flush subnormals to zero");
}

const char *describe_found(tolcal_op op, tolcal_dtype dtype, tolcal_dtype acc,
                           const arithmetic *found, char text[FOUND_TEXT_SIZE])
{
    clause_list clauses = {.count = 0};
    const char *subject = op_name(op);
    if (!is_probed(found) || is_fused(op))
        return NULL;
    if (is_pointwise(op)) {
        describe_function(acc, found, &clauses);
    } else {
        subject = op == TOLCAL_DOT ? "products" : "sums";
        describe_reduction(op, dtype, acc, found, &clauses);
    }
    int used = snprintf(text, FOUND_TEXT_SIZE, "%s %s", dtype_name(dtype), subject);
    for (int i = 0; i < clauses.count; i++) {
        const char *const joint = i + 1 < clauses.count ? "," : " and";
        used += snprintf(text + used, FOUND_TEXT_SIZE - (size_t)used, "%s %s", i ? joint : "",
                         clauses.items[i]);
    }
    return clauses.count ? text : NULL;
}
