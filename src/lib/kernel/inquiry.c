/* The stages of an inquiry, and last, whether a failure is the kernel's fault. */
#include "lib/kernel/inquiry.h"

#include "lib/kernel/appeal.h"
#include "lib/kernel/calls.h"
#include "lib/kernel/nudged.h"
#include "lib/kernel/reach.h"
#include "lib/kernel/shares.h"

/* One run's error is beyond all doubt at the factor that one element in one run is allowed. */
#define FAR_FACTOR ELEMENT_FACTOR

/* With no nudged runs, only an error far over the limit and the reference's own can be judged. */
static void judge_without_nudges(const inquiry *q, examined_output *o)
{
    const survey *const s = &o->given;
    const double by_reference = s->values > 0 ? s->reference / s->values : INFINITY;
    const double usual = larger(tolcal_usual_error(o->evidence.limit.bits), by_reference);
    const double approximation = q->front->runs.approximation;
    o->is_open = false;
    if (o->evidence.first == FIRST_CHECK_PASSED &&
        (s->errors <= USELESS_ERROR * s->values || s->values < ZERO_TRUTH * s->errors))
        o->outcome.verdict = TOLCAL_RIGHT;
    else if (approximation > 0 && s->large_excess <= approximation)
        o->outcome.verdict = TOLCAL_APPROXIMATE;
    else if (s->large_excess > FAR_FACTOR * usual + approximation &&
             s->values >= ZERO_TRUTH * s->errors)
        tolcal_fail_for_survey(&o->outcome, REASON_FAR, s);
    else
        tolcal_fail_for_survey(&o->outcome, REASON_REFUSED, s);
}

static tolcal_status examine_by_nudges(inquiry *q)
{
    const tolcal_dtype stated = q->front->runs.precision.dtype;
    q->nudging = tolcal_usual_nudging(q);
    q->weights.through = stated && is_float(stated) ? stated : 0;
    tolcal_status status = tolcal_weigh_weights(q);
    if (status == TOLCAL_OK)
        status = tolcal_weigh_input_types(q);
    if (status == TOLCAL_OK)
        status = tolcal_make_nudged_runs(q);
    if (status != TOLCAL_MISMATCH)
        return status;
    q->made = 0;
    for (size_t i = 0; i < q->count; i++)
        if (q->outputs[i].is_open)
            judge_without_nudges(q, &q->outputs[i]);
    return TOLCAL_OK;
}

/* ---- The reference ---- */

static bool has_odd_reference(const examined_output *o)
{
    const outcome *const found = &o->outcome;
    return found->is_measured && o->evidence.first == FIRST_CHECK_NONE &&
           found->reference_bias > REFERENCE_FACTOR * tolcal_usual_error(o->evidence.limit.bits);
}

/* A reference may read its inputs' type, and be another function in double. That shows if it is far
 * from the truth in its own types, and yet its steps in double, each run in those types, are near.
 */
static tolcal_status test_the_truth(inquiry *q)
{
    bool is_odd = false;
    for (size_t i = 0; i < q->count; i++)
        is_odd |= has_odd_reference(&q->outputs[i]);
    const request r = {.wants = TOLCAL_WANTS_EXACT | TOLCAL_WANTS_PLAIN,
                       .rounded_to = tolcal_narrowest_input(&q->front->runs),
                       .control = TOLCAL_NARROW_STEPS};
    tolcal_status status = is_odd && r.rounded_to ? tolcal_ask(q->front, &r) : TOLCAL_MISMATCH;
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++) {
        examined_output *const o = &q->outputs[i];
        survey control;
        if (!has_odd_reference(o) || tolcal_survey_answer(q, i, &control) ||
            control.mismatch.count ||
            REFERENCE_FACTOR * control.errors > o->outcome.reference_bias * o->outcome.values)
            continue;
        outcome found = {0};
        status = tolcal_look_beside_plain(q, o, &found);
        if (is_passing(found.verdict))
            o->outcome = found;
        else
            tolcal_fail_for(&o->outcome, REASON_OTHER_FUNCTION);
        o->outcome.is_other_function = true;
    }
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

/* A kernel that errs just as a poor reference does may only have done what that asked for. */
static void blame_a_poor_reference(examined_output *o)
{
    outcome *const found = &o->outcome;
    if (found->reason == REASON_BIAS && found->is_reference_poor && found->follows_plain)
        tolcal_fail_for(found, REASON_POOR_REFERENCE);
    /* So may one whose rounding takes it across a step just where the reference's own does. */
    if (found->reason == REASON_GIVEN_RUN &&
        REFERENCE_FACTOR * o->given.from_plain < o->given.errors &&
        REFERENCE_FACTOR * o->given.rounding < o->given.reference)
        tolcal_fail_for(found, REASON_NOISY_CONTROL);
}

/* ---- A kernel that is right on the given inputs alone ---- */

static bool fails_only_when_nudged(const examined_output *o)
{
    const outcome *const found = &o->outcome;
    const double on_given = larger(o->given.errors, o->given.rounding);
    const double nudged = hypot(found->bias, found->noise) * found->values;
    if (found->mismatch_count)
        return found->are_shown_nudged && found->reason == REASON_MISMATCH &&
               o->given.large_excess <= USELESS_ERROR;
    if (!found->is_measured)
        return false;
    if (o->is_stale)
        return nudged > REFERENCE_FACTOR * on_given && o->given.errors < o->given.values;
    const bool has_passed = o->given.excess <= tolcal_usual_error(found->least_bits);
    return (found->reason == REASON_BIAS || found->reason == REASON_TOO_NOISY) && has_passed &&
           nudged > squared(REFERENCE_FACTOR) * on_given;
}

static tolcal_status explain_nudged_failures(inquiry *q)
{
    bool is_any = false;
    for (size_t i = 0; i < q->count; i++)
        is_any |= fails_only_when_nudged(&q->outputs[i]);
    if (!is_any)
        return TOLCAL_OK;
    const tolcal_status status = tolcal_ask(q->front, &(request){.wants = WANTS_A_RUN});
    for (size_t i = 0; i < q->count; i++) {
        examined_output *const o = &q->outputs[i];
        survey again;
        if (!fails_only_when_nudged(o))
            continue;
        if (status == TOLCAL_OK && !tolcal_survey_answer(q, i, &again) &&
            tolcal_has_worsened(o, &again)) {
            tolcal_fail_for_survey(&o->outcome, REASON_FIRST_CALL, &again);
        } else {
            tolcal_fail_for(&o->outcome, o->is_stale ? REASON_STALE : REASON_ONLY_NUDGED);
            o->outcome.shown_count = o->outcome.mismatch_count ? o->outcome.shown_count : 0;
        }
    }
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

static tolcal_status examine_open_outputs(inquiry *q)
{
    tolcal_status status = examine_by_nudges(q);
    if (status == TOLCAL_OK && !*q->front->overrun)
        status = explain_nudged_failures(q);
    if (status == TOLCAL_OK && !*q->front->overrun)
        status = test_the_truth(q);
    if (status == TOLCAL_OK && !*q->front->overrun)
        status = tolcal_appeal(q);
    for (size_t i = 0; i < q->count; i++)
        blame_a_poor_reference(&q->outputs[i]);
    return status;
}

tolcal_status tolcal_inquire(inquiry *q, bool has_reference)
{
    front_end *const f = q->front;
    *f->overrun = '\0';
    const request given = {.wants = WANTS_A_RUN | TOLCAL_WANTS_CHECK,
                           .has_same_inputs = has_reference};
    tolcal_status status = tolcal_ask(f, &given);
    if (status == TOLCAL_OK)
        status = tolcal_take_given_run(q);
    const bool calls_again = !f->variant && !f->runs.is_called_once && !*f->overrun;
    if (status == TOLCAL_OK && calls_again && is_passing(tolcal_worst_outcome(q)->verdict))
        status = tolcal_call_again(q);
    if (status == TOLCAL_OK && tolcal_any_is_open(q) && !*f->overrun)
        status = examine_open_outputs(q);
    for (size_t i = 0; i < q->count; i++) {
        outcome *const found = &q->outputs[i].outcome;
        tolcal_free_record(&q->outputs[i].evidence.record);
        if (*f->overrun)
            *found = (outcome){.verdict = TOLCAL_WRONG,
                               .reason = REASON_OVERRUN,
                               .shape = found->shape,
                               .resolution = NAN};
    }
    return status;
}
