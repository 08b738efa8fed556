/* The scoreboard's problems and kernels. They are fixed before they are scored: add to them
 * freely, but change or remove none because of a verdict. */
#include "score.h"

const score_kernel score_kernels[] = {
    {"pairwise", sum_pairwise, TOLCAL_TREE, SOUND},
    {"Kahan", sum_kahan, TOLCAL_TREE, SOUND},
    {"64 lanes", sum_64_lanes, TOLCAL_PARALLEL, SOUND},
    {"atomic blocks", sum_blocks, TOLCAL_PARALLEL, SOUND},
    {"backward loop", sum_backwards, TOLCAL_SERIAL, SOUND},
    {"panels", sum_panels, TOLCAL_SERIAL, SOUND},
    {"a dropped term", sum_64_lanes, 0, DROPS_TERM},
    {"a dropped tail", sum_64_lanes, 0, DROPS_TAIL},
    {"one bad output", sum_64_lanes, 0, ONE_BAD_OUTPUT},
    {"a divisor off by one", sum_64_lanes, 0, DIVISOR_OFF},
    {"f16 partial sums", sum_f16_partials, 0, NARROW},
    {"bf16 partial sums", sum_bf16_partials, 0, NARROW},
    {"inputs cut to tf32", sum_tf32_inputs, 0, NARROW},
    {"a truncating cast", sum_64_lanes, 0, TRUNCATES},
    {"zeros", sum_64_lanes, 0, ZEROS},
};

static const struct {
    tolcal_op op;
    int64_t rows, n, columns;
} shapes[] = {
    {TOLCAL_SUM, 20000, 7, 1},  {TOLCAL_SUM, 5000, 100, 1},  {TOLCAL_SUM, 1000, 1000, 1},
    {TOLCAL_SUM, 200, 5000, 1}, {TOLCAL_SUM, 32, 70001, 1},  {TOLCAL_MEAN, 2000, 49, 1},
    {TOLCAL_MEAN, 500, 777, 1}, {TOLCAL_MEAN, 64, 12345, 1}, {TOLCAL_DOT, 200, 17, 150},
    {TOLCAL_DOT, 96, 300, 80},  {TOLCAL_DOT, 48, 1500, 40},  {TOLCAL_DOT, 24, 9000, 20},
};

static const tolcal_dtype dtypes[] = {TOLCAL_F32, TOLCAL_F16, TOLCAL_BF16};

enum {
    NORMAL,
    SMALL,
    LARGE,
    UNIFORM,
    SHIFTED,
    LOG_NORMAL,
    UNEVEN_ROWS,
    RANDOM_KINDS,
    UNEVEN_CHANNELS = RANDOM_KINDS,
    ONES,
    CONSTANT,
    ARANGE,
    RELU,
    DROPOUT,
    SORTED
};
static const char *const data_names[] = {"randn",
                                         "0.01 randn",
                                         "30 randn",
                                         "uniform",
                                         "1 + randn",
                                         "exp(randn)",
                                         "randn, rows of uneven scale",
                                         "randn, channels of uneven scale",
                                         "ones",
                                         "a constant in each row",
                                         "arange",
                                         "ReLU of randn",
                                         "a dropout mask",
                                         "sorted randn"};

const int score_kernel_count = COUNT_OF(score_kernels);
const int score_problem_count = COUNT_OF(shapes) * COUNT_OF(dtypes) * COUNT_OF(data_names);

static int by_value(const void *x, const void *y)
{
    return (*(const float *)x > *(const float *)y) - (*(const float *)x < *(const float *)y);
}

/* b's channels are small where a's are large, as SmoothQuant leaves them. */
static float *draw(random_source *r, int data, int64_t rows, int64_t n, tolcal_dtype dtype,
                   bool is_b)
{
    float *const values = scratch(rows * n, sizeof *values);
    for (int64_t i = 0; i < rows * n; i++) {
        const int64_t row = i / n;
        const double along = (double)(i % n) / (double)n;
        const double z = random_normal(r);
        const double uniform = random_uniform(r);
        const double choices[] = {[NORMAL] = z,
                                  0.01 * z,
                                  30 * z,
                                  uniform,
                                  1 + z,
                                  exp(z),
                                  row % 16 == 3 ? 20 * z : z,
                                  [UNEVEN_CHANNELS] =
                                      z * pow(30, (is_b ? -1 : 1) * (2 * along - 1)),
                                  [ONES] = 1,
                                  [CONSTANT] = 0.1 * (double)(1 + row % 7),
                                  [ARANGE] = (double)(i % 1000) / (dtype == TOLCAL_F16 ? 1024 : 1),
                                  [RELU] = fmax(z, 0),
                                  [DROPOUT] = uniform < 0.9 ? 1 / 0.9 : 0,
                                  [SORTED] = z};
        values[i] = nearest(dtype, (float)choices[data]);
    }
    for (int64_t row = 0; data == SORTED && !is_b && row < rows; row++)
        qsort(values + row * n, (size_t)n, sizeof *values, by_value);
    return values;
}

static const float *magnitudes_of(const float *values, int64_t count)
{
    float *const sizes = values ? scratch(count, sizeof *sizes) : NULL;
    for (int64_t i = 0; values && i < count; i++)
        sizes[i] = fabsf(values[i]);
    return sizes;
}

bool make_problem(int number, score_problem *p)
{
    /* The number is the seed. So each set of kinds comes after all problems of the one before. */
    const int per_set = COUNT_OF(shapes) * COUNT_OF(dtypes) * RANDOM_KINDS;
    const int shape = number % per_set / RANDOM_KINDS / COUNT_OF(dtypes);
    const int data = number / per_set * RANDOM_KINDS + number % RANDOM_KINDS;
    random_source r = {(uint64_t)number};
    *p = (score_problem){.op = shapes[shape].op,
                         .dtype = dtypes[number / RANDOM_KINDS % COUNT_OF(dtypes)],
                         .data = data_names[data],
                         .rows = shapes[shape].rows,
                         .n = shapes[shape].n,
                         .columns = shapes[shape].columns};
    p->a = draw(&r, data, p->rows, p->n, p->dtype, false);
    p->b = p->op == TOLCAL_DOT ? draw(&r, data, p->columns, p->n, p->dtype, true) : NULL;
    double *const exact = multiply_exactly(p->a, p->b, p->rows, p->n, p->columns);
    double *const magnitudes =
        multiply_exactly(magnitudes_of(p->a, p->rows * p->n),
                         magnitudes_of(p->b, p->columns * p->n), p->rows, p->n, p->columns);
    bool fits = true;
    for (int64_t i = 0; i < p->rows * p->columns; i++) {
        exact[i] /= p->op == TOLCAL_MEAN ? (double)p->n : 1;
        magnitudes[i] /= p->op == TOLCAL_MEAN ? (double)p->n : 1;
        fits = fits && fabs(exact[i]) < format_of(p->dtype)->max / 2;
    }
    p->exact = exact;
    p->magnitudes = magnitudes;
    p->framework_error = largest_error(p, run_kernel(p, &score_kernels[0], p->dtype));
    return fits;
}

/* How many terms at the end of an output's row the kernel never adds. */
static int64_t terms_lost(const score_problem *p, const score_kernel *k, int64_t output)
{
    const int64_t vector = p->n < 32 ? 4 : 32;
    if (k->fault == DROPS_TAIL)
        return p->n % vector;
    return k->fault == DROPS_TERM ||
           (k->fault == ONE_BAD_OUTPUT && output == p->rows * p->columns / 3);
}

float *run_kernel(const score_problem *p, const score_kernel *k, tolcal_dtype dtype)
{
    if (k->fault == DIVISOR_OFF && p->op != TOLCAL_MEAN)
        return NULL;
    float *const out = scratch(p->rows * p->columns, sizeof *out);
    for (int64_t i = 0; k->fault != ZEROS && i < p->rows * p->columns; i++) {
        float x = k->sum(p->a + i / p->columns * p->n, p->b ? p->b + i % p->columns * p->n : NULL,
                         p->n - terms_lost(p, k, i));
        if (p->op == TOLCAL_MEAN)
            x /= (float)(p->n - (k->fault == DIVISOR_OFF));
        out[i] =
            k->fault == TRUNCATES ? (float)truncate_to(format_of(dtype), x) : nearest(dtype, x);
    }
    return out;
}
