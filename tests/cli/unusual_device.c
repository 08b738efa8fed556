/* A plug-in whose f32 arithmetic is set when it is compiled, with or without a bug. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <tolcal_backend.h>

enum { NEAREST, ZERO, UP, DOWN, STOCHASTIC };
enum { NO_BUG, DROPS_TERM, READS_NEIGHBOUR, SKIPS_OUTPUT, WRONG_SIGMOID };

typedef struct {
    int factor_bits, factor_rounding;
    bool splits; /* each factor into two bf16 parts, of whose four products it takes three */
    int sum_bits, rounding;
    int lanes;        /* accumulators, which are joined as a tree */
    int partial_bits; /* of each lane's sum */
    bool flushes;
    bool has_matrices; /* which take a loop like this one 64 times as long to probe */
    int bug;
} settings;

#ifndef SETTINGS /* designated initialisers; a field that is left out is IEEE's */
#define SETTINGS .bug = NO_BUG
#endif
static const settings device = {SETTINGS};

#define MOST_LANES 1024

static double binade_of(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits &= UINT64_C(0x7ff) << 52;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static double cut(double x, int bits, int rounding)
{
    static unsigned short state[3] = {1, 2, 3};
    if (x == 0 || (device.flushes && fabs(x) < 0x1p-126))
        return 0;
    const double step = binade_of(x) / (double)(1 << ((bits ? bits : 24) - 1));
    switch (rounding) {
    case ZERO:
        return trunc(x / step) * step;
    case UP:
        return ceil(x / step) * step;
    case DOWN:
        return floor(x / step) * step;
    case STOCHASTIC:
        return floor(x / step + erand48(state)) * step;
    default:
        return rint(x / step) * step;
    }
}

static double product(double a, double b)
{
    if (!device.splits)
        return cut(a, device.factor_bits, device.factor_rounding) *
               cut(b, device.factor_bits, device.factor_rounding);
    const double high_a = cut(a, 8, device.factor_rounding);
    const double high_b = cut(b, 8, device.factor_rounding);
    const double low_a = cut(a - high_a, 8, device.factor_rounding);
    const double low_b = cut(b - high_b, 8, device.factor_rounding);
    return high_a * high_b + high_a * low_b + low_a * high_b;
}

static double add(double x, double y)
{
    return cut(x + y, device.sum_bits, device.rounding);
}

static float reduce(const float *a, const float *b, int64_t b_stride, int64_t n)
{
    const int lanes = device.lanes ? device.lanes : 1;
    double sums[MOST_LANES];
    for (int lane = 0; lane < lanes; lane++)
        sums[lane] = 0;
    for (int64_t k = 0; k < n; k++) {
        const int64_t from = device.bug == READS_NEIGHBOUR && k == 77 ? k - 1 : k;
        if (a[from] == 0) /* as nearly all of a probe's terms are */
            continue;
        const double term = b ? product(a[from], b[k * b_stride]) : cut(a[from], 0, NEAREST);
        if (device.bug != DROPS_TERM || k != 77)
            sums[k % lanes] = add(sums[k % lanes], term);
    }
    for (int lane = 0; device.partial_bits && lane < lanes; lane++)
        sums[lane] = cut(sums[lane], device.partial_bits, NEAREST);
    for (int half = lanes / 2; half > 0; half /= 2)
        for (int lane = 0; lane < half; lane++)
            sums[lane] = add(sums[lane], sums[lane + half]);
    return (float)sums[0];
}

/* Through tanh, so that small results have the absolute error of those near 1. */
static float sigmoid(float x)
{
    return 0.5F + 0.5F * tanhf(x * (device.bug == WRONG_SIGMOID ? 0.51F : 0.5F));
}

static const char *kernel(const tolcal_problem *p, int i)
{
    const bool has_op = p->op == TOLCAL_SUM || p->op == TOLCAL_DOT || p->op == TOLCAL_SIGMOID;
    const bool has_types = p->dtype == TOLCAL_F32 && p->acc == TOLCAL_F32;
    const bool has_form =
        p->form == TOLCAL_ROWS || (p->form == TOLCAL_DENSE && device.has_matrices);
    return has_op && has_types && has_form && i == 0 ? "unusual" : NULL;
}

static float output(const tolcal_problem *p, int64_t row, int64_t column)
{
    const float *const a = (const float *)p->a.data + row * p->a.row_stride;
    const float *const b = p->b.data;
    if (p->op == TOLCAL_SIGMOID)
        return sigmoid(*a);
    if (p->form == TOLCAL_ROWS)
        return reduce(a, p->op == TOLCAL_DOT ? b + row * p->b.row_stride : NULL, 1, p->n);
    float *const line = malloc((size_t)p->n * sizeof *line);
    if (!line)
        return NAN;
    for (int64_t k = 0; k < p->n; k++)
        line[k] = a[k * p->a.column_stride];
    const float result = reduce(line, b + column * p->b.column_stride, p->b.row_stride, p->n);
    free(line);
    return result;
}

static const char *compute(const tolcal_problem *p)
{
    for (int64_t i = 0; i < p->rows * p->columns; i++)
        if (device.bug != SKIPS_OUTPUT || i != 5)
            ((float *)p->out)[i] = output(p, i / p->columns, i % p->columns);
    return NULL;
}

const tolcal_backend *tolcal_backend_v1(void)
{
    static const tolcal_backend backend = {.name = "unusual", .kernel = kernel, .compute = compute};
    return &backend;
}
