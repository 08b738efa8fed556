/* Scores the causes that reports name, on kernels whose cause is known. Prints each mistake, then
 * the table. Exits 1 if under 90% get the right cause first, or over 5% of bugs get one of
 * precision. */
#include "causes/cases.h"
#include "support/inputs.h"

static const struct {
    const char *name;
    uint64_t bit;
} kinds[] = {[KNOWN_ORDER] = {"A serial order", TOLCAL_CAUSE_ORDER},
             [KNOWN_REFERENCE] = {"An inexact reference", TOLCAL_CAUSE_REFERENCE},
             [KNOWN_APPROX] = {"Fast math", TOLCAL_CAUSE_APPROX},
             [KNOWN_TF32] = {"TF32", TOLCAL_CAUSE_TF32},
             [KNOWN_PARTIALS] = {"16-bit partial sums", TOLCAL_CAUSE_PARTIALS},
             [KNOWN_ACCUMULATOR] = {"A 16-bit accumulator", TOLCAL_CAUSE_ACCUMULATOR},
             [KNOWN_TRUNCATION] = {"A truncating cast", TOLCAL_CAUSE_TRUNCATION},
             [KNOWN_EXTRA_ROUNDING] = {"One extra rounding", TOLCAL_CAUSE_EXTRA_ROUNDING},
             [KNOWN_GAIN] = {"A uniform gain", TOLCAL_CAUSE_GAIN},
             [KNOWN_BUG] = {"A bug: no cause of precision", 0}};

/* Of the kernels that fail a strict check, by whether it was given the inputs. */
typedef struct {
    int failed[2], right[2];
} score;

static void score_case(cause_case c, bool with_inputs, score *s)
{
    tolcal_options options = {.strict = true};
    tolcal_report *r = NULL;
    c.spec.profile = tolcal_find_profile("portable");
    if (c.a.data && with_inputs) {
        options.a = &c.a;
        options.b = c.b.data ? &c.b : NULL;
    } else if (c.a.data) {
        c.spec.n = c.a.shape[1];
    }
    if (tolcal_check(&c.spec, &c.actual, &c.expected, &options, &r) > TOLCAL_MISMATCH)
        abort();
    const bool of_precision = r->causes || (r->likeliest & ~(uint64_t)TOLCAL_CAUSE_GAIN);
    const bool right = c.cause == KNOWN_BUG ? !of_precision : r->likeliest & kinds[c.cause].bit;
    s->failed[with_inputs] += r->status == TOLCAL_MISMATCH;
    s->right[with_inputs] += r->status == TOLCAL_MISMATCH && right;
    if (r->status == TOLCAL_MISMATCH && !right && with_inputs) {
        const char *const named = strstr(r->json, "\"causes\"");
        printf("%s: %.*s]\n", c.name, (int)strcspn(named, "]"), named);
    }
    tolcal_report_free(r);
}

static void print_row(const char *name, const score *s)
{
    printf("| %s | %d of %d | %d of %d |\n", name, s->right[1], s->failed[1], s->right[0],
           s->failed[0]);
}

int main(void)
{
    score scores[COUNT_OF(kinds)] = {0};
    score all = {0};
    for (int number = 0; number < cause_case_count; number++) {
        cause_case c;
        make_cause_case(number, &c);
        for (int with_inputs = 0; with_inputs < 2; with_inputs++)
            score_case(c, with_inputs, &scores[c.cause]);
        free_scratch(NULL);
    }
    puts("\n| True cause | Named first, given the inputs | Given only n |\n|---|--:|--:|");
    for (int kind = 0; kind < KNOWN_BUG; kind++) {
        print_row(kinds[kind].name, &scores[kind]);
        for (int i = 0; i < 2; i++) {
            all.failed[i] += scores[kind].failed[i];
            all.right[i] += scores[kind].right[i];
        }
    }
    const score *const bugs = &scores[KNOWN_BUG];
    print_row("**All of those**", &all);
    print_row(kinds[KNOWN_BUG].name, bugs);
    putchar('\n');
    return 10 * all.right[1] < 9 * all.failed[1] || 20 * bugs->right[1] < 19 * bugs->failed[1];
}
