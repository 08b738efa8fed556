/* The limit on noise. It is put on the errors as they are, and not only on what varies of them, so
 * that a mistake that the nudges happen to scramble is bounded too. */
#include "lib/kernel/limit.h"

#include "core/curve.h"

/* A type explains so many roundings of the result, and so many of every input. The second kind is
 * what a backward stable algorithm has: where terms cancel, it is far more than the first.
 *
 * These are measured. In tests/bench/outside_scoreboard.py, the noisiest kernels are the delta
 * rule's gradients, with two thirds of the variance that they allow. More would pass more of the
 * 16-bit accumulators in tests/bench/fused_scoreboard.py. */
#define RESULT_ROUNDINGS 4.5
#define INPUT_ROUNDINGS 2
/* A reference that stays in 16 bits has shown which operands it rounds, and its noise includes
 * them. A few outputs may all be small by luck, and then only the inputs tell the size of their
 * terms. */
#define NARROW_INPUT_ROUNDINGS 0.3
#define FEW_OUTPUTS 16
/* A kernel may be this many times as noisy as its reference, whatever its types. */
#define REFERENCE_FACTOR 2
/* The limit describes a whole array. One line may be this much over it, and one element in one run
 * this much: 6 deviations of a normal error, at a line's level. */
#define LINE_FACTOR 1.75
#define ELEMENT_FACTOR (6 * LINE_FACTOR)
#define STRAY_RARITY 64 /* at most one element in so many is over that, if they are strays */
/* The given run is one draw, whose errors may all be shared. */
#define GIVEN_RUN_FACTOR 1.5
/* A small value may be as noisy as the RMS one, since it is often a sum of terms of that size. If a
 * few huge values decide the RMS, this many times the median takes its place. */
#define MEDIAN_FACTOR 4

/* An element's limit, as a variance, is these multiples of its moments; or the reference's. */
typedef struct {
    const moments *moments;
    double per_value, per_sensitivity;
    double least;      /* for a line or an element */
    bool skips_strays; /* elements that are over their own limit count in no line */
} noise_limit;

static double value_square_of(const element_moments *e)
{
    return e->value * e->value;
}

static double sensitivity_of(const element_moments *e)
{
    return e->sensitivity;
}

static double reference_of(const element_moments *e)
{
    return e->reference;
}

static double mean_moment(const moments *m, double (*field)(const element_moments *e))
{
    double sum = 0;
    for (int64_t i = 0; i < m->record->shape.count; i++)
        sum += field(&m->elements[i]);
    return sum / (double)max_i64(m->count, 1);
}

static double usual_moment(const moments *m, double (*field)(const element_moments *e))
{
    const double mean = mean_moment(m, field);
    const double median = tolcal_typical_moment(m, field);
    return median > 0 ? smaller(mean, MEDIAN_FACTOR * MEDIAN_FACTOR * median) : mean;
}

static double by_types(const noise_limit *limit, double value_square, double sensitivity)
{
    return limit->per_value * value_square + limit->per_sensitivity * sensitivity;
}

static double by_reference(double reference)
{
    return REFERENCE_FACTOR * REFERENCE_FACTOR * reference;
}

static noise_limit limit_for(const moments *m, double bits, bool is_narrow)
{
    const double rounding = ROUNDING_VARIANCE * exp2(-2 * bits);
    const double luck = FEW_OUTPUTS / (FEW_OUTPUTS + (double)m->count);
    const double inputs =
        is_narrow ? larger(NARROW_INPUT_ROUNDINGS, luck * INPUT_ROUNDINGS) : INPUT_ROUNDINGS;
    return (noise_limit){m, RESULT_ROUNDINGS * rounding, inputs * rounding, 0, false};
}

static double element_limit(const noise_limit *limit, const element_moments *e)
{
    const double own =
        larger(by_types(limit, value_square_of(e), e->sensitivity), by_reference(e->reference));
    return ELEMENT_FACTOR * sqrt(larger(own, limit->least));
}

/* Sums of squares over a place. */
typedef struct {
    double count, errors, given, lasting;
    double values, sensitivities, references;
} limit_sums;

static limit_sums sum_place(const noise_limit *limit, const place *p)
{
    const moments *const m = limit->moments;
    const error_record *const r = m->record;
    limit_sums s = {0};
    for (member at = first_member(p); at.index < r->shape.count; next_member(p, &at)) {
        const element_moments *const e = &m->elements[at.index];
        if (!(e->level > 0))
            continue;
        if (limit->skips_strays && r->sums[at.index].largest > element_limit(limit, e))
            continue;
        s.count++;
        s.errors += total_square(e, r->runs);
        s.given += pow(r->errors[0][at.index], 2);
        s.lasting += e->mean * e->mean - e->noise / r->runs;
        s.values += e->value * e->value;
        s.sensitivities += e->sensitivity;
        s.references += e->reference;
    }
    return s;
}

/* These two return the errors over the most that passes. The RMS of k normal values strays above
 * its level by about a normal deviate over sqrt(2 k). */
static double test_line_limit(const noise_limit *limit, const place *p, double normal,
                              limit_result *result)
{
    const int runs = limit->moments->record->runs;
    const limit_sums s = sum_place(limit, p);
    if (!(s.count > 0))
        return 0;
    const double own =
        larger(by_types(limit, s.values, s.sensitivities), by_reference(s.references));
    double level = sqrt(larger(own, SMALLEST_VARIANCE));
    if (p->partition.kind != PLACE_WHOLE)
        level = LINE_FACTOR * sqrt(larger(own, s.count * limit->least));
    const double nudged = sqrt(s.errors) / (level * (1 + normal / sqrt(2 * runs * s.count)));
    const double given = sqrt(s.given) / (level * (GIVEN_RUN_FACTOR + normal / sqrt(2 * s.count)));
    const double excess = larger(nudged, given);
    const double size = sqrt((given > nudged ? s.given : s.errors) / s.count);
    result->finding = (finding){*p, 0, size, size / excess, sqrt(s.values / s.count)};
    result->lasting_share = given > nudged ? 0 : s.lasting / s.errors;
    return excess;
}

static double test_element_limit(const noise_limit *limit, const place *p, limit_result *result)
{
    const error_record *const r = limit->moments->record;
    const element_moments *const e = &limit->moments->elements[p->number];
    const double size = r->sums[p->number].largest;
    if (!(e->level > 0))
        return 0;
    const double allowed = element_limit(limit, e);
    result->finding = (finding){*p, 0, size, allowed, fabs(e->value)};
    result->lasting_share = (e->mean * e->mean - e->noise / r->runs) / total_square(e, r->runs);
    return size / allowed;
}

static limit_result test_limit_of(const noise_limit *limit, partition part, double chance)
{
    const double normal = normal_bound(chance / (double)part.count);
    limit_result worst = {0};
    double largest = 0;
    int64_t failures = 0;
    for (place p = {part, 0}; p.number < part.count; p.number++) {
        limit_result one = {0};
        const double excess = part.kind == PLACE_ELEMENT ? test_element_limit(limit, &p, &one)
                                                         : test_line_limit(limit, &p, normal, &one);
        failures += excess > 1;
        if (excess > 1 && excess > largest)
            worst = one;
        largest = larger(excess, largest);
    }
    worst.finding.others = max_i64(failures - 1, 0);
    worst.headroom = 1 / largest;
    return worst;
}

static void express_in_bits(const noise_limit *limit, const place *whole, limit_result *result)
{
    const limit_sums s = sum_place(limit, whole);
    const noise_limit at_no_bits = limit_for(limit->moments, 0, false);
    const double scale = by_types(&at_no_bits, s.values, s.sensitivities);
    const double allowed =
        larger(by_types(limit, s.values, s.sensitivities), by_reference(s.references));
    result->bits = s.errors > 0 ? log2(scale / s.errors) / 2 : HUGE_VAL;
    result->least_bits = allowed > 0 ? log2(scale / allowed) / 2 : HUGE_VAL;
}

limit_result tolcal_test_limit(const moments *m, const standard *s, double chance)
{
    noise_limit limit = limit_for(m, s->bits, s->is_narrow);
    const double usual =
        by_types(&limit, usual_moment(m, value_square_of), usual_moment(m, sensitivity_of));
    limit.least =
        larger(larger(usual, by_reference(usual_moment(m, reference_of))), SMALLEST_VARIANCE);
    partition partitions[MOST_PARTITIONS];
    const int count = tolcal_partitions(&m->record->shape, partitions);
    const limit_result elements = test_limit_of(&limit, partitions[count - 1], 1);
    const bool has_strays = elements.headroom < 1;
    limit_result worst = elements;
    express_in_bits(&limit, &(place){partitions[0], 0}, &worst);
    limit.skips_strays = has_strays && elements.finding.others < m->count / STRAY_RARITY;
    worst.are_strays = limit.skips_strays;
    for (int i = 0; i < count - 1; i++) {
        const limit_result lines = test_limit_of(&limit, partitions[i], chance / count);
        worst.headroom = fmin(worst.headroom, lines.headroom);
        if (lines.headroom < 1) { /* the widest kind that fails is the one to name */
            worst.finding = lines.finding;
            worst.lasting_share = lines.lasting_share;
            worst.are_strays = false;
            break;
        }
    }
    return worst;
}
