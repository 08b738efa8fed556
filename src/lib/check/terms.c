/* How many terms each output has, and how large they are: given, measured or estimated. */
#include "lib/check/terms.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/check/estimate.h"
#include "lib/check/sparse_terms.h"
#include "lib/noise/products.h"

/* An input's lines along the axes in `mask`. In `places` those axes become extent 1. */
static tolcal_status lay_out(view v, uint32_t mask, measured_input *input)
{
    int64_t shape[TOLCAL_MAX_RANK];
    for (int axis = 0; axis < v.array.rank; axis++)
        shape[axis] = mask >> axis & 1 ? 1 : v.array.shape[axis];
    input->places = tolcal_contiguous(NULL, TOLCAL_I64, v.array.rank, shape);
    input->set.n = tolcal_move_last(&v, mask);
    input->set.values = v;
    input->set.count = input->places.count;
    input->lines = calloc((size_t)input->set.count + 1, sizeof *input->lines);
    return input->lines ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

static tolcal_status mismatch(const char *name, const view *v, const view *outputs, char *message)
{
    char shapes[2][SHAPE_TEXT_SIZE];
    return invalid(message, "%s has shape %s, which does not fit outputs of shape %s", name,
                   tolcal_shape_text(v->array.rank, v->array.shape, shapes[0]),
                   tolcal_shape_text(outputs->array.rank, outputs->array.shape, shapes[1]));
}

/* An optional array with a value for each output, all from 0 to `highest` if that is given. */
static tolcal_status per_output(const tolcal_array *array, const char *name, double highest,
                                const view *outputs, view *v, char *message)
{
    if (!array)
        return TOLCAL_OK;
    if (tolcal_view(array, name, v, message))
        return TOLCAL_INVALID;
    for (int64_t first = 0; highest > 0 && first < v->count; first += CHUNK) {
        double values[CHUNK];
        const int64_t count = min_i64(v->count - first, CHUNK);
        tolcal_read(v, first, count, values);
        for (int i = 0; i < count; i++)
            if (!(values[i] >= 0 && values[i] <= highest))
                return invalid(message, "element %" PRId64 " of %s is %g; it must be from 0 to %g",
                               first + i, name, values[i], highest);
    }
    return tolcal_broadcast_view(v, outputs) ? TOLCAL_OK : mismatch(name, v, outputs, message);
}

static tolcal_status settle_n(tolcal_spec *spec, int64_t n, char *message)
{
    if (spec->n && spec->n != n)
        return invalid(message,
                       "n is %" PRId64 ", but the inputs have %" PRId64 " terms for each output",
                       spec->n, n);
    spec->n = n;
    return TOLCAL_OK;
}

/* Gives `v` the outputs' shape if the two differ only in extents of 1. */
static bool reshape_like(view *v, const view *outputs)
{
    int axis = 0;
    for (int i = 0; i <= outputs->array.rank; i++) {
        if (i < outputs->array.rank && outputs->array.shape[i] == 1)
            continue;
        while (axis < v->array.rank && v->array.shape[axis] == 1)
            axis++;
        if ((i < outputs->array.rank) != (axis < v->array.rank) ||
            (axis < v->array.rank && v->array.shape[axis++] != outputs->array.shape[i]))
            return false;
    }
    *v =
        tolcal_contiguous(v->array.data, v->array.dtype, outputs->array.rank, outputs->array.shape);
    return true;
}

/* The terms of sums; or with `factors`, of separate dot products. */
static void summarise_sums(measured_input *terms, const line_set *factors)
{
    for (int64_t i = 0; i < terms->set.count; i++) {
        const line_source source =
            factors ? products_at(&terms->set, i, factors, i) : line_at(&terms->set, i);
        terms->lines[i] = tolcal_summarise_line(&source, EVERY_PATTERN);
    }
}

static tolcal_status measure_sum(tolcal_spec *spec, uint32_t axes, view a, const view *outputs,
                                 output_terms *t, char *message)
{
    const uint32_t all = (1U << a.array.rank) - 1;
    if (axes & ~all)
        return invalid(message, "axes names an axis beyond the %d of input a", a.array.rank);
    if (!axes)
        axes = outputs->count == 1 ? all : all & ~(all >> 1);
    if (lay_out(a, axes, &t->a))
        return TOLCAL_NO_MEMORY;
    if (!reshape_like(&t->a.places, outputs))
        return mismatch("input a", &a, outputs, message);
    summarise_sums(&t->a, NULL);
    return settle_n(spec, t->a.set.n, message);
}

static void drop_axis(view *v, int axis)
{
    tolcal_move_last(v, 1U << axis);
    v->array.rank--;
}

/* Whether the last extents agree exactly, as broadcasting alone would not check. */
static bool is_product_shape(const view *a, const view *b, const view *outputs)
{
    int axis = outputs->array.rank;
    if (b->array.rank > 1 &&
        (--axis < 0 || outputs->array.shape[axis] != b->array.shape[b->array.rank - 1]))
        return false;
    return a->array.rank == 1 ||
           (--axis >= 0 && outputs->array.shape[axis] == a->array.shape[a->array.rank - 2]);
}

/* How many matrices a and b each hold, if they pair off one to one; else 1. */
static int64_t matrix_pairs(const view *a, const view *b)
{
    int64_t pairs = 1;
    for (int axis = 0; axis < a->array.rank - 2; axis++) {
        if (a->array.rank != b->array.rank || a->array.shape[axis] != b->array.shape[axis])
            return 1;
        pairs *= a->array.shape[axis];
    }
    return pairs;
}

static tolcal_status measure_dot(tolcal_spec *spec, const view *a, const view *b,
                                 const view *outputs, output_terms *t, char *message)
{
    const int last_a = a->array.rank - 1;
    if (a->array.rank < 1 || b->array.rank < 1)
        return invalid(message, "the inputs of a dot need at least one axis");
    /* Two arrays of one shape with an output for each row are so many separate dot products. */
    const bool row_wise = tolcal_same_shape(a, b) && outputs->array.rank == last_a;
    const int inner_b = b->array.rank - (row_wise || b->array.rank == 1 ? 1 : 2);
    if (a->array.shape[last_a] != b->array.shape[inner_b])
        return invalid(message, "input a has %" PRId64 " columns, but input b has %" PRId64 " rows",
                       a->array.shape[last_a], b->array.shape[inner_b]);
    if (lay_out(*a, 1U << last_a, &t->a) || lay_out(*b, 1U << inner_b, &t->b))
        return TOLCAL_NO_MEMORY;
    if (row_wise || a->array.rank == 1 || b->array.rank == 1) {
        drop_axis(&t->a.places, last_a);
        drop_axis(&t->b.places, inner_b);
    }
    if (!(row_wise || is_product_shape(a, b, outputs)) ||
        !tolcal_broadcast_view(&t->a.places, outputs))
        return mismatch("input a", a, outputs, message);
    if (!tolcal_broadcast_view(&t->b.places, outputs))
        return mismatch("input b", b, outputs, message);

    /* The products themselves cost no more than the factors, but a given scale is a factor's. */
    t->row_wise = row_wise && !t->scale_given && !t->scale_b_given;
    if (t->row_wise)
        summarise_sums(&t->a, &t->b.set);
    else if (!tolcal_summarise_product(&t->a.set, &t->b.set,
                                       row_wise ? t->a.set.count : matrix_pairs(a, b), t->a.lines,
                                       t->b.lines))
        return TOLCAL_NO_MEMORY;
    return settle_n(spec, a->array.shape[last_a], message);
}

/* The RMS of each column of a sparse product's dense operand. */
static tolcal_status measure_columns(const tolcal_array *array, const view *outputs,
                                     output_terms *t, char *message)
{
    view b;
    if (tolcal_view(array, "input b", &b, message))
        return TOLCAL_INVALID;
    tolcal_array columns = b.array;
    columns.shape[0] = 1;
    t->scale_b = tolcal_contiguous(NULL, TOLCAL_F64, columns.rank, columns.shape);
    double *const rms = calloc((size_t)t->scale_b.count + 1, sizeof *rms);
    if (!rms)
        return TOLCAL_NO_MEMORY;
    t->scale_b.array.data = t->owned[1] = rms;
    view by_column = b;
    const int64_t n = tolcal_move_last(&by_column, 1);
    for (int64_t j = 0; j < t->scale_b.count; j++)
        rms[j] = tolcal_rms_of(&by_column, j * n, n);
    return tolcal_broadcast_view(&t->scale_b, outputs) ? TOLCAL_OK
                                                       : mismatch("input b", &b, outputs, message);
}

static tolcal_status measure_sparse(const tolcal_options *options, const view *outputs,
                                    output_terms *t, char *message)
{
    const tolcal_status status =
        tolcal_sparse_terms(options, outputs, &t->n, &t->scale, &t->owned[0], message);
    if (!options->a || t->scale_given)
        t->scale = (view){0};
    if (status || !options->b || t->scale_b_given)
        return status;
    return measure_columns(options->b, outputs, t, message);
}

static tolcal_status measure(tolcal_spec *spec, const tolcal_options *options, const view *outputs,
                             output_terms *t, char *message)
{
    const bool sparse = options->row_pointers || options->row_indices;
    view a;
    view b;
    if (spec->op != TOLCAL_DOT && (sparse || options->b))
        return invalid(message, "%s takes neither input b nor sparse rows; a product's op is dot",
                       op_name(spec->op));
    if (spec->op == TOLCAL_DOT && !options->a != !options->b)
        return invalid(message, "a dot's scale needs both inputs, a and b");
    if (sparse)
        return measure_sparse(options, outputs, t, message);
    if (!options->a)
        return TOLCAL_OK;
    if (tolcal_view(options->a, "input a", &a, message) ||
        (options->b && tolcal_view(options->b, "input b", &b, message)))
        return TOLCAL_INVALID;
    return options->b ? measure_dot(spec, &a, &b, outputs, t, message)
                      : measure_sum(spec, options->axes, a, outputs, t, message);
}

/* Whether every line is whole numbers, or has up to 16 values, as fp4 and int4 have. */
static bool has_pattern(const measured_input *input, bool is_factor)
{
    const double few_values = 1.0 / 16;
    for (int64_t i = 0; i < input->set.count; i++) {
        const line *const l = &input->lines[i];
        if ((is_factor ? l->unsigned_repeats : l->repeats) < few_values && l->grain < 1)
            return false;
    }
    return true;
}

/* Fast-math exp loses accuracy as its argument grows. The results give that away. */
static double argument_scale(const view *expected)
{
    double logs[CHUNK];
    const int count = tolcal_read_sample(expected, logs);
    for (int i = 0; i < count; i++)
        logs[i] = log(fabs(logs[i]));
    const view sample = tolcal_contiguous(logs, TOLCAL_F64, 1, &(int64_t){count});
    return fmax(tolcal_rms_of(&sample, 0, count), 1);
}

/* A function's arguments give its range, unless the spec does. */
static tolcal_status find_range(tolcal_spec *spec, const tolcal_array *arguments, char *message)
{
    view v;
    if (!arguments || has_range(spec))
        return TOLCAL_OK;
    if (tolcal_view(arguments, "input a", &v, message))
        return TOLCAL_INVALID;
    tolcal_finite_range(&v, &spec->low, &spec->high);
    return TOLCAL_OK;
}

tolcal_status tolcal_find_terms(tolcal_spec *spec, const tolcal_options *options,
                                const view *expected, output_terms *t, char *message)
{
    *t = (output_terms){0};
    if (tolcal_op_table[spec->op].fast.ulps_per_unit > 0 && spec->scale == 0)
        spec->scale = argument_scale(expected);
    if (is_function(spec->op))
        return find_range(spec, options->a, message);
    if (is_fused(spec->op) && !spec->n && is_over_a_row(spec->op) && expected->array.rank > 0)
        spec->n = expected->array.shape[expected->array.rank - 1];
    if (!is_reduction(spec->op))
        return TOLCAL_OK;
    t->scale_given = options->scale || spec->scale != 0;
    t->scale_b_given = options->scale || spec->scale_b != 0;
    const tolcal_status status = measure(spec, options, expected, t, message);
    if (status)
        return status;
    if (per_output(options->n, "n", (double)MAX_TERMS, expected, &t->n, message) ||
        per_output(options->scale, "scale", LARGEST_FACTOR, expected, &t->scale, message) ||
        per_output(options->c, "input c", 0, expected, &t->c, message))
        return TOLCAL_INVALID;

    const bool has_factors = t->b.lines && !t->row_wise;
    t->is_patterned =
        t->a.lines && has_pattern(&t->a, has_factors) && (!has_factors || has_pattern(&t->b, true));
    const bool all_given = t->scale_given && (t->scale_b_given || spec->op != TOLCAL_DOT);
    if (options->a && !all_given) {
        t->source = TOLCAL_SCALE_MEASURED;
    } else if (t->scale_given || t->scale_b_given) {
        t->source = TOLCAL_SCALE_GIVEN;
    } else if (is_float(spec->dtype) && !selects(spec->op)) {
        spec->scale = tolcal_estimate_scale(spec, expected, &t->n);
        t->source = spec->scale > 0 ? TOLCAL_SCALE_ESTIMATED : TOLCAL_SCALE_ASSUMED;
    }
    return TOLCAL_OK;
}

void tolcal_free_terms(output_terms *terms)
{
    free(terms->a.lines);
    free(terms->b.lines);
    for (int i = 0; i < COUNT_OF(terms->owned); i++)
        free(terms->owned[i]);
}
