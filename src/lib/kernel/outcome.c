/* From the tests of one output to its verdict. */
#include "lib/kernel/outcome.h"

#include <stdlib.h>

#include "lib/kernel/bias.h"
#include "lib/kernel/limit.h"
#include "lib/kernel/locate.h"

/* Of an output that fails either way, this share of bias makes it wrong and not imprecise. Nudges
 * that were made for f32 leave up to half of the error of a rounding to fp8. */
#define MOSTLY_BIAS 0.75
#define TESTS 3 /* that share the chance of a false alarm */

int tolcal_verdict_rank(tolcal_verdict verdict)
{
    static const int ranks[] = {
        [TOLCAL_RIGHT] = 1,     [TOLCAL_NOISY] = 2,     [TOLCAL_APPROXIMATE] = 3,
        [TOLCAL_UNDECIDED] = 4, [TOLCAL_IMPRECISE] = 5, [TOLCAL_WRONG] = 6};
    return ranks[verdict];
}

void tolcal_fail_for(outcome *o, verdict_reason reason)
{
    o->reason = reason;
    if (reason == REASON_TOO_NOISY)
        o->verdict = TOLCAL_IMPRECISE;
    else
        o->verdict = reason < REASON_REFUSED ? TOLCAL_WRONG : TOLCAL_UNDECIDED;
}

static void measure_whole(const moments *m, outcome *o)
{
    const error_record *const r = m->record;
    double bias = 0;
    double noise = 0;
    double given = 0;
    double from_plain = 0;
    double products = 0;
    for (int64_t i = 0; i < r->shape.count; i++) {
        const element_moments *const e = &m->elements[i];
        bias += bias_square(e, r->runs);
        noise += e->noise;
        products += e->mean * e->value;
        from_plain += takes_part(e)
                          ? squared(e->mean - r->sums[i].plain * unit_of_element(r, i) / r->runs)
                          : 0;
        given += takes_part(e) ? squared(error_in_run(r, 0, i)) : 0;
    }
    const double values = larger(m->values, SMALLEST_VARIANCE);
    const double sum = values * (double)max_i64(m->count, 1);
    o->values = sqrt(values);
    o->gain = products / sum;
    o->sensitivity = m->sensitivity / values;
    o->bias = sqrt(larger(bias, 0)) / sqrt(sum);
    o->noise = sqrt(noise) / sqrt(sum);
    o->given = sqrt(given) / sqrt(sum);
    o->reference_bias = sqrt(larger(m->reference_bias, 0)) / o->values;
    o->is_reference_poor = m->is_reference_poor;
    o->follows_plain = squared(REFERENCE_FACTOR) * from_plain < bias;
    o->stuck = sqrt(m->allowances.stuck);
    o->truth_bits = is_truth_rounded(r) ? r->exact_format->precision : 0;
    o->is_measured = true;
}

static bool is_found(const finding *f)
{
    return f->place.partition.kind != PLACE_NONE;
}

static void fail_at(outcome *o, verdict_reason reason, finding found)
{
    tolcal_fail_for(o, reason);
    o->finding = found;
}

/* The first check knows of kinks, jumps and the device's own functions, and these tests do not. So
 * where it has passed, they look only for a bias that a poor reference hid from it. */
static void weigh_findings(moments *m, first_check first, look *l, outcome *o)
{
    const bool is_tf32 = m->limit->dtype == TOLCAL_TF32;
    const noise_rates rates = m->limit->is_references ? (noise_rates){0} : m->rates;
    if (is_tf32)
        tolcal_remove_truncation(m, true);
    limit_result noise = tolcal_test_limit(m, rates, l->chance);
    const bool is_too_noisy =
        first != FIRST_CHECK_PASSED && noise.finding.place.partition.kind == PLACE_WHOLE;
    if (is_too_noisy && !is_tf32) { /* it fails, but may only lack that word */
        tolcal_remove_truncation(m, false);
        noise.bias_share = tolcal_test_limit(m, rates, l->chance).bias_share;
    }
    const bias_result bias = tolcal_test_bias(m, is_too_noisy, l);
    o->bits = noise.bits;
    o->least_bits = noise.least_bits;
    o->headroom = noise.headroom;
    o->resolution = bias.resolution;
    if (is_found(&bias.finding))
        fail_at(o, REASON_BIAS, bias.finding);
    if (o->reason || first == FIRST_CHECK_PASSED)
        return;

    const finding given = tolcal_test_given_run(m, l);
    if (is_found(&given))
        fail_at(o, REASON_GIVEN_RUN, given);
    /* The output fails either way, so naming the larger part of its errors risks no false alarm. */
    else if (is_found(&noise.finding) && noise.bias_share > (noise.are_strays ? 0.5 : MOSTLY_BIAS))
        fail_at(o, REASON_BIAS, noise.finding);
    else if (is_found(&noise.finding))
        fail_at(o, noise.are_strays ? REASON_STRAY : REASON_TOO_NOISY, noise.finding);
}

/* Whether only a reference with no digit left lets the kernel pass. Where the true result is zero,
 * any noise is far larger than it, and all that a pass says is that the kernel has no more. */
static bool rests_on_a_useless_reference(const moments *m, const outcome *o)
{
    const double errors = hypot(o->bias, o->noise);
    const noise_rates trusted = tolcal_rates_at(smaller(m->limit->bits, TRUSTED_BITS));
    const double explained = variance_at(&trusted, m->values, m->sensitivity) +
                             squared(step_at(m->record->format, o->values));
    return errors > USELESS_ERROR + m->allowances.approximation && errors < 1 / ZERO_TRUTH &&
           squared(errors * o->values) >
               squared(ELEMENT_FACTOR) / (double)m->count * explained + explained;
}

static void conclude_a_pass(const moments *m, first_check first, double chance, outcome *o)
{
    const place whole = whole_array(&m->record->shape);
    const finding everywhere = {
        .place = whole, .size = hypot(o->bias, o->noise) * o->values, .values = o->values};
    if (rests_on_a_useless_reference(m, o))
        fail_at(o, REASON_POOR_REFERENCE, everywhere);
    else if (m->allowances.approximation > 0)
        o->verdict = TOLCAL_APPROXIMATE;
    else if (first == FIRST_CHECK_PASSED ||
             (first == FIRST_CHECK_NONE && !(m->allowances.stuck > 0) &&
              tolcal_test_limit(m, (noise_rates){0}, chance).headroom >= 1))
        o->verdict = TOLCAL_RIGHT;
    else if (m->limit->admits_noisy)
        o->verdict = TOLCAL_NOISY;
    else
        fail_at(o, REASON_TOO_NOISY, everywhere);
}

/* Noise is honest if it is spread over the array, hardly lasts, and has the size that a cast to a
 * narrower type would give it: from its limit down to a sixteenth of that variance. */
static tolcal_dtype type_behind_noise(const moments *m, const outcome *o, double chance)
{
    static const tolcal_dtype casts[] = {TOLCAL_TF32, TOLCAL_BF16, TOLCAL_E4M3};
    const tolcal_dtype own = m->limit->dtype ? m->limit->dtype : TOLCAL_F32;
    if (o->finding.place.partition.kind != PLACE_WHOLE || o->bias > o->noise)
        return 0;
    for (int i = 0; i < COUNT_OF(casts); i++) {
        const number_format *const f = format_of(casts[i]);
        const bool is_cast =
            f->precision < m->limit->bits && (f->padded || f->bytes < format_of(own)->bytes);
        if (is_cast && o->bits < f->precision + 2 &&
            tolcal_test_limit(m, tolcal_rates_at(f->precision), chance).headroom >= 1)
            return casts[i];
    }
    return 0;
}

static void explain_failure(const moments *m, double chance, outcome *o)
{
    if (o->reason == REASON_TOO_NOISY)
        o->advised = type_behind_noise(m, o, chance);
    if (o->reason == REASON_BIAS || o->reason == REASON_TOO_NOISY) {
        const place whole = whole_array(&m->record->shape);
        o->tested = o->finding.place;
        o->bias_share = tolcal_bias_share(m, &o->tested);
        o->whole_bias_share = tolcal_bias_share(m, &whole);
    }
    if (o->reason == REASON_BIAS)
        tolcal_locate_finding(m, &o->finding);
    o->shown_count = tolcal_pick_values(m, &o->finding.place, o->shown);
}

tolcal_status tolcal_look_at(const evidence *e, double nudge, look *l, outcome *o)
{
    moments m;
    look own = {.chance = l->chance / TESTS};
    *o = (outcome){.shape = e->record.shape, .runs = e->record.runs, .limit = e->limit};
    const tolcal_status status =
        tolcal_take_moments(&e->record, &e->limit, &e->allowances, nudge, &m);
    if (status == TOLCAL_OK) {
        measure_whole(&m, o);
        weigh_findings(&m, e->first, &own, o);
        if (e->watched.partition.kind)
            o->watched_share = tolcal_bias_share(&m, &e->watched);
        if (!o->reason)
            conclude_a_pass(&m, e->first, own.chance, o);
        if (o->reason)
            explain_failure(&m, own.chance, o);
        l->wants_more = own.wants_more && o->verdict != TOLCAL_WRONG;
    }
    free(m.elements);
    return status;
}
