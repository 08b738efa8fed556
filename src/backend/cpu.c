/* The CPU back end: the GPU's kernels bit for bit, and models of its tensor cores. Unlike other
 * back ends it may be called from several threads at once. */
#include <sys/utsname.h>

#include "backend/backend.h"
#include "backend/builtin.h"
#include "tensor.h"

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

static const char *cpu_kernel(const tolcal_problem *p, int i)
{
    if (!is_tensor(p->unit))
        return builtin_kernel(p, i);
    const bool modelled = p->op == TOLCAL_DOT && p->order == TOLCAL_SERIAL &&
                          p->form <= TOLCAL_DENSE && tolcal_tensor_core(p->unit, p->dtype, p->acc);
    return modelled && i == 0 ? sum_kernel_name(KERNEL_TENSOR) : NULL;
}

/* Up to LANES consecutive outputs of a dense product, on a tensor core. */
static void tensor_outputs(const typed_problem *t, int64_t first)
{
    const tolcal_problem *const p = &t->problem;
    const int64_t used = min_i64(output_count(p) - first, LANES);
    float a[TILE][LANES] = {{0}};
    float b[TILE][LANES] = {{0}};
    double sums[LANES] = {0};
    const tensor_product product = tensor_product_of(p->unit, p->dtype, p->acc);
    for (int64_t start = 0; start < p->n; start += TILE) {
        const int count = (int)min_i64(p->n - start, TILE);
        for (int lane = 0; lane < used; lane++) {
            const int64_t row = (first + lane) / p->columns;
            const int64_t in_a = offset_in(&p->a, row / p->rows, row % p->rows, start);
            const int64_t in_b =
                offset_in(&p->b, row / p->rows, start, (first + lane) % p->columns);
            for (int k = 0; k < count; k++) {
                a[k][lane] = (float)load_factor(t, &t->a, p->a.data, in_a + k * p->a.column_stride);
                b[k][lane] = (float)load_factor(t, &t->b, p->b.data, in_b + k * p->b.row_stride);
            }
        }
        tensor_accumulate(&product, a, b, count, sums);
    }
    for (int lane = 0; lane < used; lane++)
        store_scaled(t, first + lane, sums[lane]);
}

/* Entries in their stored order, which is one of the orders that atomics can take. */
static void coo_product(const typed_problem *t)
{
    const tolcal_problem *const p = &t->problem;
    memset(p->out, 0, (size_t)(output_count(p) * t->acc.bytes));
    for (int64_t entry = 0; entry < p->entries; entry++)
        for (int64_t column = 0; column < p->columns; column++) {
            const int64_t output = p->row_index[entry] * p->columns + column;
            const double term = add_entry(t, entry, column, 0);
            const double total = load_number(&t->acc, p->out, output);
            store_number(&t->acc, p->out, output,
                         p->acc == TOLCAL_F32 ? atomic_sum((float)total, (float)term)
                                              : total + term);
        }
}

/* pointwise_output() for a whole sweep of f32 arguments, with no types to look up for each. */
static void sweep_floats(tolcal_op op, const float *arguments, int64_t count, float *results)
{
    for (int64_t i = 0; i < count; i++)
        results[i] = float_pointwise(op, arguments[i], 0);
}

static const char *cpu_compute(const tolcal_problem *p)
{
    if (is_function(p->op) && p->dtype == TOLCAL_F32 && p->a.row_stride == 1) {
        sweep_floats(p->op, p->a.data, p->rows, p->out);
        return NULL;
    }
    const typed_problem t = with_types(p);
    if (p->form == TOLCAL_COO) {
        coo_product(&t);
        return NULL;
    }
    for (int64_t output = 0; output < output_count(p); output += is_tensor(p->unit) ? LANES : 1)
        if (is_tensor(p->unit))
            tensor_outputs(&t, output);
        else if (p->form == TOLCAL_DENSE)
            dense_output(&t, output);
        else if (p->form == TOLCAL_CSR)
            csr_output(&t, output);
        else
            pointwise_output(&t, output);
    return NULL;
}

static const char *cpu_run(const trial_range *range)
{
    lanes_for(range->acc)->run(range);
    return NULL;
}

/* No result depends on the processor's model. Pointwise ones depend on the C library. */
static const char *cpu_open(int device, char *name, char *versions, size_t size)
{
    struct utsname system;
    if (device != 0)
        return "the CPU is device 0, and there is no other";
    snprintf(name, size, "%s CPU", uname(&system) ? "a" : system.machine);
#ifdef __GLIBC__
    snprintf(versions, size, "glibc %s", gnu_get_libc_version());
#else
    snprintf(versions, size, "unknown C library");
#endif
    return NULL;
}

static const struct tolcal_generator generator = {sizeof(trial_range), cpu_run, NULL};

const tolcal_backend cpu_backend = {"cpu", cpu_kernel, cpu_compute, cpu_open, NULL, &generator};
