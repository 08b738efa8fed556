/* What a search has tried, as a short table and as JSON. */
#include "lib/kernel/variant_table.h"

#define LONGEST_REASON 80

static const char *const state_names[] = {"skipped", "refused", "held", "failed"};

/* A kind's state is that of its variant which says most. */
typedef struct {
    trial_state state;
    int counts[TRIAL_FAILED + 1];
    size_t first[TRIAL_FAILED + 1]; /* the first variant in each state */
    int total;
} kind_tally;

static kind_tally tally_kind(const search *s, uint32_t kind)
{
    kind_tally tally = {0};
    for (size_t i = 0; i < s->variants.count; i++) {
        const trial_state state = s->results[i].state;
        if (s->variants.items[i].kind != kind || !s->results[i].was_tried)
            continue;
        if (!tally.counts[state]++)
            tally.first[state] = i;
        tally.total++;
        tally.state = (trial_state)max_i64(tally.state, state);
    }
    return tally;
}

/* Its name, without that of its kind. */
static const char *short_name(const variant *v)
{
    return v->kind ? strchr(v->name, ':') + 2 : v->name;
}

/* An exception's message may be long. The details have all of it. */
static void put_why(text_buffer *t, const search *s, size_t i)
{
    const char *const why = s->results[i].why;
    size_t length = strlen(why);
    const bool is_cut = length > LONGEST_REASON;
    if (is_cut)
        for (length = LONGEST_REASON; length > 0 && why[length] != ' ';)
            length--;
    if (s->results[i].state == TRIAL_REFUSED)
        tolcal_put(t, "%s: ", short_name(&s->variants.items[i]));
    tolcal_put(t, "%.*s%s", (int)length, why, is_cut ? " ..." : "");
}

static void put_reason(text_buffer *t, const search *s, uint32_t kind, const kind_tally *tally)
{
    const size_t first = tally->first[tally->state];
    if (!tally->total) {
        tolcal_put(t, "%s", tolcal_why_no_variants(kind));
        return;
    }
    if (tally->state == TRIAL_FAILED)
        tolcal_put(t, "%s: %s", short_name(&s->variants.items[first]),
                   tolcal_verdict_name(s->results[first].verdict));
    else if (tally->state == TRIAL_HELD)
        tolcal_put(t, "%d of %d", tally->counts[TRIAL_HELD], tally->total);
    else
        put_why(t, s, first);
    for (int state = TRIAL_REFUSED; tally->state == TRIAL_HELD && state >= TRIAL_SKIPPED; state--)
        if (tally->counts[state]) {
            tolcal_put(t, "; %d %s: ", tally->counts[state], state_names[state]);
            put_why(t, s, tally->first[state]);
        }
}

static void put_factor_lines(text_buffer *t, const search *s)
{
    for (size_t i = 0; i < s->variants.count && !s->variants.items[i].kind; i++) {
        const variant_result *const r = &s->results[i];
        if (r->was_tried && r->state >= TRIAL_HELD)
            tolcal_put(t, "  With %s: %s.\n", s->variants.items[i].name,
                       tolcal_verdict_name(r->verdict));
        else if (r->was_tried)
            tolcal_put(t, "  With %s: %s, since %s.\n", s->variants.items[i].name,
                       state_names[r->state], r->why);
    }
}

static void put_habits(text_buffer *t, const habits *h)
{
    if (h->repeats)
        tolcal_put(t, "  The kernel %s bit for bit.",
                   h->repeats == HABIT_YES ? "repeats" : "does not repeat");
    if (h->depends_on_batch)
        tolcal_put(t, " A row's bits %s on the rest of its batch.",
                   h->depends_on_batch == HABIT_YES ? "depend" : "do not depend");
    tolcal_put(t, "%s", h->repeats ? "\n" : "");
}

static void put_failing_inputs(text_buffer *t, const search *s)
{
    const char *separator =
        s->has_shrunk ? "  It still fails on inputs of shape " : "  It fails on inputs of shape ";
    for (size_t i = 0; i < s->failing.count; i++) {
        char shape[SHAPE_TEXT_SIZE];
        const tolcal_array *const array = &s->failing.arrays[i];
        if (!array->rank)
            continue;
        tolcal_put(t, "%s%s", separator, tolcal_shape_text(array->rank, array->shape, shape));
        separator = ", ";
    }
    if (*separator == ',' && s->front.options.advice == TOLCAL_AS_KEYWORDS)
        tolcal_put(t, ". The report has them as .inputs, and .save(path) writes them.\n");
    else if (*separator == ',')
        tolcal_put(t, ". They are in report->inputs.\n");
}

static bool has_searched(const search *s)
{
    return is_passing(tolcal_worst_outcome(&s->on_given)->verdict);
}

void tolcal_put_variant_table(text_buffer *t, const search *s)
{
    put_failing_inputs(t, s);
    if (!has_searched(s))
        return;
    put_factor_lines(t, s);
    for (uint32_t kind = 1; kind <= TOLCAL_VARY_ALL; kind <<= 1) {
        if (!(s->front.runs.vary.kinds & kind))
            continue;
        const kind_tally tally = tally_kind(s, kind);
        tolcal_put(t, "  %-8s %-8s ", tolcal_variant_kind_name(kind), state_names[tally.state]);
        put_reason(t, s, kind, &tally);
        tolcal_put(t, "\n");
    }
    put_habits(t, &s->habits);
}

static void put_habit_json(text_buffer *t, const char *name, habit h)
{
    static const char *const values[] = {"null", "false", "true"};
    tolcal_put_key(t, name);
    tolcal_put(t, "%s", values[h]);
}

void tolcal_put_variant_json(text_buffer *t, const search *s)
{
    tolcal_put(t, ", \"kinds\": {");
    for (uint32_t kind = 1; has_searched(s) && kind <= TOLCAL_VARY_ALL; kind <<= 1)
        if (s->front.runs.vary.kinds & kind)
            tolcal_put_json_string(t, tolcal_variant_kind_name(kind),
                                   state_names[tally_kind(s, kind).state]);
    tolcal_put(t, "}, \"variants\": [");
    const char *separator = "";
    for (size_t i = 0; i < s->variants.count; i++) {
        const variant_result *const r = &s->results[i];
        if (!r->was_tried)
            continue;
        tolcal_put(t, "%s{", separator);
        tolcal_put_json_string(t, "name", s->variants.items[i].name);
        tolcal_put_json_string(t, "state", state_names[r->state]);
        if (r->state >= TRIAL_HELD)
            tolcal_put_json_string(t, "verdict", tolcal_verdict_name(r->verdict));
        else
            tolcal_put_json_string(t, "reason", r->why);
        tolcal_put(t, "}");
        separator = ", ";
    }
    tolcal_put(t, "]");
    put_habit_json(t, "repeats", s->habits.repeats);
    put_habit_json(t, "depends_on_batch", s->habits.depends_on_batch);
}
