/* Trying the kernel on one variant. The reference always runs first, so that the kernel never gets
 * an index that is out of range. */
#include "lib/kernel/trial.h"

#include "lib/kernel/calls.h"
#include "lib/kernel/inquiry.h"

/* Values inside a kernel pass an end of f16's range when its result is within this factor of one.
 * No other type is narrow enough for the variants that are judged in full. */
#define F16_ROOM 16.0

static tolcal_status set_aside(variant_trial *t, trial_state state, const char *why)
{
    t->state = state;
    snprintf(t->why, sizeof t->why, "%s", why);
    return TOLCAL_OK;
}

/* How many more of the exact values are NaN or infinite than on the given inputs. */
typedef struct {
    int64_t nans, overflows;
    int64_t unfinite; /* the same of the plain reference, or of the kernel */
} losses;

static void add_losses(losses *all, const survey *s, const survey *given)
{
    all->nans += max_i64(s->nans - given->nans, 0);
    all->overflows += max_i64(s->overflows - given->overflows, 0);
    all->unfinite += max_i64(s->unfinite - given->unfinite, 0);
}

/* A device may flush whatever is subnormal in f32: the result, and each of the inputs. A kernel of
 * f16 inputs may also round its terms to that type's smallest step, with errors of either sign. */
static double underflow_error(const front_end *f)
{
    double count = 1;
    double step = 0;
    for (size_t i = 0; i < f->inputs->count; i++) {
        const view input = input_view(f->inputs, i);
        count += (double)input.count;
        if (input.array.dtype == TOLCAL_F16)
            step = step_at(format_of(TOLCAL_F16), 0);
    }
    return count * power_of_two(format_of(TOLCAL_F32)->min_exponent) + sqrt(count / 12) * step;
}

static bool was_reference_useful(const survey *given)
{
    return given->reference <= USELESS_ERROR * given->values;
}

/* Sets *why if the last answer, of the reference alone, puts the variant outside the domain. */
static tolcal_status test_domain(const inquiry *given, const variant *v, const char **why)
{
    losses lost = {0};
    bool is_far = false;
    for (size_t i = 0; i < given->count; i++) {
        const survey *const before = &given->outputs[i].given;
        run_views run;
        if (tolcal_view_answer(given->front, i, NULL, &run))
            return TOLCAL_MISMATCH;
        const survey s = tolcal_survey(&run, underflow_error(given->front), NULL);
        add_losses(&lost, &s, before);
        is_far |= was_reference_useful(before) && s.large_excess > USELESS_ERROR / REFERENCE_FACTOR;
    }
    const bool is_lost = lost.nans + lost.overflows > 0;
    if (v->test != JUDGED_AS_SPECIAL && (is_lost || lost.unfinite))
        *why = "the reference gives NaN or infinity";
    else if (v->test == JUDGED_AS_SPECIAL && isinf(v->amount) && lost.nans)
        *why = "the reference gives NaN";
    else if (is_far || is_lost != (lost.unfinite > 0))
        *why = "the reference is far from its own result in double";
    return TOLCAL_OK;
}

static bool nears_an_end_of_f16(const examined_output *o)
{
    const number_format *const f = format_of(TOLCAL_F16);
    const double size = o->given.values;
    const double largest = 4 * size; /* of some thousand normal values */
    return o->outcome.shape.array.dtype == TOLCAL_F16 && size > 0 &&
           (size < power_of_two(f->min_exponent) * F16_ROOM || largest > f->max / F16_ROOM);
}

/* Where NaN spreads differs among correct kernels, so all that counts is whether there is any. A
 * quantised output may rightly saturate. */
static void judge_specials(const inquiry *given, inquiry *q)
{
    losses lost = {0};
    size_t first = q->count;
    for (size_t i = q->count; i-- > 0;) {
        const number_format *const f = format_of(q->outputs[i].outcome.shape.array.dtype);
        const int64_t before = lost.nans + lost.overflows;
        if (f->has_infinity && f->bytes > 1)
            add_losses(&lost, &q->outputs[i].given, &given->outputs[i].given);
        if (lost.nans + lost.overflows > before)
            first = i;
    }
    for (size_t i = 0; i < q->count; i++) {
        outcome *const found = &q->outputs[i].outcome;
        const bool is_quantised =
            format_of(found->shape.array.dtype)->bytes == 1 || !is_float(found->shape.array.dtype);
        if (i == first && !lost.unfinite)
            tolcal_fail_for_survey(found, REASON_SWALLOWED, &q->outputs[i].given);
        else if (first < q->count || is_quantised)
            *found = (outcome){.verdict = TOLCAL_RIGHT, .shape = found->shape};
    }
}

static tolcal_status judge_grossly(const inquiry *given, const variant *v, inquiry *q)
{
    *q->front->overrun = '\0';
    tolcal_status status =
        tolcal_ask(q->front, &(request){.wants = WANTS_A_RUN, .has_same_inputs = true});
    bool is_same = true;
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++) {
        examined_output *const o = &q->outputs[i];
        run_views run;
        status = tolcal_survey_given(q, i, underflow_error(q->front), &run);
        is_same &= o->given.digest == given->outputs[i].given.digest;
        const double most = REFERENCE_FACTOR * (USELESS_ERROR + q->front->runs.approximation);
        if (status == TOLCAL_OK && !o->outcome.reason && o->given.large_excess > most &&
            was_reference_useful(&given->outputs[i].given))
            tolcal_fail_for_survey(&o->outcome, REASON_FAR, &o->given);
    }
    if (status == TOLCAL_OK && v->test == JUDGED_AS_SPECIAL)
        judge_specials(given, q);
    for (size_t i = 0; status == TOLCAL_OK && is_same && v->test == JUDGED_BY_BITS && i < q->count;
         i++)
        q->outputs[i].outcome = given->outputs[i].outcome;
    if (status == TOLCAL_OK && *q->front->overrun)
        tolcal_fail_for(&q->outputs[0].outcome, REASON_OVERRUN);
    else if (status == TOLCAL_OK && v->test == JUDGED_BY_BITS && !is_same)
        status = tolcal_inquire(q, true);
    return status;
}

/* The limits were set on ordinary data. Hostile data amplify the noise of some algorithms more than
 * others', and freeze some roundings. So there a failure must stand well clear of its limit. */
static bool is_near_its_limit(const variant *v, const examined_output *o)
{
    const outcome *const found = &o->outcome;
    if (is_passing(found->verdict))
        return true;
    if (!found->is_measured || found->mismatch_count)
        return false;
    const bool is_gross = o->given.large_excess > REFERENCE_FACTOR * USELESS_ERROR;
    if (found->reason == REASON_NOISY_CONTROL || found->reason == REASON_ONLY_NUDGED)
        return !is_gross;
    if (found->reason != REASON_TOO_NOISY && found->reason != REASON_GIVEN_RUN &&
        found->reason != REASON_STRAY)
        return !is_gross && found->finding.size <= REFERENCE_FACTOR * found->finding.allowed;
    const double nudged = hypot(found->bias, found->noise);
    const double limit = nudged * exp2(found->bits - found->least_bits);
    return (v->change || !is_gross) && larger(nudged, found->given) <= ELEMENT_FACTOR * limit;
}

/* Other values may make a result cancel, so that no kernel of that type could get it right. The
 * control shows that: it is the reference with each step rounded to the type. Its worst row is one
 * draw, and so has twice the room. Returns TOLCAL_MISMATCH if the kernel is worse. */
static tolcal_status compare_with_control(inquiry *q, size_t i)
{
    const examined_output *const o = &q->outputs[i];
    const request r = {.wants = TOLCAL_WANTS_EXACT | TOLCAL_WANTS_PLAIN,
                       .rounded_to = o->evidence.limit.dtype,
                       .control = TOLCAL_ROUNDED_STEPS};
    if (!o->outcome.is_measured || o->outcome.mismatch_count || !r.rounded_to ||
        !is_float(r.rounded_to))
        return TOLCAL_MISMATCH;
    survey control;
    tolcal_status status = tolcal_ask(q->front, &r);
    if (status == TOLCAL_OK)
        status = tolcal_survey_answer(q, i, &control);
    if (status)
        return status;
    const bool is_as_near = !control.mismatch.count &&
                            o->given.errors <= REFERENCE_FACTOR * control.errors &&
                            o->given.large_excess <= 2 * REFERENCE_FACTOR * control.large_excess;
    return is_as_near ? TOLCAL_OK : TOLCAL_MISMATCH;
}

/* Sets *why if rounding explains every output's failure. */
static tolcal_status explain_by_rounding(const variant *v, inquiry *q, const char **why)
{
    const char *found = "its errors are just over the limit, as rounding may be there";
    for (size_t i = 0; i < q->count; i++) {
        if (is_near_its_limit(v, &q->outputs[i]))
            continue;
        const tolcal_status status = v->change ? compare_with_control(q, i) : TOLCAL_MISMATCH;
        if (status)
            return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
        found = "the reference is as far off, once its steps are rounded";
    }
    *why = found;
    return TOLCAL_OK;
}

/* Sets *why if the failure says nothing of the kernel. */
static void doubt_failure(const inquiry *given, const variant *v, const inquiry *q,
                          const char **why)
{
    const verdict_reason reason = tolcal_worst_outcome(q)->reason;
    if (reason == REASON_POOR_REFERENCE || reason == REASON_OTHER_FUNCTION)
        *why = "the reference is far from its own result in double";
    for (size_t i = 0; reason != REASON_OVERRUN && v->test != JUDGED_AS_SPECIAL && i < q->count;
         i++) {
        const examined_output *const o = &q->outputs[i];
        if (o->given.overflows > given->outputs[i].given.overflows)
            *why = "the result overflows the output's type";
        else if (v->test == JUDGED_IN_FULL && nears_an_end_of_f16(o) &&
                 !nears_an_end_of_f16(&given->outputs[i]))
            *why = "an output nears the end of f16's range";
    }
}

tolcal_status tolcal_try_variant(const inquiry *given, const input_set *inputs, const variant *v,
                                 variant_trial *t)
{
    front_end *const f = given->front;
    const char *why = NULL;
    *t = (variant_trial){0};
    f->inputs = inputs;
    f->variant = v->name;
    tolcal_status status = tolcal_start_inquiry(f, &t->inquiry);
    if (status == TOLCAL_OK)
        status = tolcal_ask(f, &(request){.wants = TOLCAL_WANTS_EXACT | TOLCAL_WANTS_PLAIN});
    if (status == TOLCAL_OK)
        status = test_domain(given, v, &why);
    if (status == TOLCAL_MISMATCH)
        return set_aside(t, TRIAL_SKIPPED, "the reference refuses it");
    if (status || why)
        return status ? status : set_aside(t, TRIAL_SKIPPED, why);

    status = v->test == JUDGED_IN_FULL ? tolcal_inquire(&t->inquiry, true)
                                       : judge_grossly(given, v, &t->inquiry);
    if (status == TOLCAL_MISMATCH)
        return set_aside(t, TRIAL_REFUSED, f->message);
    if (status == TOLCAL_INVALID && !f->has_stopped) {
        t->inquiry.outputs[0].outcome = (outcome){.verdict = TOLCAL_WRONG, .reason = REASON_SHAPE};
        status = TOLCAL_OK;
    }
    if (status)
        return status;
    t->state = is_passing(tolcal_worst_outcome(&t->inquiry)->verdict) ? TRIAL_HELD : TRIAL_FAILED;
    if (t->state == TRIAL_HELD)
        return TOLCAL_OK;
    doubt_failure(given, v, &t->inquiry, &why);
    if (!why && v->kind) /* the caller's own factors are judged as the given inputs are */
        status = explain_by_rounding(v, &t->inquiry, &why);
    return why ? set_aside(t, TRIAL_SKIPPED, why) : status;
}
