/* The tests for errors that last.
 *
 * In a place of n elements, let e_1 ... e_R be the runs' errors as vectors, each element divided by
 * the deviation to expect there, and m their mean. If nothing lasts, the e_r are independent, with
 * mean 0 and some covariance C: errors may be shared along a row in any way. Then |m|^2 is near
 * tr(C) / R, and |m| strays from the root of that by a normal deviate times its gradient, which is
 * the runs' deviation along m, over sqrt(R). For normal errors m is independent of the e_r - m, so
 * that deviation's estimate s has R - 1 degrees of freedom, whatever C is. A place fails if
 *
 *     |m|^2 > (sqrt(tr(C) / R) + t s / sqrt(R))^2 + excused
 *
 * with t Student's quantile. Where all of a place's errors are one shared draw, this is Student's
 * test itself; the more they are independent, the further the true rate is below the stated one.
 * The chance of a false alarm is divided among the kinds of place, and then among the places.
 *
 * `excused` is for roundings that the nudges did not draw afresh. */
#include "lib/kernel/bias.h"

#include "core/curve.h"
#include "lib/judge/spread.h"

/* These shares of the noise's variance may last. The correct kernels of tests/bench/outside and
 * tests/bench/fused stay under them. A line has more room than the whole array, since its elements
 * may share a factor that was rounded alike in several runs. */
#define WHOLE_SHARE 0.25
#define LINE_SHARE 0.75
#define TREND_SHARE 0.04
#define OUTWEIGHING_SHARE 1.0
/* Beside those, any one element may keep a rounding error of this many deviations in every run.
 * Half a step is sqrt(3) of them, and a step may be twice the usual one. */
#define STUCK_DEVIATIONS 4
#define OUTLIER_DEVIATIONS 8 /* of the reference's noise */
#define MOST_EVIDENCE 16     /* that one element gives for a place, in variances */
#define TRENDS 2

/* Sums over a place's elements, of squares divided by each one's level. */
typedef struct {
    double count, means, noise, reference, excused, constants, sensitivity;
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

static void add_element(place_sums *s, const element_moments *e)
{
    const double weight = 1 / e->level;
    s->count++;
    s->means += weight * e->mean * e->mean;
    s->noise += weight * e->noise;
    s->reference += weight * e->reference;
    s->excused += weight * e->excused;
    s->constants += weight * e->constants;
    s->sensitivity += weight * e->sensitivity;
}

static void add_along(place_sums *s, const moments *m, int64_t i, double direction)
{
    for (int run = 1; run <= m->record->runs; run++)
        s->along[run] += direction * m->record->errors[run][i];
}

static double deviation_along(const place_sums *s, int runs)
{
    double mean = 0;
    double squares = 0;
    for (int run = 1; run <= runs; run++)
        mean += s->along[run] / runs;
    for (int run = 1; run <= runs; run++)
        squares += pow(s->along[run] - mean, 2);
    return sqrt(squares / (runs - 1));
}

/* Whether the first check would have failed this element in most runs. The mean square does not
 * tell a lasting error from noise, so choosing by it favours neither. */
static bool is_outlier(const element_moments *e, int runs)
{
    const double usual = OUTLIER_DEVIATIONS * OUTLIER_DEVIATIONS * e->reference + e->constants;
    return e->level > 0 && total_square(e, runs) > usual;
}

static bool is_member(const moments *m, const place *p, int64_t i)
{
    if (p->partition.kind == PLACE_OUTLIERS)
        return is_outlier(&m->elements[i], m->record->runs);
    return m->elements[i].level > 0;
}

/* How much of the mean's square may be roundings that last. */
static double excused_square(const place_sums *s, const place *p, double share, double normal)
{
    const double stuck = STUCK_DEVIATIONS * STUCK_DEVIATIONS;
    const double by_reference = s->excused * pow(1 + normal / sqrt(s->count), 2) + s->constants;
    /* Outliers must be noise by their own showing, so their neighbours' noise does not count. */
    if (p->partition.kind == PLACE_OUTLIERS)
        return by_reference + OUTWEIGHING_SHARE * s->noise + stuck * s->reference;
    return by_reference + share * larger(s->noise, s->reference) +
           stuck * larger(s->noise / s->count, 1);
}

/* The length of a place's mean error, over three limits. */
typedef struct {
    double over_excused; /* with no room for chance */
    double now, last;    /* as the quantiles are */
} excesses;

static excesses test_place(const moments *m, const place *p, double share, const quantiles *t)
{
    const int64_t end = m->record->shape.count;
    const int runs = m->record->runs;
    place_sums s = {0};
    for (member at = first_member(p); at.index < end; next_member(p, &at))
        if (is_member(m, p, at.index))
            add_element(&s, &m->elements[at.index]);
    if (!(s.count > 0))
        return (excesses){0};
    /* An output that is small because its terms cancel is an outlier by any rounding of theirs. */
    if (p->partition.kind == PLACE_OUTLIERS)
        s.constants += m->rounding * s.sensitivity;
    const double excused = sqrt(excused_square(&s, p, share, t->normal));
    const double usual = sqrt(s.noise / runs);
    if (s.means <= usual * usual + excused * excused)
        return (excesses){0};

    const double length = sqrt(s.means);
    for (member at = first_member(p); at.index < end; next_member(p, &at)) {
        const element_moments *const e = &m->elements[at.index];
        if (is_member(m, p, at.index))
            add_along(&s, m, at.index, e->mean / e->level / length);
    }
    const double deviation = deviation_along(&s, runs);
    return (excesses){length / hypot(usual, excused),
                      length / hypot(usual + t->now * deviation, excused),
                      length / hypot(usual + t->last * deviation, excused)};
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
        if (!is_member(m, p, at.index))
            continue;
        count++;
        const double square = e->mean * e->mean / e->level;
        evidence += square / (1 + square / MOST_EVIDENCE) - 1.0 / m->record->runs;
        found->size += e->mean * e->mean - e->noise / m->record->runs;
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
    for (place p = {part, 0}; p.number < part.count; p.number++) {
        const excesses excess = test_place(m, &p, share, &t);
        if (!(excess.over_excused > 1))
            continue;
        search->is_proven |= excess.now > 1;
        l->wants_more |= excess.last > 1;
        suspects++;
        finding found;
        const double fit = describe_place(m, &p, excess.over_excused, &found);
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
        if (!(e->level > 0))
            continue;
        const double direction = kind == PLACE_GAIN ? e->value : 1;
        add_element(&s, e);
        add_along(&s, m, i, direction / e->level);
        squares += direction * direction / e->level;
        own += direction / e->level * e->mean;
        plain += direction / e->level * m->record->sums[i].plain / runs;
    }
    if (!(squares > 0))
        return INFINITY;
    const quantiles t = quantiles_at(runs, chance);
    const double stuck = STUCK_DEVIATIONS * STUCK_DEVIATIONS * larger(s.noise / s.count, 1) +
                         t.normal * t.normal * s.excused / s.count;
    const double explained = share * larger(s.noise, s.reference) + stuck + s.constants;
    const double stuck_gain = kind == PLACE_GAIN ? m->stuck : 0;
    const double excused = fabs(plain) / squares + sqrt(explained / squares + stuck_gain);
    const double deviation = deviation_along(&s, runs) / squares;
    const double size = fabs(own) / squares;
    const double limit = hypot(t.now * deviation, excused);
    const double last_limit = hypot(t.last * deviation, excused);
    const double unit = kind == PLACE_GAIN ? sqrt(m->values) : 1;
    l->wants_more |= size > last_limit;
    if (size > limit && !found->place.partition.kind)
        *found = (finding){.place.partition.kind = kind,
                           .size = size * unit,
                           .allowed = excused * unit,
                           .values = sqrt(m->values)};
    /* Enough to fail in spite of what is there already, and of 3 deviations of luck. */
    return last_limit + fmin(size, last_limit) + 3 * deviation / sqrt(runs);
}

lasting_result tolcal_test_lasting(const moments *m, bool is_too_noisy, look *l)
{
    partition partitions[MOST_PARTITIONS + 1];
    int count = tolcal_partitions(&m->record->shape, partitions);
    partitions[count++] = (partition){PLACE_OUTLIERS, 0, m->record->shape.count, 1};
    const double chance = l->chance / (count + TRENDS);
    const double least_share = is_too_noisy ? OUTWEIGHING_SHARE : 0;
    place_search search = {.fit = -INFINITY};
    for (int i = 0; i < count; i++) {
        const place_kind kind = partitions[i].kind;
        const double share = larger(kind == PLACE_WHOLE ? WHOLE_SHARE : LINE_SHARE, least_share);
        const double members = (double)ceil_div(m->record->shape.count, partitions[i].count);
        /* Outliers would fit any error best, and say least of where it is. */
        if (search.is_proven &&
            (kind == PLACE_OUTLIERS || search.fit > MOST_EVIDENCE * sqrt(members)))
            continue;
        test_partition(m, partitions[i], share, chance, l, &search);
    }
    lasting_result result = {0};
    if (search.is_proven)
        result.finding = search.best;
    const double trend_share = larger(TREND_SHARE, least_share);
    result.resolution = test_trend(m, PLACE_GAIN, trend_share, chance, l, &result.finding);
    test_trend(m, PLACE_OFFSET, trend_share, chance, l, &result.finding);
    return result;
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
        const double error = fmin(fabs(r->errors[0][i]), r->sums[i].largest);
        const double rounding = step_at(r->format, r->sums[i].given);
        const double usual = sqrt(larger(total_square(e, r->runs), e->level) + e->constants);
        const double allowed = rounding + now * usual;
        l->wants_more |= error > rounding + last * usual;
        failures += error > allowed;
        if (error > worst * allowed) {
            worst = error / allowed;
            found = (finding){.place = {{PLACE_ELEMENT, 0, 1, r->shape.count}, i},
                              .size = error,
                              .allowed = allowed,
                              .values = fabs(r->sums[i].given)};
        }
    }
    found.others = max_i64(failures - 1, 0);
    return found;
}
