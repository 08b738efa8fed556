/* Trying the variants in turn, and shrinking the first that fails. */
#include "lib/kernel/search.h"

#include <stdlib.h>
#include <time.h>

#include "lib/kernel/inquiry.h"

/* Shrinking costs at most about as much as the search did, and mostly far less. */
#define MOST_SHRINKING_TRIALS 32
#define MOST_SHRUNK_LENGTHS 8

static double seconds_now(void)
{
    struct timespec now = {0};
    (void)timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static bool is_out_of_time(const search *s)
{
    return s->front.runs.vary.seconds > 0 && seconds_now() > s->deadline;
}

static void keep_messages(search *s)
{
    memcpy(s->message, s->front.message, sizeof s->message);
    memcpy(s->overrun, s->front.overrun, sizeof s->overrun);
}

/* Takes the set over, and makes all of it the search's own. */
static tolcal_status keep_failing_inputs(search *s, input_set *inputs)
{
    tolcal_status status = TOLCAL_OK;
    for (size_t i = 0; status == TOLCAL_OK && i < inputs->count; i++)
        status = tolcal_own_input(inputs, i);
    tolcal_free_inputs(&s->failing);
    s->failing = *inputs;
    *inputs = (input_set){0};
    return status;
}

static tolcal_status try_listed_variant(search *s, size_t index)
{
    const variant *const v = &s->variants.items[index];
    variant_result *const result = &s->results[index];
    input_set inputs = {0};
    variant_trial t = {0};
    const char *why = "";
    tolcal_status status =
        tolcal_make_variant(&s->front.runs, &s->given, &s->variants, v, &inputs, &why);
    if (status == TOLCAL_MISMATCH) {
        snprintf(t.why, sizeof t.why, "%s", why);
        status = TOLCAL_OK;
    } else if (status == TOLCAL_OK) {
        status = tolcal_try_variant(&s->on_given, &inputs, v, &t);
    }
    *result = (variant_result){.was_tried = true, .state = t.state};
    memcpy(result->why, t.why, sizeof t.why);
    if (status == TOLCAL_OK && t.state >= TRIAL_HELD)
        result->verdict = tolcal_worst_outcome(&t.inquiry)->verdict;
    if (status == TOLCAL_OK && t.state == TRIAL_FAILED && !s->failed) {
        s->failed = v;
        s->on_failed = t.inquiry;
        t.inquiry = (inquiry){0};
        keep_messages(s);
        status = keep_failing_inputs(s, &inputs);
    }
    tolcal_free_inquiry(&t.inquiry);
    tolcal_free_inputs(&inputs);
    return status;
}

/* A kind ends at its first failure. */
static tolcal_status try_variants(search *s)
{
    tolcal_status status = TOLCAL_OK;
    const variant *last_failed = NULL;
    for (size_t i = 0; status == TOLCAL_OK && i < s->variants.count; i++) {
        const variant *const v = &s->variants.items[i];
        s->front.progress = (double)i / (double)s->variants.count;
        if (last_failed && last_failed->kind == v->kind)
            continue;
        if (is_out_of_time(s))
            s->results[i] = (variant_result){.was_tried = true, .why = "the time ran out"};
        else
            status = try_listed_variant(s, i);
        if (s->results[i].state == TRIAL_FAILED)
            last_failed = v;
    }
    s->front.progress = 1;
    return status;
}

/* ---- Shrinking ---- */

static tolcal_status try_resized(search *s, const input_set *base, const variant *v,
                                 const resizing *how, input_set *made, outcome *found)
{
    variant_trial t = {0};
    tolcal_status status = tolcal_resize_inputs(&s->front.runs, base, how, made);
    if (status == TOLCAL_OK)
        status = tolcal_try_variant(&s->on_given, made, v, &t);
    *found = status == TOLCAL_OK && t.state >= TRIAL_HELD ? *tolcal_worst_outcome(&t.inquiry)
                                                          : (outcome){0};
    tolcal_free_inquiry(&t.inquiry);
    return status;
}

/* The smaller inputs must fail in the same way, and the given ones must still pass at their size.
 * Else the shrinking would have found another fault, of a kernel that knows only some sizes. */
static tolcal_status try_to_shrink(search *s, const variant *v, input_set *passing,
                                   const resizing *how, bool *has_shrunk)
{
    const outcome *const wanted = tolcal_worst_outcome(s->failed ? &s->on_failed : &s->on_given);
    input_set smaller_inputs = {0};
    input_set smaller_passing = {0};
    outcome found;
    tolcal_status status = try_resized(s, &s->failing, v, how, &smaller_inputs, &found);
    *has_shrunk = found.verdict == wanted->verdict &&
                  (found.mismatch_count > 0) == (wanted->mismatch_count > 0);
    if (status == TOLCAL_OK && *has_shrunk && passing->count) {
        variant plain = *v;
        plain.test = JUDGED_GROSSLY;
        status = try_resized(s, passing, &plain, how, &smaller_passing, &found);
        *has_shrunk = is_passing(found.verdict);
    }
    for (size_t i = 0; status == TOLCAL_OK && *has_shrunk && i < smaller_passing.count; i++)
        status = tolcal_own_input(&smaller_passing, i);
    if (status == TOLCAL_OK && *has_shrunk) {
        const input_set larger_passing = *passing;
        *passing = smaller_passing;
        smaller_passing = larger_passing;
        status = keep_failing_inputs(s, &smaller_inputs);
        s->has_shrunk = true;
    }
    tolcal_free_inputs(&smaller_inputs);
    tolcal_free_inputs(&smaller_passing);
    return status;
}

static bool is_listed_length(int64_t length, const int64_t *lengths, int count)
{
    for (int i = 0; i < count; i++)
        if (lengths[i] == length)
            return true;
    return false;
}

/* Each length in turn is halved for as long as one of its halves fails. */
static tolcal_status shrink_failing_inputs(search *s)
{
    variant v = s->failed ? *s->failed : (variant){.name = "the given inputs"};
    const bool has_passing = s->failed && !is_resized(s->failed);
    input_set passing = {0};
    tolcal_status status = has_passing ? tolcal_borrow_inputs(&s->given, &passing) : TOLCAL_OK;
    int64_t lengths[MOST_SHRUNK_LENGTHS];
    const int count =
        tolcal_list_lengths(&s->front.runs, &s->failing, lengths, MOST_SHRUNK_LENGTHS);
    int trials = 0;
    if (v.test == JUDGED_BY_BITS)
        v.test = JUDGED_IN_FULL;
    for (int i = count - 1; i >= 0; i--)
        for (int half = 0; status == TOLCAL_OK && half < 2 && lengths[i] > 1;) {
            int64_t to = (lengths[i] + 1) / 2;
            while (to > 1 &&
                   is_listed_length(to, lengths, count)) /* two lengths must not become one */
                to--;
            const resizing how = {.from = lengths[i], .to = to, .start = half * (lengths[i] - to)};
            bool has_shrunk = false;
            if (trials++ < MOST_SHRINKING_TRIALS && !is_out_of_time(s))
                status = try_to_shrink(s, &v, &passing, &how, &has_shrunk);
            lengths[i] = has_shrunk ? to : lengths[i];
            half = has_shrunk ? 0 : half + 1;
        }
    tolcal_free_inputs(&passing);
    return status;
}

/* ---- The search ---- */

static tolcal_status judge_given_inputs(search *s)
{
    front_end *const f = &s->front;
    f->answers = calloc(f->runs.output_count, 3 * sizeof *f->answers);
    tolcal_status status =
        tolcal_adopt_inputs(f->runs.inputs, f->runs.input_count, &s->given, f->message);
    if (status == TOLCAL_OK)
        status = tolcal_list_variants(&f->runs, &s->given, &s->variants);
    if (status)
        return status;
    s->results = calloc(s->variants.count + 1, sizeof *s->results);
    if (!f->answers || !s->results || tolcal_start_inquiry(f, &s->on_given))
        return TOLCAL_NO_MEMORY;
    f->inputs = &s->given;
    f->false_alarm = s->false_alarm / (double)(s->variants.count + 1);
    status = tolcal_inquire(&s->on_given, false);
    keep_messages(s);
    return status == TOLCAL_MISMATCH ? TOLCAL_INVALID : status;
}

tolcal_status tolcal_search(search *s)
{
    const tolcal_runs *const runs = &s->front.runs;
    s->deadline = seconds_now() + runs->vary.seconds;
    tolcal_status status = judge_given_inputs(s);
    if (status || !is_varying(runs))
        return status;
    const outcome *const on_given = tolcal_worst_outcome(&s->on_given);
    if (is_passing(on_given->verdict)) {
        if (runs->vary.kinds)
            status = tolcal_observe_habits(&s->on_given, &s->given, &s->habits);
        if (status == TOLCAL_OK)
            status = try_variants(s);
    } else {
        input_set inputs;
        status = tolcal_borrow_inputs(&s->given, &inputs);
        if (status == TOLCAL_OK)
            status = keep_failing_inputs(s, &inputs);
        tolcal_free_inputs(&inputs);
    }
    /* One call cannot show a fault that takes two. */
    const bool takes_two_calls =
        on_given->reason == REASON_STALE || on_given->reason == REASON_FIRST_CALL;
    if (status == TOLCAL_OK && s->failing.count && runs->can_resize && !takes_two_calls)
        status = shrink_failing_inputs(s);
    return status;
}

void tolcal_free_search(search *s)
{
    free(s->front.answers);
    tolcal_free_inputs(&s->given);
    tolcal_free_inquiry(&s->on_given);
    tolcal_free_variants(&s->variants);
    free(s->results);
    tolcal_free_inquiry(&s->on_failed);
    tolcal_free_inputs(&s->failing);
}
