/* Making nudged runs until every open output's verdict is clear. */
#include "lib/kernel/nudged.h"

#include "lib/kernel/reach.h"

/* The runs are looked at after 7, 11 and 15. Most verdicts are clear at the first look. */
#define RUNS_BETWEEN_LOOKS 4
#define LOOKS 3

static tolcal_status record_output(inquiry *q, size_t i)
{
    examined_output *const o = &q->outputs[i];
    run_views run;
    if (tolcal_view_answer(q->front, i, &o->outcome.shape, &run))
        return TOLCAL_MISMATCH;
    if (q->made == 1 || o->is_stale)
        o->is_stale = tolcal_digest(&run.actual) == o->given.digest;
    const tolcal_status status = tolcal_record_run(&o->evidence.record, &run);
    if (status || !o->evidence.record.has_left_domain)
        return status;
    snprintf(q->front->message, sizeof q->front->message, "the reference gives NaN for them");
    return TOLCAL_MISMATCH;
}

static tolcal_status add_nudged_run(inquiry *q)
{
    request r = {.wants = WANTS_A_RUN, .nudging = q->nudging, .weights = q->weights};
    r.nudging.run = ++q->made;
    r.weights.run = q->moves_weights ? q->made : 0;
    tolcal_status status = tolcal_ask(q->front, &r);
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++)
        if (q->outputs[i].is_open)
            status = record_output(q, i);
    return status;
}

static void start_again(inquiry *q)
{
    q->made = 0;
    for (size_t i = 0; i < q->count; i++)
        if (q->outputs[i].is_open)
            tolcal_forget_runs(&q->outputs[i].evidence.record);
}

static look new_look(const inquiry *q)
{
    return (look){.chance = q->front->false_alarm / LOOKS / (double)q->count};
}

tolcal_status tolcal_look_again(const inquiry *q, const examined_output *o, outcome *found)
{
    look l = new_look(q);
    return tolcal_look_at(&o->evidence, tolcal_true_nudge(q), &l, found);
}

static tolcal_status look_at_outputs(inquiry *q)
{
    const int past = q->made - TOLCAL_FEWEST_RUNS;
    const bool is_look = past >= 0 && past % RUNS_BETWEEN_LOOKS == 0;
    tolcal_status status = TOLCAL_OK;
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++) {
        examined_output *const o = &q->outputs[i];
        look l = new_look(q);
        if (o->is_open && o->evidence.record.mismatch.count) {
            tolcal_fail_for_mismatches(&o->outcome, &o->evidence.record.mismatch);
            o->is_open = false;
        } else if (o->is_open && is_look) {
            status = tolcal_look_at(&o->evidence, tolcal_true_nudge(q), &l, &o->outcome);
            o->is_open = l.wants_more && q->made < MOST_NUDGED_RUNS;
        }
    }
    return status;
}

tolcal_status tolcal_make_nudged_runs(inquiry *q)
{
    tolcal_status status = TOLCAL_OK;
    start_again(q);
    while (status == TOLCAL_OK && tolcal_any_is_open(q) && !*q->front->overrun) {
        status = add_nudged_run(q);
        if (tolcal_change_nudges(q, status)) {
            start_again(q);
            status = TOLCAL_OK;
        } else if (status == TOLCAL_OK) {
            status = look_at_outputs(q);
        }
    }
    return status;
}
