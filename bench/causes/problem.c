/* Draws a problem's op, type, shape and data, and solves it correctly. */
#include "problem.h"

typedef struct {
    int64_t n;
    int64_t rows;                  /* of a sum or a mean */
    int64_t dot_rows, dot_columns; /* of a dot's output */
} shape;

/* By rising n. */
static const shape shapes[] = {
    {50, 3000, 48, 64},  {130, 1500, 50, 40}, {512, 500, 32, 32}, {1000, 256, 24, 40},
    {4096, 128, 16, 16}, {9001, 80, 10, 12},  {20000, 64, 8, 8},
};

static const int64_t pointwise_outputs[] = {64, 300, 1024, 3000};

const char *data_name(data_kind data)
{
    static const char *const names[] = {"randn",    "uniform", "1 + randn",         "0.02 randn",
                                        "constant", "wide",    "squared deviations"};
    return names[data];
}

int64_t draw_below(problem *p, int64_t limit)
{
    return (int64_t)(random_bits(&p->random) % (uint64_t)limit);
}

double draw_size(problem *p, double low, double high)
{
    return low * pow(high / low, random_uniform(&p->random));
}

static int draw_member(problem *p, int set)
{
    int member;
    do
        member = (int)draw_below(p, 16);
    while (!(set >> member & 1));
    return member;
}

static void draw_shape(problem *p, int min_n)
{
    p->n = p->columns = 1;
    if (is_pointwise(p->spec.op)) {
        p->rows = pointwise_outputs[draw_below(p, COUNT_OF(pointwise_outputs))];
    } else {
        const shape *s;
        do
            s = &shapes[draw_below(p, COUNT_OF(shapes))];
        while (s->n < min_n);
        p->n = s->n;
        p->rows = s->rows;
        if (p->spec.op == TOLCAL_DOT) {
            p->rows = s->dot_rows;
            p->columns = s->dot_columns;
        }
    }
    p->outputs = p->rows * p->columns;
}

static float *uniforms(problem *p, int64_t count, double low, double width)
{
    float *const values = scratch(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = nearest(p->spec.dtype, (float)(low + width * random_uniform(&p->random)));
    return values;
}

static float *draw_values(problem *p, int64_t count)
{
    static const double constants[] = {0.1, 0.1, 0.3, 1.0 / 3, 0.7, 0.001};
    switch (p->data) {
    case RANDN:
        return normals(&p->random, count, 0, 1, p->spec.dtype);
    case UNIFORM:
        return uniforms(p, count, 0, 1);
    case SHIFTED:
        return normals(&p->random, count, 1, 1, p->spec.dtype);
    case SMALL:
        return normals(&p->random, count, 0, 0.02, p->spec.dtype);
    case CONSTANT:
        return uniforms(p, count, constants[draw_below(p, COUNT_OF(constants))], 0);
    case WIDE: {
        const double reach = draw_size(p, 15, 80);
        return uniforms(p, count, -reach, 2 * reach);
    }
    default: /* the fault fills them in */
        return scratch(count, sizeof(float));
    }
}

const float *row_of(const problem *p, int64_t i)
{
    return p->a + i / p->columns * p->n;
}

const float *column_of(const problem *p, int64_t i)
{
    return p->b ? p->b + i % p->columns * p->n : NULL;
}

float term_of(const problem *p, int64_t i, int64_t k)
{
    const float x = row_of(p, i)[k];
    return p->b ? x * column_of(p, i)[k] : x;
}

float sum_between(const problem *p, int64_t i, int64_t start, int64_t end)
{
    const float *const y = p->b ? column_of(p, i) + start : NULL;
    return p->sum(row_of(p, i) + start, y, end - start);
}

float finish(const problem *p, float sum)
{
    return p->spec.op == TOLCAL_MEAN ? sum / (float)p->n : sum;
}

static void solve_pointwise(problem *p)
{
    p->b = draw_values(p, p->outputs);
    for (int64_t i = 0; i < p->outputs; i++) {
        p->exact[i] = tolcal_op_table[p->spec.op].evaluate(p->a[i], p->b[i]);
        p->result[i] = (float)p->exact[i];
    }
}

static void solve_reduction(problem *p)
{
    p->sum = sum_64_lanes;
    if (draw_below(p, 3) == 0) {
        p->spec.order = TOLCAL_TREE;
        p->sum = sum_pairwise;
    } else if (p->spec.op == TOLCAL_DOT) {
        p->sum = sum_panels;
    }
    if (p->spec.op == TOLCAL_DOT)
        p->b = draw_values(p, p->columns * p->n);
    for (int64_t i = 0; i < p->outputs; i++) {
        p->exact[i] = sum_exactly(row_of(p, i), column_of(p, i), p->n);
        if (p->spec.op == TOLCAL_MEAN)
            p->exact[i] /= (double)p->n;
        p->result[i] = finish(p, sum_between(p, i, 0, p->n));
    }
}

void draw_problem(const family *f, int number, problem *p)
{
    *p = (problem){.random = {(uint64_t)number}, .spec = {.unit = TOLCAL_FMA}};
    p->spec.op = (tolcal_op)draw_member(p, f->ops);
    p->spec.dtype = (tolcal_dtype)draw_member(p, f->dtypes);
    p->data = (data_kind)draw_member(p, f->data);
    p->narrow = p->spec.dtype;
    if (p->narrow == TOLCAL_F32)
        p->narrow = (tolcal_dtype)draw_member(p, IN_16_BITS);
    draw_shape(p, f->min_n);
    p->a = draw_values(p, p->rows * p->n);
    p->exact = scratch(p->outputs, sizeof *p->exact);
    p->result = scratch(p->outputs, sizeof *p->result);
    if (is_pointwise(p->spec.op))
        solve_pointwise(p);
    else
        solve_reduction(p);
}
