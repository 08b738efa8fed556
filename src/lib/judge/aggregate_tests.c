/* Errors that each pass can still be too large together. How large chance lets them be depends on
 * how far they are shared, as those from one softmax's denominator are. So each kept rerun is put
 * through the same test, against the others, and the limit comes from how their results vary. */
#include "lib/judge/aggregate_tests.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/curve.h"

/* The limits take a line's mean square to be about normal, which 8 squares are and fewer are not.
 * Shorter lines are left to the tests of the elements and of the whole array. */
#define SHORTEST_LINE 8
/* The whole array, rows and columns; the first two without row gains; and the mean. */
#define AGGREGATE_TESTS 6

/* A correct kernel rounds much as the reruns do, but not just so. These three allow for that,
 * beside chance. bench/fused_scoreboard.py prints the most that any of its correct kernels
 * needs of each, and docs/method.md has those figures. */
#define RMS_MARGIN 1.15
#define BIAS_MARGIN 0.15 /* in deviations */
/* However much of the noise is a row's gain, this share of its level is allowed without that. */
#define FLOOR_WITHOUT_ROW_GAINS 0.5

/* A rerun that alone has noise in some element would otherwise weigh infinitely there. Any small
 * share will do, since no element adds more than one that passes can. */
#define LEAST_VARIANCE_SHARE 1e-6

/* Sums over a line's elements, of squares counted in variances. */
typedef struct {
    double count, errors, values;
    double reruns[KEPT_RERUNS];
} line_totals;

/* Sums over a row's elements, counted likewise, that give the factor by which it is off: errors
 * times values, over the values' squares. Each rerun has variances of its own. */
typedef struct {
    double errors;
    double reruns[KEPT_RERUNS], values[KEPT_RERUNS];
} gain_sums;

/* Sums over all elements, of errors away from zero counted in deviations. */
typedef struct {
    double errors, roundings, values;
    double reruns[KEPT_RERUNS];
} bias_sums;

static void add_line(line_totals *to, const line_totals *more)
{
    to->count += more->count;
    to->errors += more->errors;
    to->values += more->values;
    for (int r = 0; r < KEPT_RERUNS; r++)
        to->reruns[r] += more->reruns[r];
}

static line_totals weigh(const spread *s, int64_t at, double actual, double expected,
                         gain_sums *gain, bias_sums *bias)
{
    const double squares = s->squares[at];
    const double by_constants = s->constants * expected;
    const double rounding = tolcal_rounding_variance(s, expected) + by_constants * by_constants / 3;
    const double variance = s->variance_multiplier * squares / s->reruns + rounding;
    const double error = actual - expected;
    const number_format *const out = format_of(s->spec.out);
    if (!(variance > 0 && isfinite(variance) && isfinite(error) && fabs(expected) <= out->max))
        return (line_totals){0};
    const double most = s->per_square * s->reruns; /* what an element that passes can add */
    const double outwards = (expected < 0 ? -1 : 1) / sqrt(variance);
    const double per_other = s->variance_multiplier / (s->reruns - 1);
    line_totals one = {
        1, smaller(error * error / variance, most), expected * expected / variance, {0}};
    for (int r = 0; r < KEPT_RERUNS; r++) {
        const double d = s->kept[r * s->actual.count + at];
        const double others = per_other * larger(squares - d * d, 0) + rounding;
        const double weight = 1 / (others + variance * LEAST_VARIANCE_SHARE);
        one.reruns[r] = smaller((s->variance_multiplier * d * d + rounding) * weight, most);
        gain->reruns[r] += d * expected * weight;
        gain->values[r] += expected * expected * weight;
        bias->reruns[r] += d * outwards;
    }
    gain->errors += error * expected / variance;
    bias->errors += error * outwards;
    bias->roundings += (round_to(out, expected) - expected) * outwards;
    bias->values += expected * outwards;
    return one;
}

/* A row's squares, less those that its best common factor explains. A softmax's denominator, a norm
 * or a dominant attention weight puts a whole row off by one gain, and the room for that must not
 * hide errors of any other shape. */
static line_totals remove_row_gain(const spread *s, line_totals row, const gain_sums *f)
{
    row.errors = fmax(row.errors - fmax(f->errors * f->errors / row.values, 0), 0);
    for (int r = 0; r < KEPT_RERUNS; r++) {
        const double explained =
            s->variance_multiplier * f->reruns[r] * f->reruns[r] / f->values[r];
        row.reruns[r] = fmax(row.reruns[r] - fmax(explained, 0), 0);
    }
    row.values = 0; /* so these squares say nothing of the resolution */
    return row;
}

/* A line's level in the reruns. They are of two kinds by turns, and a kernel may be like either; so
 * the louder kind counts, and the gap between the kinds is no sign of chance. */
typedef struct {
    double level;
    double shared_variance; /* relative to its square; what independent errors do not explain */
} usual_level;

static usual_level usual_level_of(const line_totals *l)
{
    const int each = KEPT_RERUNS / 2;
    double loudest = 0;
    double variance = 0; /* within the kinds */
    for (int kind = 0; kind < 2; kind++) {
        double levels = 0;
        double squares = 0;
        for (int r = kind; r < KEPT_RERUNS; r += 2) {
            levels += sqrt(l->reruns[r] / l->count);
            squares += l->reruns[r] / l->count;
        }
        loudest = fmax(loudest, squares / each);
        variance += (squares - levels * levels / each) / (KEPT_RERUNS - 2);
    }
    return (usual_level){sqrt(loudest), loudest > 0 ? variance / loudest - 0.5 / l->count : 0};
}

typedef struct {
    line_totals *lines;
    int64_t count;
    const char *kind;      /* NULL for the whole array */
    bool is_without_gains; /* each row's common factor has been taken out */
} tested_lines;

static void describe(const tested_lines *set, int64_t line, double level, double margin,
                     aggregate_result *result)
{
    char place[32] = "as a whole";
    if (set->kind)
        snprintf(place, sizeof place, "in %s %" PRId64, set->kind, line);
    tolcal_format_to(
        result->finding, sizeof result->finding,
        "The errors %s%s are %.3g times those of the reference's roundings.\n  The limit "
        "is %.3g: %g for a kernel that rounds otherwise, and the rest for chance.",
        place, set->is_without_gains ? ", but for a factor in each row," : "", level, margin,
        RMS_MARGIN);
}

static void note_needs(const tested_lines *set, double seen, double in_reruns, double margin,
                       needed_margins *needs)
{
    const double usual = fmax(in_reruns, set->is_without_gains ? FLOOR_WITHOUT_ROW_GAINS : 1);
    needs->rms = fmax(needs->rms, seen / usual - (margin - RMS_MARGIN));
    if (set->is_without_gains && seen > margin * in_reruns)
        needs->without_row_gains = fmax(needs->without_row_gains, seen / margin);
}

/* Returns the largest level over its limit. */
static double test_lines(const tested_lines *set, double chance, aggregate_result *result)
{
    const line_totals *const lines = set->lines;
    const double count = (double)max_i64(set->count, 1);
    const double z = normal_bound(chance / count);
    const double t = tolcal_student(MOST_RERUNS, chance / count);
    double pooled = 0; /* a few reruns can understate one line's by chance, but not all lines' */
    double worst = 0;
    const bool is_first = !*result->finding;
    for (int64_t i = 0; i < set->count; i++)
        if (lines[i].count >= SHORTEST_LINE)
            pooled += usual_level_of(&lines[i]).shared_variance / count;
    for (int64_t i = 0; i < set->count; i++) {
        const line_totals *const l = &lines[i];
        if (l->count < SHORTEST_LINE)
            continue;
        const usual_level reruns = usual_level_of(l);
        const double shared = fmax(fmax(reruns.shared_variance, pooled), 0);
        const double margin = RMS_MARGIN + sqrt(z * z / l->count + t * t * shared);
        const double usual =
            fmax(reruns.level, set->is_without_gains ? FLOOR_WITHOUT_ROW_GAINS : 1);
        const double level = sqrt(l->errors / l->count) / usual;
        result->resolution = fmin(result->resolution, margin * usual / sqrt(l->values / l->count));
        if (!set->kind && !set->is_without_gains)
            result->level = level;
        note_needs(set, level * usual, reruns.level, margin, &result->margins);
        if (level / margin > fmax(worst, 1) && is_first)
            describe(set, i, level, margin, result);
        worst = fmax(worst, level / margin);
    }
    result->notes |= worst > 1 ? TOLCAL_HIGH_RMS : 0;
    return worst;
}

static void test_mean_bias(const spread *s, const bias_sums *bias, double count, double chance,
                           aggregate_result *result)
{
    double squares = 0;
    for (int r = 0; r < KEPT_RERUNS; r++)
        squares += bias->reruns[r] * bias->reruns[r];
    const double by_chance =
        hypot(normal_bound(chance) * sqrt(count),
              tolcal_student(MOST_RERUNS, chance) * sqrt(squares / KEPT_RERUNS));
    const double limit =
        BIAS_MARGIN * count + fabs(bias->roundings) + s->constants * bias->values + by_chance;
    result->notes |= fabs(bias->errors) > limit ? TOLCAL_BIASED : 0;
    result->margins.mean_bias = fmax(BIAS_MARGIN + (fabs(bias->errors) - limit) / count, 0);
    result->resolution = fmin(result->resolution, limit / bias->values);
}

/* `columns` may be NULL. */
static line_totals weigh_row(const spread *s, int64_t start, int64_t width, line_totals *columns,
                             gain_sums *gain, bias_sums *bias)
{
    line_totals row = {0};
    for (int64_t first = 0; first < width; first += CHUNK) {
        double actual[CHUNK];
        double expected[CHUNK];
        const int count = (int)min_i64(width - first, CHUNK);
        tolcal_read(&s->actual, start + first, count, actual);
        tolcal_read(&s->expected, start + first, count, expected);
        for (int i = 0; i < count; i++) {
            const line_totals one = weigh(s, start + first + i, actual[i], expected[i], gain, bias);
            add_line(&row, &one);
            if (columns)
                add_line(&columns[first + i], &one);
        }
    }
    return row;
}

bool tolcal_test_aggregates(const spread *s, aggregate_result *result)
{
    const tolcal_array *const shape = &s->actual.array;
    *result = (aggregate_result){.resolution = INFINITY};
    if (s->actual.count < SHORTEST_LINE)
        return true;
    const int64_t width = shape->shape[shape->rank - 1];
    const int64_t height = s->actual.count / width;
    const int64_t row_count = width >= SHORTEST_LINE && height > 1 ? height : 0;
    const int64_t column_count = height >= SHORTEST_LINE && width > 1 ? width : 0;
    line_totals *const rows = calloc((size_t)(2 * row_count + column_count + 1), sizeof *rows);
    if (!rows)
        return false;
    line_totals *const ungained_rows = rows + row_count;
    line_totals *const columns = ungained_rows + row_count;
    line_totals whole = {0};
    line_totals ungained_whole = {0};
    bias_sums bias = {0};
    for (int64_t i = 0; i < height; i++) {
        gain_sums gain = {0};
        const line_totals row =
            weigh_row(s, i * width, width, column_count ? columns : NULL, &gain, &bias);
        const line_totals ungained = remove_row_gain(s, row, &gain);
        add_line(&whole, &row);
        add_line(&ungained_whole, &ungained);
        if (row_count) {
            rows[i] = row;
            ungained_rows[i] = ungained;
        }
    }
    const double chance = s->chance / AGGREGATE_TESTS;
    result->excess = test_lines(&(tested_lines){&whole, 1, NULL, false}, chance, result);
    const double usual_rest = usual_level_of(&ungained_whole).level;
    result->level_without_gains = width >= SHORTEST_LINE && usual_rest > 0
                                      ? sqrt(ungained_whole.errors / whole.count) / usual_rest
                                      : result->level;
    test_lines(&(tested_lines){rows, row_count, "row", false}, chance, result);
    test_lines(&(tested_lines){columns, column_count, "column", false}, chance, result);
    /* What is left of a narrow output's error is mostly its last rounding, which is known exactly.
     * What is left of an f32's depends on how the kernel evaluates its functions. */
    if (width >= SHORTEST_LINE && is_narrower(format_of(s->spec.out), format_of(TOLCAL_F32))) {
        test_lines(&(tested_lines){&ungained_whole, 1, NULL, true}, chance, result);
        test_lines(&(tested_lines){ungained_rows, row_count, "row", true}, chance, result);
    }
    if (whole.count >= SHORTEST_LINE)
        test_mean_bias(s, &bias, whole.count, chance, result);
    free(rows);
    return true;
}
