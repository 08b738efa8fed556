/* Holding a GPU's tensor cores against each model, bit for bit. */
#include "calibrate/measure/cores.h"

#include "calibrate/probe/batch.h"
#include "io/diag.h"
#include "tensor.h"

#define MAX_UNITS 32
/* On every GPU, nvcc makes WMMA's tf32 product from HMMA.1684, which rounds after four terms. */
#define WMMA_TF32_BLOCK 4

/* A GPU's own cores are compared on the first PROBE_KINDS. */
typedef enum { RANDOM_INPUTS, EDGE_CASES, LONG_CHAINS, SPREAD_INPUTS } probe_kind;
#define PROBE_KINDS SPREAD_INPUTS

static const struct {
    const char *name;
    int64_t rows, n;
} probes[] = {{"random", 256, 64}, {"edge", 512, 48}, {"long", 32, 4096}, {"spread", 256, 64}};

/* Each row has a theme. None overflows, since no capture shows what happens then. */
static double edge_value(const number_format *f, int64_t row, int64_t k, double normal,
                         uint64_t random)
{
    const double smallest = step_at(f, 0);
    switch (row % 6) {
    case 0: /* terms of many sizes, which are cut when they are lined up */
        return ldexp(normal, -(int)(random % 14));
    case 1: /* one large term, and then some near its last bit */
        return k == 0 ? 2 : ldexp(copysign(1, normal), -(int)(6 + random % 8));
    case 2: /* large terms that cancel, and leave the small ones */
        return k % 16 < 2 ? copysign(4, normal) : ldexp(normal, -6);
    case 3: /* mostly zeros */
        return random % 8 ? 0 : normal;
    case 4: /* significands whose product is 2 or more, and is not renormalised */
        return copysign(2 - (double)(1 + random % 3) * step_at(f, 1), normal);
    default: /* subnormal factors */
        return random % 2 ? normal : copysign(smallest * (double)(1 + random / 2 % 3), normal);
    }
}

/* Rows from `first` on. */
static void make_factors(probe_kind kind, tolcal_dtype dtype, uint64_t operand, int64_t first,
                         int64_t rows, double *factors)
{
    const number_format *const f = format_of(dtype);
    const stream normals =
        choose_streams(DATA_RANDN, TOLCAL_DOT, TOLCAL_F32, kind, operand, 1).source.a;
    for (int64_t row = first; row < first + rows; row++)
        for (int64_t k = 0; k < probes[kind].n; k++) {
            double four[4];
            draw_four(&normals, row, k / 4, four);
            double x = four[k % 4];
            if (kind == EDGE_CASES)
                x = edge_value(f, row, k, x, philox_64(operand, (uint64_t)k, (uint64_t)row));
            else if (kind == LONG_CHAINS && row % 2) /* same-sign terms, which drift */
                x = fabs(x);
            else if (kind == SPREAD_INPUTS) /* narrow factors of one size would add exactly */
                x = ldexp(x, 4 - (int)(philox_64(operand, (uint64_t)k, (uint64_t)row) % 7));
            *factors++ = round_to(f, x);
        }
}

/* A framework's 16-bit product shows its error, and so its result, only to 8 bits of that error. */
static bool is_same_result(const probe_batch *batch, int64_t row, double modelled)
{
    if (!is_framework(batch->backend))
        return batch->results[row] == modelled;
    const int64_t n = batch->c.n;
    double exact = 0;
    for (int64_t at = row * n; at < (row + 1) * n; at++)
        exact += batch->a[at] * batch->b[at];
    return fabs(batch->results[row] - modelled) <= 0x1p-7 * fabs(modelled - exact);
}

static int count_differences(const probe_batch *batch, const tensor_product *model)
{
    const int64_t n = batch->c.n;
    int differences = 0;
    for (int64_t first = 0; first < batch->rows; first += LANES) {
        double sums[LANES] = {0};
        for (int64_t start = 0; start < n; start += TILE) {
            const int count = (int)min_i64(n - start, TILE);
            float a[TILE][LANES];
            float b[TILE][LANES];
            for (int k = 0; k < count; k++)
                for (int lane = 0; lane < LANES; lane++) {
                    a[k][lane] = (float)batch->a[(first + lane) * n + start + k];
                    b[k][lane] = (float)batch->b[(first + lane) * n + start + k];
                }
            tensor_accumulate(model, a, b, count, sums);
        }
        for (int lane = 0; lane < LANES; lane++)
            differences += !is_same_result(batch, first + lane, sums[lane]);
    }
    return differences;
}

/* From the model of a unit on `dtype`; with `as_wmma`, as WMMA drives it. */
static int differences_from(const probe_batch *batch, tolcal_unit unit, tolcal_dtype dtype,
                            bool as_wmma)
{
    tensor_product model = tensor_product_of(unit, dtype, batch->c.acc);
    tensor_core core = *model.core;
    if (as_wmma && dtype == TOLCAL_TF32)
        core.block = WMMA_TF32_BLOCK;
    model.core = &core;
    if (batch->c.dtype_b)
        model.dtype_b = batch->c.dtype_b;
    return count_differences(batch, &model);
}

/* Runs rows of one kind of input, in values of `dtype`. Free the batch even if it has failed. */
static probe_batch run_inputs(const backend *b, test_case c, tolcal_dtype dtype, probe_kind kind,
                              int64_t first, int64_t rows)
{
    c.n = probes[kind].n;
    probe_batch batch = new_batch(b, &c, rows);
    make_factors(kind, dtype, 0, first, rows, batch.a);
    make_factors(kind, c.dtype_b ? c.dtype_b : dtype, 1, first, rows, batch.b);
    run_batch(&batch);
    return batch;
}

static bool run_probe(const backend *b, const test_case *c, probe_kind kind,
                      int differences[MAX_UNITS][PROBE_KINDS])
{
    probe_batch batch = run_inputs(b, *c, c->dtype, kind, 0, probes[kind].rows);
    for (int unit = 0; !has_failed(&batch) && unit < tolcal_units.count; unit++)
        if (tolcal_tensor_core((tolcal_unit)unit, c->dtype, c->acc))
            differences[unit][kind] = differences_from(&batch, (tolcal_unit)unit, c->dtype, true);
    free_batch(&batch);
    return !has_failed(&batch);
}

/* Only short random products are compared: a library may split a long one, and a framework's
 * results cannot show every edge case. */
bool match_known_cores(const backend *b, const test_case *c, uint32_t *matching)
{
    const bool is_tf32 =
        c->dtype == TOLCAL_F32 && c->found.input_bits == format_of(TOLCAL_TF32)->precision;
    const tolcal_dtype dtype = is_tf32 ? TOLCAL_TF32 : c->dtype;
    uint32_t known = 0;
    for (int unit = 0; unit < tolcal_units.count; unit++)
        if (tolcal_tensor_core((tolcal_unit)unit, dtype, c->acc))
            known |= 1U << unit;
    uint32_t by_driver[2] = {known, known}; /* its own instructions, and WMMA */
    bool ok = true;
    for (int64_t first = 0; ok && known && first < probes[SPREAD_INPUTS].rows;
         first += PROBE_ROWS) {
        probe_batch batch = run_inputs(b, *c, dtype, SPREAD_INPUTS, first, PROBE_ROWS);
        ok = !has_failed(&batch);
        for (int unit = 0; ok && unit < tolcal_units.count; unit++)
            for (int as_wmma = 0; as_wmma < 2; as_wmma++)
                if (by_driver[as_wmma] >> unit & 1 &&
                    differences_from(&batch, (tolcal_unit)unit, dtype, as_wmma))
                    by_driver[as_wmma] &= ~(1U << unit);
        free_batch(&batch);
    }
    *matching = by_driver[0] | by_driver[1];
    return ok;
}

#define ADD_TEXT(array, ...) \
    snprintf((array) + strlen(array), sizeof(array) - strlen(array), __VA_ARGS__)

bool compare_core(const backend *b, const test_case *c, core_comparison *found)
{
    int differences[MAX_UNITS][PROBE_KINDS] = {{0}};
    *found = (core_comparison){0};
    for (int kind = 0; kind < PROBE_KINDS; kind++)
        if (!run_probe(b, c, (probe_kind)kind, differences))
            return false;
    ADD_TEXT(found->verdict, "%s into %s, through %s, matches", dtype_name(c->dtype),
             dtype_name(c->acc), c->kernel);
    for (int unit = 0; unit < tolcal_units.count; unit++) {
        const int *const d = differences[unit];
        if (!tolcal_tensor_core((tolcal_unit)unit, c->dtype, c->acc))
            continue;
        if (d[RANDOM_INPUTS] + d[EDGE_CASES] + d[LONG_CHAINS] == 0) {
            ADD_TEXT(found->verdict, "%s %s", found->matching ? "," : "",
                     unit_name((tolcal_unit)unit));
            found->matching |= 1U << unit;
            continue;
        }
        ADD_TEXT(found->details, "    %-5s differs in", unit_name((tolcal_unit)unit));
        for (int kind = 0; kind < PROBE_KINDS; kind++)
            ADD_TEXT(found->details, " %d of %d %s%s", d[kind], (int)probes[kind].rows,
                     probes[kind].name, kind + 1 < PROBE_KINDS ? "," : " products\n");
    }
    if (!found->matching)
        ADD_TEXT(found->verdict, " no model, so this is new hardware");
    return true;
}

bool print_core_comparisons(FILE *out, const backend *b, int *unmatched)
{
    case_list cases = {0};
    for (int dtype = 1; dtype < tolcal_dtypes.count; dtype++)
        for (int acc = 1; acc < tolcal_dtypes.count; acc++) {
            const test_case c = {TOLCAL_DOT,    (tolcal_dtype)dtype, (tolcal_dtype)acc,
                                 TOLCAL_SERIAL, TOLCAL_TENSOR,       .n = 1};
            if (!case_obstacle(b, &c))
                add_kernels(b, &c, &cases);
        }
    bool ok = true;
    for (int64_t i = 0; ok && i < cases.count; i++) {
        core_comparison found;
        ok = compare_core(b, &cases.items[i], &found);
        if (ok)
            fprintf(out, "  %s\n%s", found.verdict, found.details);
        *unmatched += ok && !found.matching;
    }
    free(cases.items);
    return ok;
}
