/* The terms of each output of a matrix product. */
#include "lib/noise/products.h"

#include <stdlib.h>

#include "lib/matmul.h"

/* ---- Their sizes, from those of the rows, the columns and the channels ---- */

VECTORISED static void add_squares(const double *x, double unit, int count, double *squares)
{
#pragma omp simd
    for (int i = 0; i < count; i++)
        squares[i] += fabs(x[i]) < INFINITY ? (x[i] * unit) * (x[i] * unit) : 0;
}

/* The RMS of each of the n channels over some lines, as a share of the largest. */
static void measure_channels(const line_set *set, int64_t first, int64_t count, double *rms)
{
    /* The squares of f64 values may leave double's range; then they are taken in another unit. */
    static const double units[] = {1, 0x1p-600, 0x1p600};
    double most = 0;
    for (int attempt = 0; attempt < COUNT_OF(units) && !isnormal(most); attempt++) {
        memset(rms, 0, (size_t)set->n * sizeof *rms);
        for (int64_t which = first; which < first + count; which++)
            for (int64_t done = 0; done < set->n; done += CHUNK) {
                const int length = (int)min_i64(set->n - done, CHUNK);
                double room[CHUNK];
                add_squares(tolcal_peek(&set->values, which * set->n + done, length, room),
                            units[attempt], length, rms + done);
            }
        most = 0;
        for (int64_t k = 0; k < set->n; k++)
            most = larger(most, rms[k]);
    }
    for (int64_t k = 0; k < set->n; k++)
        rms[k] = most > 0 ? sqrt(rms[k] / most) : 0;
}

/* One pair of matrices, and the sizes of their channels. */
typedef struct {
    const line_set *a, *b;
    int64_t first_row, first_column;
    double *alpha, *beta;
    line_size shared; /* of alpha_k beta_k */
} channel_sizes;

static void share_channels(channel_sizes *c)
{
    const view alpha = tolcal_contiguous(c->alpha, TOLCAL_F64, 1, &c->a->n);
    c->shared = tolcal_size_of_line(&(line_source){.values = &alpha, .n = c->a->n}, c->beta);
}

/* Row RMS times column RMS is far too large when a's channel k is large just where b's is small. So
 * with alpha_k and beta_k the channels' sizes, an output's terms are given the RMS
 *
 *     rms_k(a_ik beta_k) * rms_k(b_kj alpha_k) / rms_k(alpha_k beta_k),
 *
 * which is exact if |a_ik| and |b_kj| are each a line's size times a channel's. Their mean size is
 * found in the same way. The rows take the divisor. */
static line_size size_of_row(const channel_sizes *c, int64_t i)
{
    const line_source row = line_at(c->a, c->first_row + i);
    const line_size size = tolcal_size_of_line(&row, c->beta);
    if (!(c->shared.rms > 0))
        return (line_size){0};
    return (line_size){size.rms / c->shared.rms, size.mean / c->shared.mean};
}

static line_size size_of_column(const channel_sizes *c, int64_t j)
{
    const line_source column = line_at(c->b, c->first_column + j);
    return tolcal_size_of_line(&column, c->alpha);
}

static void size_lines(channel_sizes *c, int64_t row_count, int64_t column_count, line *rows,
                       line *columns)
{
    measure_channels(c->a, c->first_row, row_count, c->alpha);
    measure_channels(c->b, c->first_column, column_count, c->beta);
    share_channels(c);
    for (int64_t i = 0; i < row_count; i++)
        rows[i].size = size_of_row(c, i);
    for (int64_t j = 0; j < column_count; j++)
        columns[j].size = size_of_column(c, j);
}

static void search_lines(const line_set *set, pattern_search search, line *lines)
{
    for (int64_t i = 0; i < set->count; i++) {
        const line_source source = line_at(set, i);
        tolcal_find_patterns(&source, search, &lines[i]);
    }
}

bool tolcal_summarise_product(const line_set *a, const line_set *b, int64_t groups, line *rows,
                              line *columns)
{
    double *const sizes = calloc(2 * (size_t)a->n + 1, sizeof *sizes);
    if (!sizes)
        return false;
    for (int64_t group = 0; group < groups; group++) {
        const int64_t row_count = a->count / groups;
        const int64_t column_count = b->count / groups;
        channel_sizes c = {a,     b, group * row_count, group * column_count, sizes, sizes + a->n,
                           {0, 0}};
        size_lines(&c, row_count, column_count, rows + c.first_row, columns + c.first_column);
    }
    free(sizes);
    search_lines(a, EVERY_PATTERN, rows);
    search_lines(b, EVERY_PATTERN, columns);
    return true;
}

/* ---- For a rerun ---- */

/* If a channel dominates, the estimate hangs on one element of each line, which may be near 0. So
 * the other channels are also sized alone. A channel with less than this share of the squares
 * cannot take the estimate's RMS down by more than 1 - sqrt(7 / 8), which is 6%. */
#define DOMINANT_SHARE 0.125

static bool size_other_channels(channel_sizes *c, product_terms *p)
{
    const double limit = sqrt(DOMINANT_SHARE * (double)p->n) * c->shared.rms;
    bool has_dominant = false;
    for (int64_t k = 0; k < p->n; k++)
        if (c->alpha[k] * c->beta[k] > limit) {
            c->alpha[k] = c->beta[k] = 0;
            has_dominant = true;
        }
    if (!has_dominant)
        return true;
    p->other_channels = calloc((size_t)(p->rows + p->columns), sizeof *p->other_channels);
    if (!p->other_channels)
        return false;
    share_channels(c);
    for (int64_t i = 0; i < p->rows; i++)
        p->other_channels[i] = size_of_row(c, i);
    for (int64_t j = 0; j < p->columns; j++)
        p->other_channels[p->rows + j] = size_of_column(c, j);
    return true;
}

static bool estimate_sizes(const line_set *a, const line_set *b, product_terms *p)
{
    double *const sizes = calloc(2 * (size_t)p->n, sizeof *sizes);
    if (!sizes)
        return false;
    channel_sizes c = {.a = a, .b = b, .alpha = sizes, .beta = sizes + p->n};
    size_lines(&c, p->rows, p->columns, p->lines, p->lines + p->rows);
    const bool had_memory = size_other_channels(&c, p);
    free(sizes);
    return had_memory;
}

/* With an extent of up to this, the products of the magnitudes and of the squares take about as
 * long as reading the operands and writing the result does. So the sizes need not be estimated. */
#define THIN_EXTENT 16

static bool multiply_sizes(const view *a, const view *b, product_terms *p)
{
    const size_t count = (size_t)(p->rows * p->columns);
    p->magnitudes = malloc((2 * count + 1) * sizeof *p->magnitudes);
    if (!p->magnitudes)
        return false;
    p->squares = p->magnitudes + count;
    return tolcal_multiply(a, b, FACTOR_MAGNITUDES, p->magnitudes) &&
           tolcal_multiply(a, b, FACTOR_SQUARES, p->squares);
}

/* The terms have a pattern only if both factors do. So the larger operand is searched only for what
 * would matter beside these lines of the smaller. */
static pattern_search search_beside(const line *lines, int64_t count)
{
    double climb = 0;
    double repeats = 0;
    double grain = 0;
    for (int64_t i = 0; i < count; i++) {
        climb = larger(climb, lines[i].climb);
        repeats = larger(repeats, larger(lines[i].repeats, lines[i].unsigned_repeats));
        grain = larger(grain, lines[i].grain);
    }
    return (pattern_search){climb > 0, FEWEST_REPEATS / repeats, FINEST_GRAIN / grain};
}

static bool summarise_factors(const view *a, const view *b, const line_set sets[2], bool exact,
                              product_terms *p)
{
    line *const lines[] = {p->lines, p->lines + p->rows};
    const int fewer = p->columns < p->rows;
    search_lines(&sets[fewer], search_for_reruns(exact), lines[fewer]);
    search_lines(&sets[!fewer], search_beside(lines[fewer], sets[fewer].count), lines[!fewer]);
    if (min_i64(p->n, sets[fewer].count) <= THIN_EXTENT)
        return multiply_sizes(a, b, p);
    return estimate_sizes(&sets[0], &sets[1], p);
}

/* The smaller operand's lines are read several times, so strided ones are first laid in a row: up
 * to this many values, which is 32 MB. */
#define MOST_COPIED (1 << 22)

bool tolcal_find_product_terms(const view *a, const view *b, bool exact, product_terms *p)
{
    *p = (product_terms){
        .rows = a->array.shape[0], .columns = b->array.shape[1], .n = a->array.shape[1]};
    p->lines = calloc((size_t)(p->rows + p->columns) + 1, sizeof *p->lines);
    if (!p->lines)
        return false;
    line_set sets[] = {{*a, p->rows, p->n}, {transposed_matrix(*b), p->columns, p->n}};
    view *const smaller_one = &sets[p->columns < p->rows].values;
    double *copy = NULL;
    if (smaller_one->array.strides[1] != 1 && smaller_one->count <= MOST_COPIED)
        copy = malloc(((size_t)smaller_one->count + 1) * sizeof *copy);
    if (copy) {
        tolcal_read(smaller_one, 0, smaller_one->count, copy);
        *smaller_one = tolcal_contiguous(copy, TOLCAL_F64, 2, smaller_one->array.shape);
    }
    const bool had_memory = summarise_factors(a, b, sets, exact, p);
    free(copy);
    return had_memory;
}

void tolcal_free_product_terms(product_terms *p)
{
    free(p->lines);
    free(p->other_channels);
    free(p->magnitudes);
}

static term_summary terms_at(const product_terms *p, int64_t row, int64_t column)
{
    const double n = (double)p->n;
    term_summary t = terms_of(&p->lines[row], &p->lines[p->rows + column], n);
    if (p->magnitudes) {
        t.magnitude = p->magnitudes[row * p->columns + column];
        t.scale = scale_from_sums(t.magnitude, p->squares[row * p->columns + column], n);
    } else if (p->other_channels) {
        const line_size left = p->other_channels[row];
        const line_size right = p->other_channels[p->rows + column];
        t.scale = larger(t.scale, left.rms * right.rms);
        t.magnitude = larger(t.magnitude, n * left.mean * right.mean);
    }
    return t;
}

void tolcal_product_terms_at(const product_terms *p, int64_t row, int64_t column, int count,
                             term_summary *terms)
{
    for (int i = 0; i < count; i++)
        terms[i] = terms_at(p, row, column + i);
}
