/* The registry of fused ops. */
#include "calibrate/fused/ops.h"

#include "calibrate/store/refusal.h"
#include "io/diag.h"
#include "lib/view.h"
#include "rows.h"

#define HEAD_SIZE 64
#define QUERIES 64           /* in one call of attention */
#define CALL_TERMS (1 << 18) /* in one call of an op over rows, or about */
#define MOST_ROWS 4096
#define MOST_INPUTS 3

int64_t count_of(const tolcal_array *array)
{
    return tolcal_count(array->rank, array->shape);
}

double *values_of(const tolcal_array *array)
{
    char unused[TOLCAL_MESSAGE_SIZE]; /* the array is one that we made, or have checked */
    view v;
    tolcal_view(array, "", &v, unused);
    double *const values = allocate(v.count, sizeof *values);
    tolcal_read(&v, 0, v.count, values);
    return values;
}

/* Each reference turns one row of its first input into one row of y. */
typedef struct {
    const double *x;
    const double *keys, *values; /* attention's */
    int64_t n;
    double epsilon;
} row_inputs;

static void softmax_of(const double *x, int64_t n, double *y)
{
    double largest = x[0];
    double sum = 0;
    for (int64_t j = 0; j < n; j++)
        largest = larger(x[j], largest);
    for (int64_t j = 0; j < n; j++) {
        y[j] = exp(x[j] - largest);
        sum += y[j];
    }
    for (int64_t j = 0; j < n; j++)
        y[j] /= sum;
}

static void softmax(const row_inputs *in, double *y)
{
    softmax_of(in->x, in->n, y);
}

static void normalise(const row_inputs *in, double centre, double *y)
{
    double squares = 0;
    for (int64_t j = 0; j < in->n; j++)
        squares += (in->x[j] - centre) * (in->x[j] - centre);
    const double gain = 1 / sqrt(squares / (double)in->n + in->epsilon);
    for (int64_t j = 0; j < in->n; j++)
        y[j] = (in->x[j] - centre) * gain;
}

static void layernorm(const row_inputs *in, double *y)
{
    double sum = 0;
    for (int64_t j = 0; j < in->n; j++)
        sum += in->x[j];
    normalise(in, sum / (double)in->n, y);
}

static void rmsnorm(const row_inputs *in, double *y)
{
    normalise(in, 0, y);
}

/* A fixed number of partial sums, so that the bits do not depend on the processor's vectors. */
#define PARTIALS 8

VECTORISED static void attention(const row_inputs *in, double *y)
{
    double *const weights = allocate(in->n, sizeof *weights);
    for (int64_t j = 0; j < in->n; j++) {
        double parts[PARTIALS] = {0};
        for (int d = 0; d < HEAD_SIZE; d += PARTIALS)
#pragma omp simd
            for (int i = 0; i < PARTIALS; i++)
                parts[i] += in->x[d + i] * in->keys[j * HEAD_SIZE + d + i];
        for (int i = 0; i < PARTIALS; i++)
            weights[j] += parts[i] / sqrt(HEAD_SIZE);
    }
    softmax_of(weights, in->n, weights);
    double sums[HEAD_SIZE] = {0};
    for (int64_t j = 0; j < in->n; j++)
        for (int d = 0; d < HEAD_SIZE; d++)
            sums[d] += weights[j] * in->values[j * HEAD_SIZE + d];
    memcpy(y, sums, sizeof sums);
    free(weights);
}

static const struct {
    void (*reference)(const row_inputs *in, double *y);
    const char *inputs;
    bool has_epsilon;
} registry[] = {
    [TOLCAL_SOFTMAX] = {softmax, "rows of randn", false},
    [TOLCAL_LAYERNORM] = {layernorm, "rows of randn with no weight or bias", true},
    [TOLCAL_RMSNORM] = {rmsnorm, "rows of randn with no weight", true},
    [TOLCAL_ATTENTION] = {attention, "q and k and v of randn in heads of 64 with no mask", false},
};

const char *describe_inputs(const test_case *c)
{
    char text[REMARK_SIZE];
    if (c->op == TOLCAL_OWN_OP)
        return "the inputs that its draw function makes";
    if (!registry[c->op].has_epsilon)
        return registry[c->op].inputs;
    snprintf(text, sizeof text, "%s and an eps of %.1g", registry[c->op].inputs, c->epsilon);
    return kept_remark(text);
}

/* Adds a matrix that is yet to be filled. */
static tolcal_array *add_matrix(array_list *list, tolcal_dtype dtype, int64_t rows, int64_t columns)
{
    void *const data = allocate(rows * columns, (size_t)format_of(dtype)->bytes);
    list->items[list->count] = (tolcal_array){data, dtype, 2, {rows, columns}, {columns, 1}};
    return &list->items[list->count++];
}

static void add_randn(array_list *list, const test_case *c, uint64_t seed, double gain,
                      int64_t rows, int64_t columns)
{
    const uint64_t own_seed = philox_64(seed, (uint64_t)list->count, 0);
    const stream s =
        choose_streams(DATA_RANDN, TOLCAL_DOT, c->dtype, c->n, own_seed, gain).source.a;
    double *const values = allocate(rows * columns, sizeof *values);
    /* The generator makes sixteen rows at a time. So a few long rows are drawn as many short ones.
     */
    const int64_t drawn_rows = rows < TRIAL_ALIGNMENT ? columns : rows;
    draw_rows(&s, 0, drawn_rows, rows * columns / drawn_rows, values);
    store_floats(c->dtype, false, values, rows * columns,
                 (void *)add_matrix(list, c->dtype, rows, columns)->data);
    free(values);
}

static call_outcome ask_child(const fused_op *op, request r, array_list *results)
{
    r.op = case_op_name(op->c);
    r.dtype = op->c->dtype;
    r.n = op->c->n;
    r.may_decline = op->may_decline;
    return framework_call(&r, results);
}

call_outcome draw_inputs(const fused_op *op, uint64_t seed, double gain, array_list *inputs)
{
    const test_case *const c = op->c;
    inputs->count = 0;
    if (c->op == TOLCAL_OWN_OP)
        return ask_child(op, (request){.action = ACTION_DRAW, .seed = seed}, inputs);
    if (c->op == TOLCAL_ATTENTION) {
        add_randn(inputs, c, seed, gain, QUERIES, HEAD_SIZE);
        add_randn(inputs, c, seed, gain, c->n, HEAD_SIZE);
        add_randn(inputs, c, seed, gain, c->n, HEAD_SIZE);
        return CALL_DONE;
    }
    int64_t rows = MOST_ROWS;
    while (rows > 1 && rows * c->n > CALL_TERMS)
        rows /= 2;
    add_randn(inputs, c, seed, gain, rows, c->n);
    return CALL_DONE;
}

static call_outcome run_plugin(const fused_op *op, const tolcal_array *x, array_list *result)
{
    tolcal_problem p = problem_of(op->c);
    p.rows = x->shape[0];
    p.columns = p.n = x->shape[1];
    p.a = (tolcal_operand){x->data, p.rows * p.n, p.n, 1};
    p.out = (void *)add_matrix(result, p.acc, p.rows, p.n)->data;
    memset(p.out, UNWRITTEN, (size_t)(p.rows * p.n) * sizeof(float));
    if (op->may_decline)
        return backend_try(op->backend, &p);
    return backend_compute(op->backend, &p) ? CALL_DONE : CALL_FAILED;
}

/* The library's copies of the inputs are contiguous, but may leave their strides out. */
static call_outcome send_inputs(const fused_op *op, action what, const tolcal_array *inputs,
                                int count, array_list *result)
{
    tolcal_array operands[MOST_ARRAYS];
    for (int i = 0; i < count; i++)
        operands[i] =
            tolcal_contiguous(inputs[i].data, inputs[i].dtype, inputs[i].rank, inputs[i].shape)
                .array;
    return ask_child(op, (request){.action = what, .operands = operands, .operand_count = count},
                     result);
}

call_outcome run_kernel(const fused_op *op, const tolcal_array *inputs, int count,
                        array_list *result)
{
    result->count = 0;
    if (!is_framework(op->backend))
        return run_plugin(op, inputs, result);
    return send_inputs(op, ACTION_KERNEL, inputs, count, result);
}

call_outcome run_reference(const fused_op *op, const tolcal_array *inputs, int count,
                           array_list *result)
{
    const test_case *const c = op->c;
    result->count = 0;
    if (c->op == TOLCAL_OWN_OP)
        return send_inputs(op, ACTION_REFERENCE, inputs, count, result);

    double *values[MOST_INPUTS] = {NULL};
    for (int i = 0; i < count && i < MOST_INPUTS; i++)
        values[i] = values_of(&inputs[i]);
    const int64_t rows = inputs[0].shape[0];
    const int64_t length = inputs[0].shape[1];
    double *const y = (double *)add_matrix(result, TOLCAL_F64, rows, length)->data;
    for (int64_t row = 0; row < rows; row++) {
        const row_inputs in = {values[0] + row * length, values[1], values[2], c->n, c->epsilon};
        registry[c->op].reference(&in, y + row * length);
    }
    for (int i = 0; i < MOST_INPUTS; i++)
        free(values[i]);
    return CALL_DONE;
}
