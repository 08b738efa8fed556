/* What the CPU and CUDA back ends share: the kernels that both have. */
#include "backend/builtin.h"

#include "core/words.h"

#define TRUNCATING_GEMM "gemm-truncating"

static const struct {
    spelling word;
    tolcal_order order;
} sum_kernels[] = {
    [KERNEL_TREE] = {{"tree", NULL}, TOLCAL_TREE},
    [KERNEL_WARP] = {{"warp", NULL}, TOLCAL_PARALLEL},
    [KERNEL_ATOMIC] = {{"atomic", NULL}, TOLCAL_PARALLEL},
    [KERNEL_SERIAL] = {{"serial", NULL}, TOLCAL_SERIAL},
    [KERNEL_TENSOR] = {{"model", NULL}, TOLCAL_ORDER_DEFAULT},
};

static const word_set sum_kernel_words = WORD_SET("kernel", sum_kernels);

sum_kernel sum_kernel_named(const char *name)
{
    const int found = tolcal_word_find(&sum_kernel_words, name);
    return found < 0 ? KERNEL_TENSOR : (sum_kernel)found; /* a GPU names its own tensor kernels */
}

const char *sum_kernel_name(sum_kernel kernel)
{
    return sum_kernels[kernel].word.name;
}

static const char *row_kernel(const tolcal_problem *p, int i)
{
    if (!is_float(p->dtype) || (p->op != TOLCAL_SUM && p->op != TOLCAL_DOT) ||
        (p->dtype == TOLCAL_F64 && p->acc != TOLCAL_F64))
        return NULL;
    for (int k = 0; k < COUNT_OF(sum_kernels); k++)
        if (sum_kernels[k].order == p->order && i-- == 0)
            return sum_kernels[k].word.name;
    return NULL;
}

/* As kernels/outputs.h has them. */
static bool has_pointwise(const tolcal_problem *p)
{
    if (is_function(p->op))
        return tolcal_op_table[p->op].evaluate && p->acc == TOLCAL_F32;
    const bool has_op = p->op == TOLCAL_ADD || p->op == TOLCAL_MUL || p->op == TOLCAL_BITOR;
    return has_op && (p->acc == TOLCAL_F32 || !is_float(p->acc));
}

const char *builtin_kernel(const tolcal_problem *p, int i)
{
    if (p->unit != TOLCAL_FMA || is_fused(p->op))
        return NULL;
    if (is_pointwise(p->op))
        return i == 0 && has_pointwise(p) ? "pointwise" : NULL;
    if (p->form == TOLCAL_ROWS)
        return row_kernel(p, i);
    if (p->order != TOLCAL_SERIAL)
        return NULL;
    if (p->form == TOLCAL_DENSE && i == 1 && p->dtype == TOLCAL_TF32)
        return TRUNCATING_GEMM;
    if (p->form == TOLCAL_DENSE)
        return i == 0 ? "gemm" : NULL;
    return i == 0 && (p->acc == TOLCAL_F32 || p->acc == TOLCAL_F64) ? "sparse" : NULL;
}

typed_problem with_types(const tolcal_problem *p)
{
    return (typed_problem){.problem = *p,
                           .a = *format_of(p->dtype),
                           .b = *format_of(p->dtype_b),
                           .acc = *format_of(p->acc),
                           .partial = *format_of(p->partial),
                           .truncate_tf32 = !strcmp(p->kernel, TRUNCATING_GEMM)};
}
