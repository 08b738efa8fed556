/* The first calls of a kernel. */
#include "lib/kernel/calls.h"

#include <stdlib.h>

#include "lib/judge/spread.h"
#include "lib/kernel/edge.h"
#include "lib/kernel/reach.h"

static bool holds_nan(const view *v)
{
    for (int64_t first = 0; is_float(v->array.dtype) && first < v->count; first += CHUNK) {
        double values[CHUNK];
        const int count = (int)min_i64(v->count - first, CHUNK);
        tolcal_read(v, first, count, values);
        for (int i = 0; i < count; i++)
            if (isnan(values[i]))
                return true;
    }
    return false;
}

/* NaN that both sides pass on from an input is a match. */
static bool may_nan_match(const front_end *f)
{
    bool may = f->options.equal_nan;
    for (size_t i = 0; !may && i < f->inputs->count; i++) {
        const view input = input_view(f->inputs, i);
        may = holds_nan(&input);
    }
    return may;
}

static void locate_mismatches(const run_views *run, outcome *o)
{
    float *const marks =
        o->mismatch_count > 1 ? calloc((size_t)o->shape.count, sizeof *marks) : NULL;
    if (!marks)
        return;
    place at_edge;
    tolcal_survey(run, 0, marks);
    const double share = tolcal_find_edge(&o->shape, marks, &at_edge);
    if (share < 1 && 2 * (double)o->mismatch_count > share * (double)o->shape.count)
        o->finding.place = at_edge;
    free(marks);
}

tolcal_status tolcal_survey_given(inquiry *q, size_t i, double slack, run_views *run)
{
    examined_output *const o = &q->outputs[i];
    if (tolcal_view_answer(q->front, i, NULL, run))
        return TOLCAL_INVALID;
    const tolcal_array *const actual = &run->actual.array;
    o->given = tolcal_survey(run, slack, NULL);
    o->evidence.limit =
        tolcal_noise_limit(&q->front->runs, is_float(actual->dtype) ? actual->dtype : TOLCAL_F32);
    o->outcome =
        (outcome){.verdict = TOLCAL_RIGHT,
                  .shape = tolcal_contiguous(NULL, actual->dtype, actual->rank, actual->shape),
                  .limit = o->evidence.limit};
    if (o->given.mismatch.count) {
        tolcal_fail_for_mismatches(&o->outcome, &o->given.mismatch);
        locate_mismatches(run, &o->outcome);
    }
    return TOLCAL_OK;
}

static tolcal_status open_output(inquiry *q, size_t i, const run_views *run)
{
    examined_output *const o = &q->outputs[i];
    view allowances;
    if (tolcal_view_allowances(q->front, i, &run->actual, &allowances))
        return TOLCAL_INVALID;
    /* The first check gives half of its chance to the elements. */
    const double elements = (double)q->count * (double)run->actual.count;
    const double deviations = tolcal_student(MOST_RERUNS, q->front->false_alarm / 2 / elements);
    o->is_open = true;
    return tolcal_start_record(&o->evidence.record, run, &o->given, &allowances, deviations);
}

/* The first check allows whatever the reference's own roundings may do, however much that is. */
static bool is_pass_trusted(const inquiry *q, const examined_output *o, const survey *s)
{
    return q->front->is_set_by_hand ||
           s->excess <= tolcal_usual_error(smaller(o->evidence.limit.bits, TRUSTED_BITS));
}

static void require_numbers(const inquiry *q, examined_output *o)
{
    const survey *const s = &o->given;
    if (s->nans && !may_nan_match(q->front))
        tolcal_fail_for_mismatches(&o->outcome,
                                   &(mismatches){.count = s->nans, .first = {s->first_nan}});
    else if (s->nans && s->nans == s->count && !q->front->options.equal_nan)
        tolcal_fail_for(&o->outcome, REASON_ALL_NAN);
    o->outcome.shown_count = (int)min_i64(o->outcome.shown_count, 1);
}

static tolcal_status take_given_output(inquiry *q, size_t i)
{
    const tolcal_runs *const runs = &q->front->runs;
    examined_output *const o = &q->outputs[i];
    run_views run;
    if (tolcal_survey_given(q, i, 0, &run))
        return TOLCAL_INVALID;
    if (runs->passed)
        o->evidence.first = runs->passed[i] ? FIRST_CHECK_PASSED : FIRST_CHECK_FAILED;
    const bool has_passed = o->evidence.first == FIRST_CHECK_PASSED;
    const bool is_whole = !is_float(run.actual.array.dtype) || !is_float(run.exact.array.dtype);
    if (is_whole && has_passed) /* that check knows which ties may go either way */
        o->outcome = (outcome){.verdict = TOLCAL_RIGHT, .shape = o->outcome.shape};
    else if (is_whole && runs->passed && !o->outcome.reason)
        tolcal_fail_for(&o->outcome, REASON_MISMATCH);
    else if (!o->outcome.reason)
        require_numbers(q, o);
    if (o->outcome.reason)
        return TOLCAL_OK;

    if (has_passed && runs->resolutions)
        o->outcome.resolution = runs->resolutions[i];
    if (is_whole || !run.actual.count || (has_passed && is_pass_trusted(q, o, &o->given)))
        return TOLCAL_OK;
    return open_output(q, i, &run);
}

tolcal_status tolcal_take_given_run(inquiry *q)
{
    tolcal_status status = TOLCAL_OK;
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++)
        status = take_given_output(q, i);
    return status;
}

/* ---- The second call ---- */

static bool is_settled_output(const examined_output *o)
{
    return !o->is_open && !o->outcome.reason;
}

/* A new draw of the same noise is within the room that a line has. This only spares a second check,
 * and fails nothing. */
static bool is_like_the_first(const examined_output *o, const survey *s)
{
    const double least = unit_roundoff(format_of(o->evidence.limit.constants));
    return !s->mismatch.count && s->errors <= LINE_FACTOR * larger(o->given.errors, s->rounding) &&
           s->excess <= LINE_FACTOR * larger(o->given.excess, least);
}

bool tolcal_has_worsened(const examined_output *o, const survey *again)
{
    const survey *const first = &o->given;
    if (again->digest == first->digest)
        return false;
    return again->mismatch.count > first->mismatch.count ||
           again->errors > ELEMENT_FACTOR * larger(first->errors, first->rounding);
}

/* Finds the settled outputs whose second call `is_off`. */
static tolcal_status screen_second_call(inquiry *q, const bool *settled, survey *second,
                                        bool *is_off)
{
    front_end *const f = q->front;
    request r = {.wants = TOLCAL_WANTS_KERNEL | TOLCAL_WANTS_EXACT | TOLCAL_WANTS_HASTE,
                 .nudging = tolcal_usual_nudging(q)};
    r.nudging.run = 1;
    tolcal_status status = tolcal_ask(f, &r);
    bool is_any_off = false;
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++) {
        status = tolcal_survey_answer(q, i, &second[i]);
        is_off[i] = settled[i] && !is_like_the_first(&q->outputs[i], &second[i]);
        is_any_off |= is_off[i];
    }
    if (status || !is_any_off)
        return status;

    r.wants = TOLCAL_WANTS_CHECK | TOLCAL_WANTS_EXACT | TOLCAL_WANTS_PLAIN;
    r.has_same_inputs = true;
    status = tolcal_ask(f, &r);
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++) {
        status = tolcal_survey_answer(q, i, &second[i]);
        if (second[i].nans > q->outputs[i].given.nans) /* the nudges left the reference's domain */
            status = TOLCAL_MISMATCH;
        if (f->runs.passed)
            is_off[i] &= !f->runs.passed[i] || !is_pass_trusted(q, &q->outputs[i], &second[i]);
        else
            is_off[i] &= second[i].mismatch.count > 0;
    }
    return status;
}

/* `second` is NULL if the other values were refused, so that the given ones must do. */
static tolcal_status take_third_call(inquiry *q, size_t i, const survey *second)
{
    examined_output *const o = &q->outputs[i];
    run_views run;
    if (tolcal_view_answer(q->front, i, &o->outcome.shape, &run))
        return TOLCAL_INVALID;
    const survey again = tolcal_survey(&run, 0, NULL);
    if (tolcal_has_worsened(o, &again)) {
        tolcal_fail_for_survey(&o->outcome, REASON_FIRST_CALL, &again);
    } else if (second && second->digest == o->given.digest && !is_float(run.actual.array.dtype)) {
        tolcal_fail_for_survey(&o->outcome, REASON_STALE, second);
    } else if (second && is_float(run.actual.array.dtype)) {
        if (q->front->runs.passed && !q->front->runs.passed[i])
            o->evidence.first = FIRST_CHECK_FAILED;
        return open_output(q, i, &run);
    } else if (second && second->mismatch.count > 1 &&
               (double)second->mismatch.count > USELESS_ERROR * (double)second->count) {
        tolcal_fail_for_survey(&o->outcome, REASON_ONLY_NUDGED, second); /* more than near ties */
    }
    o->outcome.are_shown_nudged = o->outcome.reason && o->outcome.reason != REASON_FIRST_CALL;
    return TOLCAL_OK;
}

static tolcal_status call_again_with(inquiry *q, bool *settled, bool *is_off, survey *second)
{
    bool is_any = false;
    for (size_t i = 0; i < q->count; i++) {
        settled[i] = is_settled_output(&q->outputs[i]);
        is_any |= settled[i];
    }
    tolcal_status status = is_any ? screen_second_call(q, settled, second, is_off) : TOLCAL_OK;
    const bool is_refused = status == TOLCAL_MISMATCH;
    if (status && !is_refused)
        return status;
    const bool *const doubted = is_refused ? settled : is_off;
    if (!memchr(doubted, true, q->count))
        return TOLCAL_OK;

    status = tolcal_ask(q->front, &(request){.wants = WANTS_A_RUN});
    for (size_t i = 0; i < q->count; i++)
        if (doubted[i] && status == TOLCAL_MISMATCH)
            tolcal_fail_for(&q->outputs[i].outcome, REASON_FIRST_CALL);
        else if (doubted[i] && status == TOLCAL_OK)
            status = take_third_call(q, i, is_refused ? NULL : &second[i]);
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

tolcal_status tolcal_call_again(inquiry *q)
{
    bool *const flags = calloc(q->count, 2 * sizeof *flags);
    survey *const second = calloc(q->count, sizeof *second);
    const tolcal_status status =
        flags && second ? call_again_with(q, flags, flags + q->count, second) : TOLCAL_NO_MEMORY;
    free(flags);
    free(second);
    return status;
}
