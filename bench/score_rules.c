/* How each project would judge an output. All get the same exact reference. */
#include "calibrate/emit/nvfuser_published.h"
#include "score.h"

double largest_error(const score_problem *p, const float *out)
{
    double largest = 0;
    for (int64_t i = 0; i < p->rows * p->columns; i++)
        largest = fmax(largest, isfinite(out[i]) ? fabs(out[i] - p->exact[i]) : INFINITY);
    return largest;
}

bool all_close(const score_problem *p, const float *out, double atol, double rtol)
{
    for (int64_t i = 0; i < p->rows * p->columns; i++)
        if (!(fabs(out[i] - p->exact[i]) <= atol + rtol * fabs(p->exact[i])))
            return false;
    return true;
}

/* With its defaults, the inputs, and the order and unit that a CPU kernel's author would give. */
static bool check(const score_problem *p, const score_kernel *k, const float *out, bool strict)
{
    const tolcal_spec spec = {.op = p->op,
                              .dtype = p->dtype,
                              .out = p->dtype,
                              .order = k->order,
                              .unit = TOLCAL_FMA,
                              .profile = tolcal_find_profile("portable")};
    const tolcal_array actual = tolcal_matrix(out, TOLCAL_F32, p->rows, p->columns);
    const tolcal_array expected = tolcal_matrix(p->exact, TOLCAL_F64, p->rows, p->columns);
    const tolcal_array a = tolcal_matrix(p->a, TOLCAL_F32, p->rows, p->n);
    const tolcal_array b = transposed(p->b, TOLCAL_F32, p->n, p->columns);
    const tolcal_status status =
        tolcal_check(&spec, &actual, &expected,
                     &(tolcal_options){.a = &a, .b = p->b ? &b : NULL, .strict = strict}, NULL);
    if (status > TOLCAL_MISMATCH)
        abort();
    return status == TOLCAL_OK;
}

static bool by_tolcal(const score_problem *p, const score_kernel *k, const float *out)
{
    return check(p, k, out, false);
}

static bool by_strict_tolcal(const score_problem *p, const score_kernel *k, const float *out)
{
    return check(p, k, out, true);
}

static bool by_nvfuser(const score_problem *p, const score_kernel *k, const float *out)
{
    int row = 0;
    (void)k;
    while (row < NVFUSER_ROWS && nvfuser_size(row) < p->n)
        row++;
    const int next = (int)min_i64(row + 1, NVFUSER_ROWS - 1);
    const double entry =
        p->dtype == TOLCAL_F32 ? nvfuser_published[next].f32 : nvfuser_published[next].f16;
    const double atol = entry * (next <= row ? 2 : 1) * (p->dtype == TOLCAL_BF16 ? 10 : 1);
    return all_close(p, out, atol, atol / 100);
}

static bool by_pytorch(const score_problem *p, const score_kernel *k, const float *out)
{
    static const double rtols[] = {
        [TOLCAL_F32] = 1.3e-6, [TOLCAL_F16] = 1e-3, [TOLCAL_BF16] = 1.6e-2};
    (void)k;
    return all_close(p, out, 1e-5, rtols[p->dtype]);
}

static bool by_kernelbench(const score_problem *p, const score_kernel *k, const float *out)
{
    const double tolerance = p->dtype == TOLCAL_F32 ? 1e-4 : 1e-2;
    (void)k;
    return all_close(p, out, tolerance, tolerance);
}

static bool by_composable_kernel(const score_problem *p, const score_kernel *k, const float *out)
{
    const double rtol = fmax(unit_roundoff(format_of(p->dtype)), (double)p->n * 0x1p-24);
    double largest = 0;
    (void)k;
    for (int64_t i = 0; i < p->rows * p->columns; i++)
        largest = fmax(largest, fabs(p->exact[i]));
    return all_close(p, out, rtol * largest, rtol);
}

static bool by_flash_attention(const score_problem *p, const score_kernel *k, const float *out)
{
    (void)k;
    return largest_error(p, out) <= 2 * p->framework_error;
}

/* Its bounds on each error and on their variance. Its bias test is for its own data sets. */
static bool by_tosa(const score_problem *p, const score_kernel *k, const float *out)
{
    const number_format *const f = format_of(p->dtype);
    const double bound = ceil((double)p->n * exp2((f->precision - 24) / 2.0));
    double squares = 0;
    (void)k;
    for (int64_t i = 0; i < p->rows * p->columns; i++) {
        const double e = (out[i] - p->exact[i]) / (p->magnitudes[i] * unit_roundoff(f));
        if (!(fabs(e) <= (p->dtype == TOLCAL_F32 ? 6 : 2) * bound))
            return false;
        squares += e * e;
    }
    return squares <= 1.6 * bound * (double)(p->rows * p->columns);
}

const score_rule score_rules[SCORE_RULES] = {
    {"tolcal, strict", by_strict_tolcal},
    {"tolcal", by_tolcal},
    {"nvFuser", by_nvfuser},
    {"PyTorch assert_close", by_pytorch},
    {"KernelBench", by_kernelbench},
    {"Composable Kernel", by_composable_kernel},
    {"FlashAttention", by_flash_attention},
    {"TOSA", by_tosa},
};
