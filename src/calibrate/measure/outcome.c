/* Running a workload, and working out what it should have given. */
#include <inttypes.h>

#include "calibrate/measure/workload.h"
#include "calibrate/store/refusal.h"
#include "io/diag.h"
#include "outputs.h"

static void add_term(const tolcal_problem *p, outcome *o, double a, double b)
{
    /* A tensor core lines its terms up as if a subnormal factor were the smallest normal one. */
    const double lowest =
        is_tensor(p->unit) && a * b != 0 ? power_of_two(format_of(p->dtype)->min_exponent) : 0;
    add_to_reference(TERM_IS_A_TIMES_B, p->acc == TOLCAL_F64, a, b, &o->exact.high, &o->exact.low);
    o->magnitude += (fabs(a) > lowest ? fabs(a) : lowest) * (fabs(b) > lowest ? fabs(b) : lowest);
    const double smallest = power_of_two(format_of(p->dtype)->min_exponent);
    if (fabs(a) < smallest || fabs(b) < smallest)
        o->flushable += fabs(a * b);
    o->n++;
}

/* A fixed number of partial sums, so that the bits do not depend on the processor's vectors. */
#define PARTIALS 8

/* add_term() for a whole line, where no factor is subnormal and doubles are wide enough. A sum has
 * no b. */
VECTORISED static void add_plain_terms(outcome *o, const double *a, const double *b, int64_t n)
{
    double sums[PARTIALS] = {0};
    double magnitudes[PARTIALS] = {0};
    int64_t k = 0;
    for (; b && k + PARTIALS <= n; k += PARTIALS)
#pragma omp simd
        for (int i = 0; i < PARTIALS; i++) {
            sums[i] += a[k + i] * b[k + i];
            magnitudes[i] += fabs(a[k + i] * b[k + i]);
        }
    for (; !b && k + PARTIALS <= n; k += PARTIALS)
#pragma omp simd
        for (int i = 0; i < PARTIALS; i++) {
            sums[i] += a[k + i];
            magnitudes[i] += fabs(a[k + i]);
        }
    for (; k < n; k++) {
        const double term = b ? a[k] * b[k] : a[k];
        o->exact.high += term;
        o->magnitude += fabs(term);
    }
    for (int i = 0; i < PARTIALS; i++) {
        o->exact.high += sums[i];
        o->magnitude += magnitudes[i];
    }
    o->n = n;
}

#define BLOCK 4 /* rows and columns whose products are summed together, to share their loads */

/* add_plain_terms() for a block of a matrix product, with the same bits but no magnitudes. */
VECTORISED static void add_plain_block(const double *a, const double *b, int64_t n,
                                       double sums[BLOCK][BLOCK])
{
    double partials[BLOCK][BLOCK][PARTIALS] = {{{0}}};
    const int64_t whole = n - n % PARTIALS;
    for (int64_t k = 0; k < whole; k += PARTIALS)
#pragma GCC unroll 4
        for (int row = 0; row < BLOCK; row++)
#pragma GCC unroll 4
            for (int column = 0; column < BLOCK; column++)
#pragma omp simd
                for (int i = 0; i < PARTIALS; i++)
                    partials[row][column][i] += a[row * n + k + i] * b[column * n + k + i];
    for (int row = 0; row < BLOCK; row++)
        for (int column = 0; column < BLOCK; column++) {
            double sum = 0;
            for (int64_t k = whole; k < n; k++)
                sum += a[row * n + k] * b[column * n + k];
            for (int i = 0; i < PARTIALS; i++)
                sum += partials[row][column][i];
            sums[row][column] = sum;
        }
}

static bool is_in_whole_blocks(const workload *w)
{
    const tolcal_problem *const p = &w->problem;
    return w->defers_magnitudes && p->form == TOLCAL_DENSE && is_float(p->acc) && p->batch == 1 &&
           p->alpha == 1 && !w->c && p->rows % BLOCK == 0 && p->columns % BLOCK == 0;
}

static void blocked_reference(const workload *w, outcome *outcomes)
{
    const tolcal_problem *const p = &w->problem;
    for (int64_t row = 0; row < p->rows; row += BLOCK)
        for (int64_t column = 0; column < p->columns; column += BLOCK) {
            double sums[BLOCK][BLOCK];
            add_plain_block(w->a + row * p->n, w->b + column * p->n, p->n, sums);
            for (int i = 0; i < BLOCK; i++)
                for (int j = 0; j < BLOCK; j++)
                    outcomes[(row + i) * p->columns + column + j] = (outcome){
                        .exact.high = sums[i][j], .magnitude = fabs(sums[i][j]), .n = p->n};
        }
}

VECTORISED static bool has_subnormal(const double *values, int64_t count, double smallest)
{
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found += values[i] != 0 && fabs(values[i]) < smallest;
    return found > 0;
}

static bool has_plain_terms(const workload *w)
{
    const tolcal_problem *const p = &w->problem;
    if (p->acc == TOLCAL_F64 || p->dtype == TOLCAL_F64 || is_pointwise(p->op) ||
        p->form > TOLCAL_DENSE)
        return false;
    const double smallest = power_of_two(format_of(p->dtype)->min_exponent);
    const int64_t lines_b = p->form == TOLCAL_ROWS ? p->rows : p->batch * p->columns;
    /* Subnormals matter only to a tensor core, and to a device that flushes them. */
    if (!is_tensor(p->unit) && !w->may_flush)
        return true;
    return !has_subnormal(w->a, p->batch * p->rows * p->n, smallest) &&
           !(p->op == TOLCAL_DOT && has_subnormal(w->b, lines_b * p->n, smallest));
}

static void sparse_reference(const workload *w, outcome *outcomes)
{
    const tolcal_problem *const p = &w->problem;
    int64_t row = 0;
    for (int64_t entry = 0; entry < p->entries; entry++) {
        if (p->form == TOLCAL_COO)
            row = p->row_index[entry];
        while (p->form == TOLCAL_CSR && entry >= p->row_index[row + 1])
            row++;
        for (int64_t j = 0; j < p->columns; j++)
            add_term(p, &outcomes[row * p->columns + j], w->a[entry],
                     w->b[j * p->n + p->column_index[entry]]);
    }
}

static int64_t line_of_b(const tolcal_problem *p, int64_t output)
{
    const int64_t row = output / p->columns;
    return p->form == TOLCAL_ROWS ? row : row / p->rows * p->columns + output % p->columns;
}

static outcome reference(const workload *w, int64_t output, bool is_plain)
{
    const tolcal_problem *const p = &w->problem;
    const int64_t row = output / p->columns;
    const int64_t line_b = line_of_b(p, output);
    outcome o = {0};
    if (is_pointwise(p->op)) {
        o.exact.high = tolcal_op_table[p->op].evaluate(w->a[row], w->b ? w->b[row] : 0);
        o.n = 1;
        return o;
    }
    const double *const a = w->a + row * p->n;
    const double *const b = p->op == TOLCAL_DOT ? w->b + line_b * p->n : NULL;
    if (is_plain)
        add_plain_terms(&o, a, b, p->n);
    for (int64_t k = 0; !is_plain && k < p->n; k++)
        add_term(p, &o, a[k], b ? b[k] : 1);
    if (p->alpha == 1 && !w->c)
        return o;
    exact_sum scaled = {0, p->alpha * o.exact.low};
    add_product_exactly(&scaled.high, &scaled.low, p->alpha, o.exact.high);
    if (w->c)
        add_product_exactly(&scaled.high, &scaled.low, p->beta, w->c[output]);
    o.exact = scaled;
    return o;
}

double magnitude_of(const workload *w, const outcome *outcomes, int64_t output)
{
    return is_in_whole_blocks(w) ? reference(w, output, false).magnitude
                                 : outcomes[output].magnitude;
}

static uint64_t integer_at(const tolcal_operand *x, tolcal_dtype dtype, int64_t h, int64_t i,
                           int64_t j)
{
    return (uint64_t)load_integer(format_of(dtype), x->data, offset_in(x, h, i, j));
}

/* Modulo 2^64. */
static uint64_t integer_reference(const tolcal_problem *p, int64_t output)
{
    const int64_t h = output / (p->rows * p->columns);
    const int64_t i = output / p->columns % p->rows;
    const int64_t j = output % p->columns;
    uint64_t sum = 0;
    for (int64_t k = 0; k < p->n; k++) {
        const uint64_t a = integer_at(&p->a, p->dtype, h, i, k);
        if (p->op == TOLCAL_SUM) {
            sum += a;
            continue;
        }
        const uint64_t b = p->form == TOLCAL_ROWS ? integer_at(&p->b, p->dtype_b, 0, i, k)
                                                  : integer_at(&p->b, p->dtype_b, h, k, j);
        if (p->op == TOLCAL_ADD || p->op == TOLCAL_BITOR)
            return p->op == TOLCAL_ADD ? a + b : a | b;
        sum += a * b;
    }
    const uint64_t c = p->beta != 0 ? integer_at(&p->c, p->acc, h, i, j) : 0;
    return (uint64_t)(int64_t)p->alpha * sum + (uint64_t)(int64_t)p->beta * c;
}

/* What is wrong with one output, or NULL. */
static const char *collect(const workload *w, int64_t output, bool is_plain, outcome *o)
{
    const tolcal_problem *const p = &w->problem;
    const number_format *const acc = format_of(p->acc);
    if (acc->kind != NUMBER_FLOAT)
        return load_integer(acc, p->out, output) == wrap_integer(acc, integer_reference(p, output))
                   ? NULL
                   : "got an integer wrong or left it unwritten";
    if (p->form <= TOLCAL_DENSE && !o->n) /* else it is there already */
        *o = reference(w, output, is_plain);
    o->result = load_number(acc, p->out, output);
    if (!isnan(o->result) || isnan(o->exact.high))
        return NULL;
    return load_bits(acc, p->out, output) == UINT64_MAX >> (64 - 8 * acc->bytes)
               ? "left an output unwritten"
               : "returned NaN";
}

#define TERMS_SHOWN 8

const char *describe_input(const workload *w, int64_t output, char text[INPUT_TEXT_SIZE])
{
    const tolcal_problem *const p = &w->problem;
    const int64_t row = output / p->columns;
    const int64_t line_b = line_of_b(p, output);
    int used =
        snprintf(text, INPUT_TEXT_SIZE, "output %" PRId64 " of %" PRId64, output, output_count(p));
    if (p->form > TOLCAL_DENSE)
        return text;
    for (int64_t k = 0; k < min_i64(p->n, TERMS_SHOWN) && used < INPUT_TEXT_SIZE; k++) {
        char second[32] = "";
        if (p->b.data)
            snprintf(second, sizeof second, "%s%.9g", p->op == TOLCAL_DOT ? "*" : " and ",
                     w->b[line_b * p->n + k]);
        used += snprintf(text + used, INPUT_TEXT_SIZE - (size_t)used, "%s %.9g%s%s",
                         k ? "," : ", from", w->a[row * p->n + k], second,
                         k + 1 == TERMS_SHOWN && k + 1 < p->n ? " ..." : "");
    }
    return text;
}

static outcome *collect_all(const test_case *c, const workload *w)
{
    const tolcal_problem *const p = &w->problem;
    outcome *const outcomes = allocate(output_count(p), sizeof *outcomes);
    const bool is_plain = has_plain_terms(w);
    if (p->form > TOLCAL_DENSE)
        sparse_reference(w, outcomes);
    else if (is_plain && is_in_whole_blocks(w))
        blocked_reference(w, outcomes);
    for (int64_t output = 0; output < output_count(p); output++) {
        const char *const fault = collect(w, output, is_plain, &outcomes[output]);
        if (fault) {
            char input[INPUT_TEXT_SIZE];
            refuse_kernel(c, "%s: %s", fault, describe_input(w, output, input));
            free(outcomes);
            return NULL;
        }
    }
    return outcomes;
}

static void mark_unwritten(const tolcal_problem *p)
{
    memset(p->out, UNWRITTEN, (size_t)(output_count(p) * format_of(p->acc)->bytes));
}

outcome *run_workload(const backend *b, const test_case *c, const workload *w)
{
    mark_unwritten(&w->problem);
    return backend_compute(b, &w->problem) ? collect_all(c, w) : NULL;
}

outcome *try_workload(const backend *b, const test_case *c, const workload *w, bool *declined)
{
    mark_unwritten(&w->problem);
    const call_outcome call = backend_try(b, &w->problem);
    *declined = call == CALL_DECLINED;
    return call == CALL_DONE ? collect_all(c, w) : NULL;
}
