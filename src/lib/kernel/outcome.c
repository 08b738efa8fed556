/* From the tests of one output to its verdict. */
#include "lib/kernel/outcome.h"

#include <stdlib.h>

#include "lib/kernel/bias.h"
#include "lib/kernel/limit.h"
#include "lib/kernel/locate.h"

/* Nudges made for f32 leave up to half of the error of a rounding to fp8. */
#define MOSTLY_LASTING 0.75
/* A kernel may have twice the stuck errors of its rounded reference, as it may twice the noise. But
 * it may have no more than one rounding's: that relative variance is at most 4^-p times this. */
#define STUCK_FACTOR 2
#define MOST_STUCK (1.0 / 3)
#define TESTS 3 /* that share the chance of a false alarm */

static void measure_whole(const moments *m, outcome *o)
{
    const error_record *const r = m->record;
    double lasting = 0;
    double noise = 0;
    double given = 0;
    for (int64_t i = 0; i < r->shape.count; i++) {
        const element_moments *const e = &m->elements[i];
        lasting += e->mean * e->mean - e->noise / r->runs;
        noise += e->noise;
        given += e->level > 0 ? pow(r->errors[0][i], 2) : 0;
    }
    const double values = larger(m->values * (double)m->count, SMALLEST_VARIANCE);
    o->lasting = sqrt(larger(lasting, 0) / values);
    o->noise = sqrt(noise / values);
    o->given = sqrt(given / values);
    o->is_measured = true;
}

static bool is_found(const finding *f)
{
    return f->place.partition.kind != PLACE_NONE;
}

static void conclude_that(outcome *o, tolcal_verdict verdict, verdict_reason reason, finding found)
{
    o->verdict = verdict;
    o->reason = reason;
    o->finding = found;
}

static void weigh_findings(moments *m, const standard *s, look *l, outcome *o)
{
    if (s->dtype == TOLCAL_TF32)
        tolcal_remove_truncation(m, true);
    limit_result noise = tolcal_test_limit(m, s, l->chance);
    const bool is_too_noisy = noise.finding.place.partition.kind == PLACE_WHOLE;
    if (is_too_noisy && s->dtype != TOLCAL_TF32) { /* it fails, but may only lack that word */
        tolcal_remove_truncation(m, false);
        noise.lasting_share = tolcal_test_limit(m, s, l->chance).lasting_share;
    }
    const lasting_result lasting = tolcal_test_lasting(m, is_too_noisy, l);
    const finding given = tolcal_test_given_run(m, l);
    o->bits = noise.bits;
    o->least_bits = noise.least_bits;
    o->headroom = noise.headroom;
    o->resolution = lasting.resolution;
    if (is_found(&lasting.finding))
        conclude_that(o, TOLCAL_WRONG, REASON_LASTS, lasting.finding);
    else if (is_found(&given))
        conclude_that(o, TOLCAL_WRONG, REASON_GIVEN_RUN, given);
    /* The output fails either way, so naming the larger part of its errors risks no false alarm. */
    else if (is_found(&noise.finding) && noise.lasting_share > MOSTLY_LASTING)
        conclude_that(o, TOLCAL_WRONG, REASON_LASTS, noise.finding);
    else if (noise.are_strays)
        conclude_that(o, TOLCAL_WRONG, noise.lasting_share > 0.5 ? REASON_LASTS : REASON_STRAY,
                      noise.finding);
    else if (is_found(&noise.finding))
        conclude_that(o, TOLCAL_IMPRECISE, REASON_TOO_NOISY, noise.finding);
    else
        o->verdict = TOLCAL_RIGHT;
    if (o->reason == REASON_LASTS)
        tolcal_locate_finding(m, &o->finding);
    if (o->verdict != TOLCAL_RIGHT)
        return;
    if (!s->has_failed) {
        const limit_result own = tolcal_test_limit(m, &(standard){.bits = INFINITY}, l->chance);
        if (!is_found(&own.finding))
            return;
    }
    o->verdict = s->admits_noisy ? TOLCAL_NOISY : TOLCAL_IMPRECISE;
}

tolcal_status tolcal_look_at(const error_record *r, const standard *s, double nudge, look *l,
                             outcome *o)
{
    moments m;
    look own = {.chance = l->chance / TESTS};
    *o = (outcome){.runs = r->runs};
    const tolcal_status status = tolcal_take_moments(r, nudge, s->constants, &m);
    if (status == TOLCAL_OK) {
        const double stuck = STUCK_FACTOR * STUCK_FACTOR * s->stuck;
        if (stuck > 0)
            tolcal_excuse_stuck(&m, fmin(stuck, MOST_STUCK * exp2(-2 * s->bits)));
        m.rounding = ROUNDING_VARIANCE * exp2(-2 * s->bits);
        measure_whole(&m, o);
        weigh_findings(&m, s, &own, o);
        l->wants_more = own.wants_more && o->verdict != TOLCAL_WRONG;
    }
    free(m.elements);
    return status;
}
