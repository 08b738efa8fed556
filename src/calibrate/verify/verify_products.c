/* Verifying whole matrix products, dense and sparse, and ops of two operands. */
#include <inttypes.h>

#include "calibrate/measure/workload.h"
#include "calibrate/verify/verify.h"
#include "io/diag.h"
#include "outputs.h"

#define PRODUCT_RATE 1e-3
#define PICK(v, choices) ((choices)[random_below(v, COUNT_OF(choices))])

static tolcal_spec spec_for(const verification *v, const test_case *c, const workload_recipe *r,
                            const data_draw *draw)
{
    const tolcal_problem *const p = &r->problem;
    return (tolcal_spec){.op = p->op,
                         .dtype = p->dtype,
                         .dtype_b = p->dtype_b,
                         .acc = p->acc,
                         .out = p->acc,
                         .order = c->order,
                         .unit = p->unit,
                         .outputs = 1,
                         .scale = draw->scale_a,
                         .scale_b = draw->scale_b,
                         .scale_c = r->c.gain,
                         .reference = TOLCAL_EXACT,
                         .false_alarm = PRODUCT_RATE,
                         .profile = v->profile,
                         .partial = p->partial,
                         .split_k = p->split_k,
                         .alpha = TOLCAL_SET(p->alpha),
                         .beta = TOLCAL_SET(p->beta)};
}

/* Each output has the tolerance for its own number of terms. */
static bool judge_workload(verification *v, const test_case *c, const workload_recipe *r,
                           const data_draw *draw, const char *what)
{
    const tolcal_spec spec = spec_for(v, c, r, draw);
    char message[TOLCAL_MESSAGE_SIZE];
    error_model model;
    workload w;
    if (tolcal_model_init(&model, &spec, v->fallback, message))
        return fail("%s", message);
    make_workload(r, &w);
    const int64_t count = output_count(&w.problem);
    outcome *const outcomes = run_workload(v->sampler.backend, c, &w);
    free_workload(&w);
    if (!outcomes)
        return false;

    double *const ratios = allocate(count, sizeof *ratios);
    error_bound bound = {0};
    for (int64_t i = 0; i < count; i++) {
        const outcome *const o = &outcomes[i];
        if (i == 0 || o->n != o[-1].n)
            bound = tolcal_model_at(&model, o->n);
        ratios[i] =
            error_ratio(error_of(o->result, o->exact), atol_of(&bound, draw->scale, spec.scale_c) +
                                                           bound.rtol * fabs(o->exact.high));
    }
    finding *const f = APPEND(&v->findings);
    f->rate = PRODUCT_RATE;
    snprintf(f->what, sizeof f->what, "%s", what);
    add_ratios(f, ratios, count);
    free(ratios);
    free(outcomes);
    return true;
}

/* What a plain product leaves out. Only tolcal's own kernels are asked for it. */
static void add_variations(verification *v, workload_recipe *r)
{
    static const double factors[] = {1, 1, 0, -1, 0.5, -0.5, 0.3, -27.1};
    static const tolcal_dtype partials[] = {TOLCAL_F16, TOLCAL_BF16};
    tolcal_problem *const p = &r->problem;
    const bool own = !strncmp(p->kernel, "gemm", 4);
    p->batch = 1 + random_below(v, 3);
    do /* a library skips the product if alpha is 0, which would test nothing */
        p->alpha = is_float(p->acc) ? PICK(v, factors) : -3;
    while (p->alpha == 0 && !own);
    p->beta = is_float(p->acc) ? PICK(v, factors) * (double)random_below(v, 2) : 2;
    r->strided = own && random_below(v, 2);
    if (own && p->acc == TOLCAL_F32 && random_below(v, 4) == 0) {
        p->split_k = 2 + random_below(v, 15);
        p->partial = PICK(v, partials);
    } else if (own && p->dtype == TOLCAL_F16 && random_below(v, 2)) {
        p->dtype_b = TOLCAL_E4M3;
    }
}

static bool verify_product(verification *v, test_case c, int degenerate)
{
    static const int data[] = {DATA_RANDN, DATA_CENTRED, DATA_LAPLACE, DATA_SHIFT,
                               DATA_EXPONENTIAL};
    const layout_info *const layout = &layout_table[c.layout];
    case_list cases = {0};
    c.data = PICK(v, data);
    c.n = degenerate == 1 ? 1 : random_size(v, 2, v->quick ? 128 : 2048);
    add_covered_kernels(v, &c, CURVE_ATOL, &cases);
    bool ok = true;
    for (int64_t k = 0; ok && k < cases.count; k++) {
        workload_recipe r = {.problem = problem_of(&cases.items[k]),
                             .transpose_a = layout->transpose_a,
                             .transpose_b = layout->transpose_b};
        tolcal_problem *const p = &r.problem;
        p->n = c.n;
        p->rows = degenerate == 2 ? 1 : random_size(v, 64, 256);
        p->columns = degenerate == 3 || layout->columns == 1 ? 1 : random_size(v, 64, 256);
        if (p->rows == 1 || p->columns == 1) /* enough outputs all the same */
            *(p->rows == 1 ? &p->columns : &p->rows) = random_size(v, 10000, 16384);
        if (p->rows == 1 || p->columns == 1)
            p->n = min_i64(p->n, 200);
        /* A vendor's library changes its ways as K grows. */
        if (is_gpu(v->sampler.backend) && layout->form == TOLCAL_DENSE && !degenerate &&
            strncmp(p->kernel, "gemm", 4) != 0)
            p->n = random_size(v, 256, 16384);
        if (layout->form != TOLCAL_DENSE)
            p->entries = p->rows * p->n / 4;
        else if (v->sampler.backend->calls->generator)
            add_variations(v, &r);

        test_case sized = cases.items[k];
        sized.n = p->n;
        /* tf32 is drawn as f32, so that the kernel has inputs to cut. */
        const data_draw draw =
            choose_streams(c.data, c.op, storage_of(c.dtype), p->n, v->sampler.seed + v->draws,
                           gain_that_fits(&sized, random_log_uniform(v, 0.7, 1.4)));
        r.source = draw.source;
        r.c = choose_streams(DATA_RANDN, TOLCAL_SUM, c.acc, 0, v->sampler.seed + v->draws,
                             random_log_uniform(v, 0.01, 100))
                  .source.a;
        char what[CASE_TEXT_SIZE];
        snprintf(what, sizeof what,
                 "dot %s*%s %s %s%s %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64
                 " %s alpha=%g beta=%g split-k=%" PRId64 "/%s",
                 dtype_name(p->dtype), dtype_name(p->dtype_b),
                 tolcal_unit_table[c.unit].kind == UNIT_CORE ? unit_name(c.unit) : p->kernel,
                 layout->word.name, r.strided ? "-strided" : "", p->batch, p->rows, p->n,
                 p->columns, data_table[c.data].word.name, p->alpha, p->beta, p->split_k,
                 dtype_name(p->partial));
        ok = judge_workload(v, &sized, &r, &draw, what);
    }
    free(cases.items);
    return ok;
}

static bool verify_pointwise(verification *v, test_case c)
{
    case_list cases = {0};
    add_covered_kernels(v, &c, CURVE_ULPS, &cases);
    bool ok = true;
    for (int64_t k = 0; ok && k < cases.count; k++) {
        const data_draw draw = choose_streams(DATA_LAPLACE, c.op, c.dtype, 1, v->sampler.seed,
                                              random_log_uniform(v, 0.01, 3));
        workload_recipe r = {.problem = problem_of(&cases.items[k]),
                             .source = draw.source,
                             .strided = layout_table[c.layout].strided};
        char what[CASE_TEXT_SIZE];
        r.problem.rows = v->quick ? 1 << 14 : 1 << 18;
        r.problem.columns = r.problem.n = 1;
        snprintf(what, sizeof what, "%s %s %s laplace scale=%.2g", op_name(c.op),
                 dtype_name(c.dtype), layout_table[c.layout].word.name, draw.scale_a);
        ok = judge_workload(v, &cases.items[k], &r, &draw, what);
    }
    free(cases.items);
    return ok;
}

/* Each type and unit gets a dense layout, a degenerate shape and a sparse layout, or all. */
static bool verify_layouts(verification *v, test_case c)
{
    const int first_dense = tolcal_word_find(&layout_words, "nn");
    const int first_sparse = tolcal_word_find(&layout_words, "csr");
    bool ok = true;
    for (int round = 0; ok && round < (v->quick ? 1 : 4); round++) {
        c.layout = first_dense + (int)random_below(v, first_sparse - first_dense);
        ok = verify_product(v, c, 0);
        if (ok && tolcal_unit_table[c.unit].kind != UNIT_CORE)
            ok = verify_product(v, c, 1 + (int)random_below(v, 3));
    }
    for (c.layout = first_sparse; ok && c.layout < layout_words.count; c.layout++)
        if (c.dtype == c.acc && layout_table[c.layout].form > TOLCAL_DENSE)
            ok = verify_product(v, c, 0);
    return ok;
}

bool verify_products(verification *v)
{
    bool ok = true;
    for (int dtype = 1; ok && dtype < tolcal_dtypes.count; dtype++) {
        test_case c = {.op = TOLCAL_DOT,
                       .dtype = (tolcal_dtype)dtype,
                       .acc = default_acc((tolcal_dtype)dtype),
                       .order = TOLCAL_SERIAL,
                       .n = 1};
        show_progress("verifying matrix products", (double)dtype / tolcal_dtypes.count);
        for (int unit = TOLCAL_FMA;
             ok && unit < tolcal_units.count && (!v->only || v->only == TOLCAL_DOT); unit++) {
            c.unit = (tolcal_unit)unit;
            ok = verify_layouts(v, c);
        }
        c.unit = TOLCAL_FMA;
        for (int op = 1; ok && op < tolcal_ops.count; op++) {
            c.op = (tolcal_op)op;
            if (tolcal_op_table[op].kind != OP_BINARY || format_of(c.dtype)->padded)
                continue;
            c.layout = (int)random_below(v, 2);
            ok = (v->only && v->only != c.op) || verify_pointwise(v, c);
        }
    }
    show_progress("", 1);
    return ok;
}
