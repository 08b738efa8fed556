/* The limit on noise. It is put on the errors as they are, and not only on what varies of them, so
 * that a mistake that the nudges happen to scramble is bounded too. */
#include "lib/judge/nudge/limit.h"

#include "core/curve.h"

/* A kernel may be this many times as noisy as its reference, whatever its types. */
#define REFERENCE_FACTOR 2
/* The limit describes a whole array. One line may be this much over it, as one whose terms cancel
 * is, and one element in one run this much: 6 deviations of a normal error, at nearly twice the
 * level. */
#define LINE_FACTOR 2.5
#define ELEMENT_FACTOR 10
/* A small value may be as noisy as the RMS one, since it is often a sum of terms of that size. If a
 * few huge values decide the RMS, this many times the median takes its place. */
#define MEDIAN_FACTOR 4

typedef struct {
    const moments *moments;
    double per_scale;
    double least; /* the limit of a small value, as a variance */
} noise_limit;

static double limit_at(const noise_limit *limit, const element_moments *e)
{
    const double by_reference = REFERENCE_FACTOR * REFERENCE_FACTOR * e->reference;
    return larger(limit->per_scale * e->scale, by_reference);
}

static double scale_of(const element_moments *e)
{
    return e->scale;
}

static double reference_of(const element_moments *e)
{
    return e->reference;
}

static double usual_moment(const moments *m, double (*field)(const element_moments *e))
{
    double mean = 0;
    for (int64_t i = 0; i < m->record->shape.count; i++)
        mean += field(&m->elements[i]) / (double)max_i64(m->count, 1);
    const double median = tolcal_typical_moment(m, field);
    return median > 0 ? smaller(mean, MEDIAN_FACTOR * MEDIAN_FACTOR * median) : mean;
}

/* Sums over a place. The first four are of squares divided by each element's limit, or the least.
 */
typedef struct {
    double errors, given, limits, lasting;
    double count, plain_errors, plain_given, values;
} limit_sums;

static limit_sums sum_place(const noise_limit *limit, const place *p)
{
    const error_record *const r = limit->moments->record;
    limit_sums s = {0};
    for (member at = first_member(p); at.index < r->shape.count; next_member(p, &at)) {
        const element_moments *const e = &limit->moments->elements[at.index];
        if (!(e->level > 0))
            continue;
        const double own = limit_at(limit, e);
        const double weight = 1 / larger(own, limit->least);
        const double given = pow(r->errors[0][at.index], 2);
        s.errors += weight * total_square(e, r->runs);
        s.given += weight * given;
        s.limits += weight * own;
        s.lasting += weight * (e->mean * e->mean - e->noise / r->runs);
        s.count++;
        s.plain_errors += total_square(e, r->runs);
        s.plain_given += given;
        s.values += e->value * e->value;
    }
    return s;
}

/* Returns the errors over the most that passes. The RMS of k normal values strays above its level
 * by at most a normal deviate over sqrt(k), and by that over sqrt(2 k) as k grows. The given run,
 * which is one alone, is taken to share its errors as a line does. */
static double test_limit_in(const noise_limit *limit, const place *p, double normal,
                            limit_result *result)
{
    const int runs = limit->moments->record->runs;
    const limit_sums s = sum_place(limit, p);
    if (!(s.count > 0))
        return 0;
    const bool is_whole = p->partition.count == 1;
    const double level = is_whole ? sqrt(s.limits) : LINE_FACTOR * sqrt(s.count);
    const double nudged = sqrt(s.errors) / (level * (1 + normal / sqrt(2 * runs * s.count)));
    const double given = sqrt(s.given) / (level * (1.5 + normal / sqrt(2 * s.count)));
    const double excess = fmax(fmax(nudged, given), 0);
    const double size = sqrt((given > nudged ? s.plain_given : s.plain_errors) / s.count);
    result->finding = (finding){*p, 0, size, size / excess, sqrt(s.values / s.count)};
    result->lasting_share = given > nudged ? 0 : s.lasting / s.errors;
    return excess;
}

static double test_limit_at(const noise_limit *limit, const place *p, limit_result *result)
{
    const error_record *const r = limit->moments->record;
    const element_moments *const e = &limit->moments->elements[p->number];
    const double size = r->sums[p->number].largest;
    if (!(e->level > 0))
        return 0;
    const double allowed = ELEMENT_FACTOR * sqrt(larger(limit_at(limit, e), limit->least));
    result->finding = (finding){*p, 0, size, allowed, fabs(e->value)};
    result->lasting_share = (e->mean * e->mean - e->noise / r->runs) / total_square(e, r->runs);
    return size / allowed;
}

static double bits_of_noise(const moments *m)
{
    const double least = larger(usual_moment(m, scale_of), SMALLEST_VARIANCE);
    double errors = 0;
    double scales = 0;
    for (int64_t i = 0; i < m->record->shape.count; i++) {
        const element_moments *const e = &m->elements[i];
        const double weight = 1 / larger(e->scale, least);
        errors += weight * total_square(e, m->record->runs);
        scales += weight * e->scale;
    }
    return errors > 0 ? log2(scales / errors) / 2 : INFINITY;
}

limit_result tolcal_test_limit(const moments *m, double bits, double chance)
{
    const double per_scale = exp2(-2 * bits);
    const double least =
        larger(per_scale * usual_moment(m, scale_of),
               REFERENCE_FACTOR * REFERENCE_FACTOR * usual_moment(m, reference_of));
    const noise_limit limit = {m, per_scale, larger(least, SMALLEST_VARIANCE)};
    partition partitions[MOST_PARTITIONS];
    const int count = tolcal_partitions(&m->record->shape, partitions);
    limit_result worst = {0};
    /* The widest kind of place that fails is the one to name. */
    for (int i = 0; i < count && !worst.finding.place.partition.kind; i++) {
        const partition part = partitions[i];
        const double normal = normal_bound(chance / count / (double)part.count);
        double largest = 1;
        int64_t failures = 0;
        for (place p = {part, 0}; p.number < part.count && part.kind != PLACE_STRETCH; p.number++) {
            limit_result one = {0};
            const double excess = part.kind == PLACE_ELEMENT
                                      ? test_limit_at(&limit, &p, &one)
                                      : test_limit_in(&limit, &p, normal, &one);
            failures += excess > 1;
            if (excess > largest) {
                largest = excess;
                worst = one;
            }
        }
        worst.finding.others = max_i64(failures - 1, 0);
    }
    worst.bits = bits_of_noise(m);
    return worst;
}
