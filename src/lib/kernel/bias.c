/* The tests for bias: errors that last.
 *
 * In a place of n elements, let e_1 ... e_R be the runs' errors as vectors, each element divided by
 * the deviation to expect there, and m their mean. If nothing lasts, the e_r are independent, with
 * mean 0 and some covariance C: errors may be shared along a row in any way. Then |m|^2 is near
 * tr(C) / R, and |m| strays from the root of that by a normal deviate times its gradient, which is
 * the runs' deviation along m, over sqrt(R). For normal errors m is independent of the e_r - m, so
 * that deviation's estimate s has R - 1 degrees of freedom, whatever C is. A place fails if
 *
 *     |m|^2 > (sqrt(tr(C) / R) + t s / sqrt(R))^2 + allowance
 *
 * with t Student's quantile. Where all of a place's errors are one shared draw, this is Student's
 * test itself; the more they are independent, the further the true rate is below the stated one.
 * The chance of a false alarm is divided among the kinds of place, and then among the places.
 *
 * The allowance is for roundings that the nudges did not draw afresh. */
#include "lib/kernel/bias.h"

#include "core/curve.h"
#include "lib/judge/spread.h"

/* These shares of the noise's variance may last. A line has more room than the whole array, since
 * its elements may share a factor that was rounded alike in several runs. */
#define WHOLE_SHARE 0.25      /* MEASURED */
#define LINE_SHARE 0.75       /* MEASURED */
#define TREND_SHARE 0.04      /* MEASURED */
#define OUTWEIGHING_SHARE 1.0 /* at which the bias is as large as the noise */
/* Beside those, any one element may keep a rounding error of this many deviations in every run.
 * Half a step is sqrt(3) of them, and a step may be twice the usual one. */
#define STUCK_DEVIATIONS 4
/* An outlier is that far off, for a kernel that is as noisy as its reference allows. */
#define OUTLIER_DEVIATIONS (REFERENCE_FACTOR * STUCK_DEVIATIONS)
/* In choosing which place to name, one element gives no more evidence than this, in variances. */
#define MOST_EVIDENCE (STUCK_DEVIATIONS * STUCK_DEVIATIONS)
#define TRENDS 2

/* Sums over a place's elements, of squares divided by each one's pooled variance. */
typedef struct {
    double count, means, noise, reference, allowance, constants, sensitivity;
    double weights, values, approximation;
    double along[MOST_NUDGED_RUNS + 1]; /* each run's errors, times the direction tested */
} place_sums;

/* A test's quantile over sqrt(R): for the runs so far, and for as many as there can be. */
typedef struct {
    double now, last;
    double normal; /* the normal quantile at the same chance */
} quantiles;

static quantiles quantiles_at(int runs, double chance)
{
    return (quantiles){tolcal_student(runs - 1, chance) / sqrt(runs),
                       tolcal_student(MOST_NUDGED_RUNS - 1, chance) / sqrt(MOST_NUDGED_RUNS),
                       normal_bound(chance)};
}

static void add_element(place_sums *s, const moments *m, const element_moments *e)
{
    const double weight = 1 / e->pooled_variance;
    s->count++;
    s->means += weight * e->mean * e->mean;
    s->noise += weight * e->noise;
    s->reference += weight * e->reference;
    s->allowance += weight * e->bias_allowance;
    s->constants += weight * constants_of(m, e);
    s->weights += weight;
    s->values += weight * squared(e->value);
    s->approximation += weight * approximation_of(m, e);
    s->sensitivity += weight * e->sensitivity;
}

static void add_along(place_sums *s, const moments *m, int64_t i, double direction)
{
    const double per_unit = direction * unit_of_element(m->record, i);
    for (int run = 1; run <= m->record->runs; run++)
        s->along[run] += per_unit * m->record->errors[run][i];
}

static double deviation_along(const place_sums *s, int runs)
{
    double mean = 0;
    double squares = 0;
    for (int run = 1; run <= runs; run++)
        mean += s->along[run] / runs;
    for (int run = 1; run <= runs; run++)
        squares += squared(s->along[run] - mean);
    return sqrt(squares / (runs - 1));
}

/* Whether the first check would have failed this element in most runs. The mean square does not
 * tell a lasting error from noise, so choosing by it favours neither. */
static bool is_outlier(const moments *m, const element_moments *e)
{
    const double usual = squared(OUTLIER_DEVIATIONS) * e->reference + constants_of(m, e) +
                         squared(ELEMENT_FACTOR) * approximation_of(m, e);
    return takes_part(e) && total_square(e, m->record->runs) > usual;
}

bool tolcal_is_member(const moments *m, const place *p, int64_t i)
{
    if (p->partition.kind == PLACE_OUTLIERS)
        return is_outlier(m, &m->elements[i]);
    return takes_part(&m->elements[i]);
}

/* How much of the mean's square may be roundings that last, or the caller's approximation. */
static double allowed_square(const moments *m, const place_sums *s, const place *p, double share,
                             double normal)
{
    const double stuck = squared(STUCK_DEVIATIONS);
    double by_reference = s->allowance * squared(1 + normal / sqrt(s->count)) + s->constants;
    double by_caller = squared(m->allowances.approximation) * m->values * s->weights;
    if (p->partition.kind != PLACE_WHOLE) { /* its elements may all share one unlucky rounding */
        by_reference += stuck_variance(m, s->values, s->sensitivity) * (squared(LINE_FACTOR) - 1);
        by_caller = s->approximation * (squared(LINE_FACTOR) + squared(ELEMENT_FACTOR) / s->count);
    }
    /* Outliers must be noise by their own showing, so their neighbours' noise does not count. */
    if (p->partition.kind == PLACE_OUTLIERS)
        return by_reference + by_caller + OUTWEIGHING_SHARE * s->noise + stuck * s->reference;
    return by_reference + by_caller + share * larger(s->noise, s->reference) +
           stuck * larger(s->noise / s->count, 1);
}

/* The length of a place's mean error, over three limits. */
typedef struct {
    double over_allowance; /* with no room for chance */
    double now, last;      /* as the quantiles are */
} excesses;

static excesses test_place(const moments *m, const place *p, double share, const quantiles *t)
{
    const int64_t end = m->record->shape.count;
    const int runs = m->record->runs;
    place_sums s = {0};
    for (member at = first_member(p); at.index < end; next_member(p, &at))
        if (tolcal_is_member(m, p, at.index))
            add_element(&s, m, &m->elements[at.index]);
    if (!(s.count > 0))
        return (excesses){0};
    /* An output that is small because its terms cancel is an outlier by any rounding of theirs. */
    if (p->partition.kind == PLACE_OUTLIERS)
        s.constants += m->rates.per_sensitivity / INPUT_ROUNDINGS * s.sensitivity;
    const double allowance = sqrt(allowed_square(m, &s, p, share, t->normal));
    const double usual = sqrt(s.noise / runs);
    if (s.means <= usual * usual + allowance * allowance)
        return (excesses){0};

    const double length = sqrt(s.means);
    for (member at = first_member(p); at.index < end; next_member(p, &at)) {
        const element_moments *const e = &m->elements[at.index];
        if (tolcal_is_member(m, p, at.index))
            add_along(&s, m, at.index, e->mean / e->pooled_variance / length);
    }
    const double deviation = deviation_along(&s, runs);
    return (excesses){length / hypot(usual, allowance),
                      length / hypot(usual + t->now * deviation, allowance),
                      length / hypot(usual + t->last * deviation, allowance)};
}

/* Describes a place, and returns how well it fits the errors: it should hold many that last, and
 * little else. No one error, however large, speaks for all the rest. */
static double describe_place(const moments *m, const place *p, double excess, finding *found)
{
    double count = 0;
    double evidence = 0;
    double largest = 0;
    *found = (finding){.place = *p};
    for (member at = first_member(p); at.index < m->record->shape.count; next_member(p, &at)) {
        const element_moments *const e = &m->elements[at.index];
        if (!tolcal_is_member(m, p, at.index))
            continue;
        count++;
        const double square = e->mean * e->mean / e->pooled_variance;
        evidence += square / (1 + square / MOST_EVIDENCE) - 1.0 / m->record->runs;
        found->size += bias_square(e, m->record->runs);
        found->values += e->value * e->value;
        if (p->partition.kind == PLACE_OUTLIERS && fabs(e->mean) > largest) {
            largest = fabs(e->mean);
            found->place.number = at.index;
        }
    }
    found->size = sqrt(larger(found->size, 0) / count);
    found->values = sqrt(found->values / count);
    found->allowed = found->size / excess;
    return evidence / sqrt(count);
}

/* The place that proves an error need not be the one that fits it best: one element that is always
 * zero varies too much to fail by itself, and may fail its row. */
typedef struct {
    bool is_proven;
    double fit;
    finding best;
} place_search;

static void test_partition(const moments *m, partition part, double share, double chance, look *l,
                           place_search *search)
{
    const quantiles t = quantiles_at(m->record->runs, chance / (double)part.count);
    int64_t suspects = 0;
    bool has_best = false;
    for (place p = {.partition = part}; p.number < part.count; p.number++) {
        const excesses excess = test_place(m, &p, share, &t);
        if (!(excess.over_allowance > 1))
            continue;
        search->is_proven |= excess.now > 1;
        l->wants_more |= excess.last > 1;
        suspects++;
        finding found;
        const double fit = describe_place(m, &p, excess.over_allowance, &found);
        if (fit > search->fit) {
            search->fit = fit;
            search->best = found;
            has_best = true;
        }
    }
    if (has_best)
        search->best.others = suspects - 1;
}

/* A gain or an offset lies in a direction that is known beforehand. Almost none of the roundings
 * that last lie along it, so it shows even where it is far smaller than the noise. Returns the
 * smallest that would fail. */
static double test_trend(const moments *m, place_kind kind, double share, double chance, look *l,
                         finding *found)
{
    const int runs = m->record->runs;
    place_sums s = {0};
    double squares = 0; /* of the direction */
    double own = 0;
    double plain = 0;
    for (int64_t i = 0; i < m->record->shape.count; i++) {
        const element_moments *const e = &m->elements[i];
        if (!takes_part(e))
            continue;
        const double direction = kind == PLACE_GAIN ? e->value : 1;
        add_element(&s, m, e);
        add_along(&s, m, i, direction / e->pooled_variance);
        squares += direction * direction / e->pooled_variance;
        own += direction / e->pooled_variance * e->mean;
        plain += direction / e->pooled_variance * e->plain;
    }
    if (!(squares > 0))
        return INFINITY;
    const quantiles t = quantiles_at(runs, chance);
    const double stuck = STUCK_DEVIATIONS * STUCK_DEVIATIONS * larger(s.noise / s.count, 1) +
                         t.normal * t.normal * s.allowance / s.count;
    const double explained = share * larger(s.noise, s.reference) + stuck + s.constants;
    const double relative = m->allowances.stuck_trend + squared(m->allowances.approximation);
    const double stated = kind == PLACE_GAIN ? relative : relative * m->values;
    const double allowance = fabs(plain) / squares + sqrt(explained / squares + stated);
    const double deviation = deviation_along(&s, runs) / squares;
    const double size = fabs(own) / squares;
    const double limit = hypot(t.now * deviation, allowance);
    const double last_limit = hypot(t.last * deviation, allowance);
    const double unit = kind == PLACE_GAIN ? sqrt(m->values) : 1;
    l->wants_more |= size > last_limit;
    if (size > limit && !found->place.partition.kind)
        *found = (finding){.place.partition.kind = kind,
                           .size = size * unit,
                           .allowed = allowance * unit,
                           .values = sqrt(m->values)};
    /* Enough to fail in spite of what is there already, and of 3 deviations of luck. */
    return last_limit + fmin(size, last_limit) + 3 * deviation / sqrt(runs);
}

bias_result tolcal_test_bias(const moments *m, bool is_too_noisy, look *l)
{
    partition partitions[MOST_PARTITIONS + 1];
    int count = tolcal_partitions(&m->record->shape, partitions);
    partitions[count++] = (partition){PLACE_OUTLIERS, 0, m->record->shape.count, 1};
    const double chance = l->chance / (count + TRENDS);
    const double least_share = is_too_noisy ? OUTWEIGHING_SHARE : 0;
    place_search search = {.fit = -INFINITY};
    for (int i = 0; i < count; i++) {
        const place_kind kind = partitions[i].kind;
        const double usual_share = kind == PLACE_WHOLE ? WHOLE_SHARE : LINE_SHARE;
        const double share =
            larger(usual_share * (1 + m->allowances.noise_share / WHOLE_SHARE), least_share);
        const double members = (double)ceil_div(m->record->shape.count, partitions[i].count);
        /* Outliers would fit any error best, and say least of where it is. */
        if (search.is_proven &&
            (kind == PLACE_OUTLIERS || search.fit > MOST_EVIDENCE * sqrt(members)))
            continue;
        test_partition(m, partitions[i], share, chance, l, &search);
    }
    bias_result result = {0};
    if (search.is_proven)
        result.finding = search.best;
    const double trend_share = larger(TREND_SHARE, least_share);
    result.resolution = test_trend(m, PLACE_GAIN, trend_share, chance, l, &result.finding);
    test_trend(m, PLACE_OFFSET, trend_share, chance, l, &result.finding);
    return result;
}

double tolcal_bias_share(const moments *m, const place *p)
{
    const place_kind kind = p->partition.kind;
    const bool is_scattered = kind == PLACE_GAIN || kind == PLACE_OFFSET || kind == PLACE_OUTLIERS;
    const place whole = whole_array(&m->record->shape);
    const place *const in = is_scattered ? &whole : p;
    double bias = 0;
    double total = 0;
    for (member at = first_member(in); at.index < m->record->shape.count; next_member(in, &at)) {
        const element_moments *const e = &m->elements[at.index];
        if (!takes_part(e))
            continue;
        const double weight = kind == PLACE_OUTLIERS ? 1 : 1 / e->pooled_variance;
        bias += weight * (bias_square(e, m->record->runs) - e->bias_allowance);
        total += weight * total_square(e, m->record->runs);
    }
    return bias > 0 ? bias / total : 0;
}

/* At worst a place's errors are one shared draw, and the given run's over the RMS of the others'
 * has Student's distribution. */
finding tolcal_test_given_run(const moments *m, look *l)
{
    const error_record *const r = m->record;
    const double chance = l->chance / (double)r->shape.count;
    const double now = tolcal_student(r->runs - 1, chance);
    const double last = tolcal_student(MOST_NUDGED_RUNS - 1, chance);
    finding found = {0};
    int64_t failures = 0;
    double worst = 1;
    for (int64_t i = 0; i < r->shape.count; i++) {
        const element_moments *const e = &m->elements[i];
        if (isnan(r->sums[i].given))
            continue;
        const double error =
            smaller(fabsf(r->errors[0][i]), r->sums[i].largest) * unit_of_element(r, i);
        const double rounding = step_at(r->format, r->sums[i].given);
        const double usual =
            sqrt(larger(total_square(e, r->runs), e->pooled_variance) + constants_of(m, e));
        const double allowed = rounding + now * usual;
        l->wants_more |= error > rounding + last * usual;
        failures += error > allowed;
        if (error > worst * allowed) {
            worst = error / allowed;
            found = (finding){.place = one_element(&r->shape, i),
                              .size = error,
                              .allowed = allowed,
                              .values = fabs(r->sums[i].given)};
        }
    }
    found.others = max_i64(failures - 1, 0);
    return found;
}
