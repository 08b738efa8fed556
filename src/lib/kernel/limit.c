/* The limit on noise. It is put on the errors as they are, and not only on what varies of them, so
 * that a mistake that the nudges happen to scramble is bounded too. */
#include "lib/kernel/limit.h"

#include "core/curve.h"

/* At most one element in so many is over its limit, if they are strays. This only names the fault.
 */
#define STRAY_RARITY 64
/* The given run is one draw, whose errors may all be shared. */
#define GIVEN_RUN_FACTOR 1.5 /* MEASURED */

typedef struct {
    const moments *moments;
    noise_rates rates;
    double least;      /* the variance that any line or element is allowed */
    bool skips_strays; /* elements that are over their own limit count in no line */
} limit_test;

/* Sums of squares over a place. */
typedef struct {
    double count, errors, given, bias;
    double values, sensitivities, references, approximations;
} limit_sums;

static double allowed_variance(const limit_test *t, double values, double sensitivities,
                               double references)
{
    const double by_types = variance_at(&t->rates, values, sensitivities);
    return larger(by_types, squared(REFERENCE_FACTOR) * references) +
           stuck_variance(t->moments, values, sensitivities);
}

static double largest_error(const error_record *r, int64_t i)
{
    return r->sums[i].largest * unit_of_element(r, i);
}

static double element_limit(const limit_test *t, int64_t i)
{
    const moments *const m = t->moments;
    const element_moments *const e = &m->elements[i];
    const double own =
        allowed_variance(t, squared(e->value), e->sensitivity, tolcal_reference_noise(m, i));
    return ELEMENT_FACTOR * sqrt(larger(own, t->least) + approximation_of(m, e));
}

/* Few elements come near the least that any is allowed, and only those need their own limit. */
static bool is_over_its_limit(const limit_test *t, int64_t i)
{
    const double error = largest_error(t->moments->record, i);
    return squared(error) > squared(ELEMENT_FACTOR) * t->least && error > element_limit(t, i);
}

static limit_sums sum_place(const limit_test *t, const place *p)
{
    const moments *const m = t->moments;
    const error_record *const r = m->record;
    limit_sums s = {0};
    for (member at = first_member(p); at.index < r->shape.count; next_member(p, &at)) {
        const element_moments *const e = &m->elements[at.index];
        if (!takes_part(e) || (t->skips_strays && is_over_its_limit(t, at.index)))
            continue;
        s.count++;
        s.errors += total_square(e, r->runs);
        s.given += squared(error_in_run(r, 0, at.index));
        s.bias += bias_square(e, r->runs);
        s.values += squared(e->value);
        s.sensitivities += e->sensitivity;
        s.references += m->is_reference_noisy ? tolcal_reference_noise(m, at.index) : e->reference;
        s.approximations += approximation_of(m, e);
    }
    return s;
}

/* Returns the errors over the most that passes. The RMS of k normal values strays above its level
 * by about a normal deviate over sqrt(2 k). */
static double test_line_limit(const limit_test *t, const place *p, double normal,
                              limit_result *result)
{
    const int runs = t->moments->record->runs;
    const limit_sums s = sum_place(t, p);
    if (!(s.count > 0))
        return 0;
    const double own = allowed_variance(t, s.values, s.sensitivities, s.references);
    const double stated = squared(t->moments->allowances.approximation) * s.values;
    double limit = sqrt(larger(own + stated, SMALLEST_VARIANCE));
    if (p->partition.kind != PLACE_WHOLE)
        limit = LINE_FACTOR * sqrt(larger(own, s.count * t->least) + s.approximations);
    const double nudged = sqrt(s.errors) / (limit * (1 + normal / sqrt(2 * runs * s.count)));
    const double given = sqrt(s.given) / (limit * (GIVEN_RUN_FACTOR + normal / sqrt(2 * s.count)));
    const double excess = larger(nudged, given);
    const double size = sqrt((given > nudged ? s.given : s.errors) / s.count);
    result->finding = (finding){
        .place = *p, .size = size, .allowed = size / excess, .values = sqrt(s.values / s.count)};
    result->bias_share = given > nudged ? 0 : s.bias / s.errors;
    return excess;
}

static double test_element_limit(const limit_test *t, const place *p, limit_result *result)
{
    const error_record *const r = t->moments->record;
    const element_moments *const e = &t->moments->elements[p->number];
    if (!takes_part(e) || !is_over_its_limit(t, p->number))
        return 0;
    const double size = largest_error(r, p->number);
    const double allowed = element_limit(t, p->number);
    result->finding =
        (finding){.place = *p, .size = size, .allowed = allowed, .values = fabs(e->value)};
    result->bias_share = bias_square(e, r->runs) / total_square(e, r->runs);
    return size / allowed;
}

static limit_result test_limit_of(const limit_test *t, partition part, double chance)
{
    const double normal = normal_bound(chance / (double)part.count);
    limit_result worst = {0};
    limit_result one = {0};
    double largest = 0;
    int64_t failures = 0;
    for (place p = {.partition = part}; p.number < part.count; p.number++) {
        const double excess = part.kind == PLACE_ELEMENT ? test_element_limit(t, &p, &one)
                                                         : test_line_limit(t, &p, normal, &one);
        failures += excess > 1;
        if (excess > 1 && excess > largest)
            worst = one;
        largest = larger(excess, largest);
    }
    worst.finding.others = max_i64(failures - 1, 0);
    worst.headroom = 1 / largest;
    return worst;
}

static void express_in_bits(const limit_test *t, const place *whole, limit_result *result)
{
    const limit_sums s = sum_place(t, whole);
    const noise_rates at_no_bits = tolcal_rates_at(0);
    const double scale = variance_at(&at_no_bits, s.values, s.sensitivities);
    const double allowed = allowed_variance(t, s.values, s.sensitivities, s.references);
    result->bits = s.errors > 0 ? log2(scale / s.errors) / 2 : HUGE_VAL;
    result->least_bits = allowed > 0 ? log2(scale / allowed) / 2 : HUGE_VAL;
}

limit_result tolcal_test_limit(const moments *m, noise_rates rates, double chance)
{
    limit_test t = {.moments = m, .rates = rates};
    t.least = larger(allowed_variance(&t, m->usual_value, m->usual_sensitivity, m->usual_reference),
                     SMALLEST_VARIANCE);
    partition partitions[MOST_PARTITIONS];
    const int count = tolcal_partitions(&m->record->shape, partitions);
    const limit_result elements = test_limit_of(&t, partitions[count - 1], 1);
    limit_result worst = elements;
    express_in_bits(&t, &(place){.partition = partitions[0]}, &worst);
    t.skips_strays = elements.headroom < 1 && elements.finding.others < m->count / STRAY_RARITY;
    worst.are_strays = t.skips_strays;
    for (int i = 0; i < count - 1; i++) {
        const limit_result lines = test_limit_of(&t, partitions[i], chance / count);
        worst.headroom = fmin(worst.headroom, lines.headroom);
        if (lines.headroom < 1) { /* the widest kind that fails is the one to name */
            worst.finding = lines.finding;
            worst.bias_share = lines.bias_share;
            worst.are_strays = false;
            break;
        }
    }
    return worst;
}
