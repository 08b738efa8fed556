/* What the stages of an inquiry share. */
#include "lib/kernel/examined.h"

#include <stdlib.h>

tolcal_status tolcal_start_inquiry(front_end *f, inquiry *q)
{
    *q = (inquiry){.front = f, .outputs = calloc(f->runs.output_count, sizeof *q->outputs)};
    q->count = q->outputs ? f->runs.output_count : 0;
    return q->outputs ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

void tolcal_free_inquiry(inquiry *q)
{
    for (size_t i = 0; i < q->count; i++)
        tolcal_free_record(&q->outputs[i].evidence.record);
    free(q->outputs);
    *q = (inquiry){0};
}

bool tolcal_any_is_open(const inquiry *q)
{
    for (size_t i = 0; i < q->count; i++)
        if (q->outputs[i].is_open)
            return true;
    return false;
}

const outcome *tolcal_worst_outcome(const inquiry *q)
{
    const outcome *worst = &q->outputs[0].outcome;
    for (size_t i = 1; i < q->count; i++)
        if (tolcal_verdict_rank(q->outputs[i].outcome.verdict) >
            tolcal_verdict_rank(worst->verdict))
            worst = &q->outputs[i].outcome;
    return worst;
}

void tolcal_fail_for_mismatches(outcome *o, const mismatches *m)
{
    tolcal_fail_for(o, m->count && m->shared == m->count ? REASON_POOR_REFERENCE : REASON_MISMATCH);
    o->finding = (finding){0};
    o->mismatch_count = m->count;
    o->shown_count = (int)min_i64(m->count, SHOWN_VALUES);
    memcpy(o->shown, m->first, sizeof o->shown);
    o->are_shown_nudged = m->run > 0;
    o->resolution = NAN;
}

void tolcal_fail_for_survey(outcome *o, verdict_reason reason, const survey *s)
{
    if (s->mismatch.count) {
        tolcal_fail_for_mismatches(o, &s->mismatch);
    } else {
        o->finding =
            (finding){.place = whole_array(&o->shape), .size = s->errors, .values = s->values};
        o->shown[0] = s->worst;
        o->shown_count = s->worst.actual != s->worst.exact;
        o->mismatch_count = 0;
        o->are_shown_nudged = false;
    }
    tolcal_fail_for(o, reason);
    o->resolution = NAN;
}

tolcal_status tolcal_survey_answer(inquiry *q, size_t i, survey *s)
{
    run_views run;
    if (tolcal_view_answer(q->front, i, &q->outputs[i].outcome.shape, &run))
        return TOLCAL_MISMATCH;
    *s = tolcal_survey(&run, 0, NULL);
    return TOLCAL_OK;
}
