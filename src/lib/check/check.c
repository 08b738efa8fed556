/* tolcal_check(): from the caller's words and arrays to a report on one op. */
#include "lib/check/check.h"

#include <stdlib.h>

#include "lib/check/allowances.h"
#include "lib/check/diagnose.h"
#include "lib/check/report.h"
#include "lib/check/verdict.h"
#include "lib/library.h"

/* Whether nine in ten do. */
static bool share_a_sign(const view *expected)
{
    double values[CHUNK];
    const int count = tolcal_read_sample(expected, values);
    int signs[2] = {0};
    for (int i = 0; i < count; i++)
        signs[values[i] < 0] += values[i] != 0;
    return 10 * min_i64(signs[0], signs[1]) < count;
}

static bool is_coarser(tolcal_dtype x, tolcal_dtype y)
{
    return is_float(x) && is_float(y) && format_of(x)->precision < format_of(y)->precision;
}

tolcal_reference tolcal_implied_reference(const tolcal_spec *spec, const view *expected)
{
    /* An array no wider than the output cannot be exact. */
    const tolcal_dtype stored = storage_of(expected->array.dtype);
    const bool rounded = is_float(stored) && stored != TOLCAL_F64 && !is_coarser(spec->out, stored);
    return spec->reference || spec->reference_order || !rounded ? spec->reference : TOLCAL_ROUNDED;
}

tolcal_dtype tolcal_implied_out(tolcal_dtype input, const view *actual)
{
    const tolcal_dtype stored = storage_of(actual->array.dtype);
    const bool widened = input && is_coarser(storage_of(input), stored) &&
                         tolcal_fits_type(actual, storage_of(input));
    return widened ? storage_of(input) : stored;
}

static tolcal_dtype dtype_of(const tolcal_array *array)
{
    return array->dtype ? array->dtype : TOLCAL_F32;
}

/* Takes from the arrays the types that the spec leaves open. */
static void imply_types(tolcal_spec *s, const tolcal_options *options, const view *actual,
                        const view *expected)
{
    if (!s->dtype && options->a)
        s->dtype = dtype_of(options->a);
    const tolcal_dtype declared = dtype_name(s->dtype) ? s->dtype : TOLCAL_DTYPE_DEFAULT;
    const bool b_differs = options->b && (!options->a || options->b->dtype != options->a->dtype);
    if (!s->dtype_b && b_differs && s->dtype != TOLCAL_TF32)
        s->dtype_b = dtype_of(options->b);
    if (!s->dtype)
        s->dtype = actual->array.dtype;
    if (s->out)
        return;
    s->out = tolcal_implied_out(declared, actual);
    if (is_coarser(expected->array.dtype, s->out))
        s->out = expected->array.dtype;
}

/* The tolerance that the report gives: that of the output with the largest atol. */
static void state_tolerance(allowances *a, full_report *r)
{
    r->spec = a->model.spec;
    r->varies = varies(a->terms) && r->public.count > 0;
    if (r->varies) {
        r->spec.n = a->widest.n;
        r->spec.scale = a->widest.scale;
        r->spec.scale_b = a->widest.scale_b;
        a->model.spec.scale_c = r->spec.scale_c = a->widest.c;
    }
    tolcal_model_tolerance(&a->model, r->spec.n, term_scale(&r->spec), &r->tolerance);
    if (r->varies) {
        r->tolerance.atol = a->widest.atol;
        r->tolerance.rtol = a->widest.rtol;
        r->tolerance.notes = a->notes;
    }
    /* The arrays show whether these came true. */
    const uint64_t forecasts = TOLCAL_TOO_WIDE | TOLCAL_OVERFLOWS | TOLCAL_MAY_OVERFLOW;
    r->public.notes |= r->tolerance.notes & ~forecasts;
    r->public.scale_source = a->terms->source;
    if (a->terms->source >= TOLCAL_SCALE_ESTIMATED)
        r->public.notes |= TOLCAL_NO_PROMISE;
}

static void judge(allowances *a, const view *actual, const view *expected,
                  const tolcal_options *options, full_report *r)
{
    const tolcal_spec *const spec = &a->model.spec;
    subject s = {.comparison = {.actual = *actual,
                                .expected = *expected,
                                .out = spec->out,
                                .equal_nan = options->equal_nan},
                 .spec = *spec,
                 .options = options,
                 .has_sums = is_reduction(spec->op) && is_float(spec->acc),
                 .diagnose = tolcal_diagnose_op};
    tolcal_compare_with(a, &s.comparison);
    tolcal_judge(&s, r);
    state_tolerance(a, r);
    tolcal_write_report(&s, options, r);
}

void tolcal_check_views(tolcal_spec spec, const view *actual, const view *expected,
                        const tolcal_options *options, full_report *r)
{
    char *const message = r->tolerance.message;
    output_terms terms = {0};
    allowances a = {.terms = &terms, .same_sign = share_a_sign(expected)};
    imply_types(&spec, options, actual, expected);
    if (options->c && !spec.beta.is_set)
        spec.beta = (tolcal_number)TOLCAL_SET(1);
    if (!spec.outputs)
        spec.outputs = max_i64(actual->count, 1);

    /* Once to validate the words that the next steps look up, and once with what those found. */
    tolcal_spec checked = spec;
    tolcal_status status = tolcal_resolve_spec(&checked, message);
    if (status == TOLCAL_OK) {
        spec.op = checked.op;
        spec.reference = tolcal_implied_reference(&spec, expected);
        status = tolcal_find_terms(&spec, options, expected, &terms, message);
    }
    if (terms.n.array.data) /* the model must then serve every size */
        spec.n = 0;
    if (terms.a.lines) /* they are measured */
        spec.signs = TOLCAL_SIGNS_DEFAULT;
    if (status == TOLCAL_OK)
        status = tolcal_model_init(&a.model, &spec, tolcal_fallback(), message);
    r->public.status = status;
    if (status == TOLCAL_OK)
        judge(&a, actual, expected, options, r);
    else
        tolcal_write_report(NULL, options, r);
    tolcal_free_terms(&terms);
}

tolcal_status tolcal_check(const tolcal_spec *spec, const tolcal_array *actual,
                           const tolcal_array *expected, const tolcal_options *options,
                           tolcal_report **report)
{
    full_report *const r = calloc(1, sizeof *r);
    if (!r)
        return tolcal_deliver(NULL, report);
    char *const message = r->tolerance.message;
    char shapes[2][SHAPE_TEXT_SIZE];
    const tolcal_options own_options = COPY_OR_DEFAULT(tolcal_options, options);
    tolcal_spec own_spec;
    view views[2];
    tolcal_status status = TOLCAL_OK;
    r->tolerance.profile = "";
    if (tolcal_adopt_spec(&own_spec, spec, message) ||
        tolcal_view(actual, "actual", &views[0], message) ||
        tolcal_view(expected, "expected", &views[1], message))
        status = TOLCAL_INVALID;
    else if (!spec)
        status = invalid(message, "the spec is NULL");
    else if (!tolcal_same_shape(&views[0], &views[1]))
        status = invalid(message, "actual has shape %s, but expected has shape %s",
                         tolcal_shape_text(actual->rank, actual->shape, shapes[0]),
                         tolcal_shape_text(expected->rank, expected->shape, shapes[1]));

    r->public.status = status;
    if (status == TOLCAL_OK)
        tolcal_check_views(own_spec, &views[0], &views[1], &own_options, r);
    else
        tolcal_write_report(NULL, &own_options, r);
    return tolcal_deliver(r, report);
}
