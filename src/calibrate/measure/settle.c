/* Settling a plan: from what it asks for to what a back end can run. */
#include "calibrate/measure/settle.h"

#include <inttypes.h>

#include "calibrate/measure/plan.h"

static int by_case_then_most_trials(const void *x, const void *y)
{
    const test_case *const a = x;
    const test_case *const b = y;
    int order = compare_cases(a, b);
    if (!order && a->trials == b->trials)
        order = a->is_optional - b->is_optional;
    return order ? order : (a->trials < b->trials) - (a->trials > b->trials);
}

#define FEW_SKIPS 3 /* so many are named even in a summary */

/* A case that cannot run, once for all of its sizes. */
typedef struct {
    test_case c;
    const char *why;
} skip;

typedef struct {
    skip *items;
    int64_t count;
} skip_list;

static void add_skip(test_case c, const char *why, skip_list *skips)
{
    c.n = 0;
    for (int64_t i = skips->count - 1; i >= 0 && share_inputs(&skips->items[i].c, &c); i--)
        if (!compare_cases(&skips->items[i].c, &c))
            return;
    *APPEND(skips) = (skip){c, why};
}

/* A line for all the skips that have the first one's reason, which it then clears. */
static void summarise_reason(skip *first, const skip *end)
{
    const char *const why = first->why;
    char text[CASE_TEXT_SIZE];
    char units[CASE_TEXT_SIZE] = "";
    uint32_t seen = 0;
    int64_t count = 0;
    for (skip *s = first; s < end; s++) {
        if (!s->why || !why || strcmp(s->why, why) != 0)
            continue;
        if (!(seen >> s->c.unit & 1))
            snprintf(units + strlen(units), sizeof units - strlen(units), " %s",
                     unit_name(s->c.unit));
        seen |= 1U << s->c.unit;
        s->why = NULL;
        count++;
    }
    if (count == 1)
        note("skipped %s: %s", describe_case(&first->c, text), why);
    else
        note("skipped %" PRId64 " kinds of case, on the units%s: %s; --dry-run lists them", count,
             units, why);
}

static void report_skips(skip_list *skips, bool list_all)
{
    char text[CASE_TEXT_SIZE];
    for (skip *s = skips->items; s && s < skips->items + skips->count; s++)
        if (list_all || skips->count <= FEW_SKIPS)
            note("skipped %s: %s", describe_case(&s->c, text), s->why);
        else if (s->why)
            summarise_reason(s, skips->items + skips->count);
}

/* The op `own` stands for all of them. */
static bool expand_own_case(const backend *b, const test_case *planned, case_list *expanded)
{
    own_op_entry entry;
    call_outcome outcome = CALL_DECLINED;
    bool is_found = !planned->own_op;
    for (int i = 0; is_framework(b) && (outcome = framework_own_op(i, &entry)) == CALL_DONE; i++) {
        if (planned->own_op && strcmp(planned->own_op, entry.name) != 0)
            continue;
        is_found = true;
        if (!expand_own_op(&entry, planned, expanded))
            return false;
    }
    return outcome != CALL_FAILED &&
           (is_found || fail("unknown op '%s': it is neither one of tolcal's, nor in the OPS of %s",
                             planned->own_op, b->name));
}

bool expand_own_ops(const backend *b, case_list *cases)
{
    case_list expanded = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < cases->count; i++)
        if (cases->items[i].op == TOLCAL_OWN_OP)
            ok = expand_own_case(b, &cases->items[i], &expanded);
        else
            *APPEND(&expanded) = cases->items[i];
    free(cases->items);
    *cases = expanded;
    return ok;
}

bool settle_plan(const backend *b, case_list *cases, bool list_all)
{
    case_list kept = {0};
    skip_list skips = {0};
    if (!expand_own_ops(b, cases))
        return false;
    if (cases->count)
        qsort(cases->items, (size_t)cases->count, sizeof *cases->items, by_case_then_most_trials);
    for (int64_t i = 0; i < cases->count; i++) {
        const test_case *const c = &cases->items[i];
        const char *const why = data_table[c->data].held_out
                                    ? "that data is kept for `tolcal verify`"
                                    : case_obstacle(b, c);
        if (why && !c->is_optional)
            add_skip(*c, why, &skips);
        else if (!why && (i == 0 || compare_cases(c - 1, c)))
            *APPEND(&kept) = *c;
    }
    for (int64_t i = 0; i < kept.count; i++) /* the back end has said that it has these */
        kept.items[i].is_optional &= kept.items[i].op == TOLCAL_OWN_OP;
    report_skips(&skips, list_all);
    free(skips.items);
    free(cases->items);
    *cases = kept;
    return kept.count > 0 || fail("back end %s can measure none of the cases", b->name);
}
