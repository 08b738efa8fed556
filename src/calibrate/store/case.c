/* A case: one kernel, on one kind of input, at one size. */
#include "calibrate/store/case.h"

#include <inttypes.h>

#include "io/diag.h"
#include "io/digest.h"

/* Inputs that are passed as arrays must fit in memory, in every thread. */
#define MAX_HOST_ROW (INT64_C(1) << 24)
#define MAX_HOST_MATRIX_ROW (INT64_C(1) << 16)

/* A layer norm's error grows with its row's mean over its deviation, which is Student's t. With
 * fewer terms than this, that tail is too heavy for any exponential one to stand for it. */
#define FEWEST_LAYERNORM_TERMS 16

const layout_info layout_table[] = {
    [LAYOUT_ROWS] = {{"rows", "contiguous"}, TOLCAL_ROWS, false, false, false, 0, 0},
    {{"strided", NULL}, TOLCAL_ROWS, false, false, true, 0, 0},
    {{"nn", "dense"}, TOLCAL_DENSE, false, false, false, 64, 64},
    {{"nt", NULL}, TOLCAL_DENSE, false, true, false, 64, 64},
    {{"tn", NULL}, TOLCAL_DENSE, true, false, false, 64, 64},
    {{"tt", NULL}, TOLCAL_DENSE, true, true, false, 64, 64},
    {{"csr", "csr-mv"}, TOLCAL_CSR, false, false, false, 64, 1},
    {{"coo", "coo-mv"}, TOLCAL_COO, false, false, false, 64, 1},
    {{"csr-mm", NULL}, TOLCAL_CSR, false, false, false, 64, 8},
    {{"coo-mm", NULL}, TOLCAL_COO, false, false, false, 64, 8},
    {{"mv", NULL}, TOLCAL_DENSE, false, false, false, 256, 1},
    {{"vm", NULL}, TOLCAL_DENSE, false, false, false, 1, 256},
    [LAYOUT_COLUMNS] = {{"columns", NULL}, TOLCAL_ROWS, true, false, false, 0, 0},
};

const word_set layout_words = WORD_SET("layout", layout_table);

static int compare_keys(const int64_t (*keys)[2], int count)
{
    for (int i = 0; i < count; i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static int compare_inputs(const test_case *x, const test_case *y)
{
    const int names = strcmp(case_op_name(x), case_op_name(y));
    const int64_t keys[][2] = {
        {x->op, y->op},         {names, 0},         {x->dtype, y->dtype}, {x->acc, y->acc},
        {x->layout, y->layout}, {x->data, y->data}, {x->n, y->n}};
    return compare_keys(keys, COUNT_OF(keys));
}

int compare_cases(const test_case *x, const test_case *y)
{
    const int64_t keys[][2] = {{compare_inputs(x, y), 0},
                               {x->unit, y->unit},
                               {x->order, y->order},
                               {strcmp(x->kernel, y->kernel), 0}};
    return compare_keys(keys, COUNT_OF(keys));
}

bool share_inputs(const test_case *x, const test_case *y)
{
    return compare_inputs(x, y) == 0;
}

bool share_op_and_type(const test_case *x, const test_case *y)
{
    return x->dtype == y->dtype && !strcmp(case_op_name(x), case_op_name(y));
}

tolcal_problem problem_of(const test_case *c)
{
    return (tolcal_problem){.op = c->op,
                            .dtype = c->dtype,
                            .dtype_b = c->dtype_b ? c->dtype_b : c->dtype,
                            .acc = c->acc,
                            .order = c->asked_order ? c->asked_order : c->order,
                            .unit = c->unit,
                            .form = layout_table[c->layout].form,
                            .partial = c->acc,
                            .kernel = c->kernel,
                            .batch = 1,
                            .split_k = 1,
                            .alpha = 1};
}

uint32_t digest_case(uint32_t digest, const test_case *c)
{
    char words[CASE_TEXT_SIZE];
    char *const line = text_of("%s %s %" PRId64 " %" PRId64 "\n", describe_case(c, words),
                               c->kernel, c->n, c->trials);
    digest = digest_bytes(digest, line, strlen(line));
    free(line);
    for (int i = 0; is_probed(&c->found) && i < ARITHMETIC_FIELDS; i++) {
        snprintf(words, sizeof words, "%d ", field_value(&c->found, i));
        digest = digest_bytes(digest, words, strlen(words));
    }
    if (c->outputs.rms > 0) {
        snprintf(words, sizeof words, "%.3g %.3g %.3g %" PRId64, c->outputs.rms,
                 c->outputs.rms_power, c->outputs.weight, c->outputs.row_length);
        digest = digest_bytes(digest, words, strlen(words));
    }
    return digest;
}

bool is_generated(const backend *b, const test_case *c)
{
    return b->calls->generator && c->layout == LAYOUT_ROWS && is_reduction(c->op);
}

int64_t trial_granule(const test_case *c)
{
    const layout_info *const layout = &layout_table[c->layout];
    if (is_function(c->op))
        return SWEEP_CHUNK;
    return layout->rows ? layout->rows * layout->columns : TRIAL_ALIGNMENT;
}

static const char *pointwise_obstacle(const test_case *c)
{
    if (c->data == DATA_EVERY && !is_function(c->op))
        return "the data 'every' is for functions of one argument";
    if (c->acc == TOLCAL_F64 || c->dtype == TOLCAL_F64)
        return "double cannot judge f64, whose documented bounds apply";
    if (!is_float(c->dtype) && c->op != TOLCAL_ADD && c->op != TOLCAL_MUL && c->op != TOLCAL_BITOR)
        return "of the pointwise ops on integers, only add, mul and bitor are measured";
    if (is_function(c->op) && (c->acc != TOLCAL_F32 || !tolcal_dtype_table[c->dtype].accumulates))
        return "functions are measured on f32, f16 and bf16, and computed in f32";
    return layout_table[c->layout].form == TOLCAL_ROWS ? NULL : "only a dot has a matrix layout";
}

static const char *fused_obstacle(const backend *b, const test_case *c)
{
    if (c->dtype == TOLCAL_F64)
        return "double cannot judge f64";
    if (c->op != TOLCAL_OWN_OP && !tolcal_dtype_table[c->dtype].accumulates)
        return "fused ops are measured on f32, f16 and bf16";
    if (c->acc != FUSED_ACC || c->layout != LAYOUT_ROWS || c->data != DATA_RANDN)
        return "a fused op draws its own inputs, and takes no acc, layout or data";
    if (c->op == TOLCAL_LAYERNORM && c->n < FEWEST_LAYERNORM_TERMS)
        return "a layer norm's errors have no useful bound below n = 16";
    const tolcal_problem problem = problem_of(c);
    if (is_framework(b) ? !framework_has(case_op_name(c), c->dtype)
                        : !is_over_a_row(c->op) || !backend_kernel(b, &problem, 0))
        return "the back end has no such kernel";
    return c->n > MAX_HOST_ROW ? "inputs passed as arrays are limited to 2^24 terms a row" : NULL;
}

static const char *reduction_obstacle(const test_case *c)
{
    const layout_info *const layout = &layout_table[c->layout];
    if (c->op != TOLCAL_SUM && c->op != TOLCAL_DOT)
        return c->op == TOLCAL_MEAN ? "a mean uses the curves of sum" : "it is exact";
    if (c->data == DATA_EVERY || layout->strided)
        return "the data 'every' and the layout 'strided' are for pointwise ops";
    if (layout->form != TOLCAL_ROWS && c->op != TOLCAL_DOT)
        return "only a dot has a matrix layout";
    if (layout->form != TOLCAL_ROWS && data_table[c->data].in_sum == TERM_IS_A_SQUARED)
        return "squares need the layout 'rows'";
    return NULL;
}

/* On a GPU e5m2 goes through cuBLASLt, which multiplies it only by e4m3. */
static test_case as_run_by(const backend *b, test_case c)
{
    if (is_gpu(b) && c.dtype == TOLCAL_E5M2 && c.unit == TOLCAL_TENSOR)
        c.dtype_b = TOLCAL_E4M3;
    return c;
}

const char *case_obstacle(const backend *b, const test_case *c)
{
    const test_case run = as_run_by(b, *c);
    const tolcal_problem problem = problem_of(&run);
    if (!is_defined_on(c->op, c->dtype))
        return is_float(c->dtype) ? "the op is not defined on floats"
                                  : "the op is not defined on integers";
    if (is_fused(c->op))
        return fused_obstacle(b, c);
    if (c->layout == LAYOUT_COLUMNS &&
        (c->op != TOLCAL_SUM || !is_framework(b) || !framework_has(COLUMN_SUM, c->dtype)))
        return "only a framework's sums have the layout 'columns'";
    if (is_float(c->acc) != is_float(c->dtype) || !tolcal_dtype_table[c->acc].accumulates)
        return "that accumulator does not suit the type";
    if (tolcal_dtype_table[c->dtype].is_only_stored)
        return "no kernel computes in that type";
    if (c->unit == TOLCAL_APPROX)
        return "fast-math bounds are NVIDIA's documented ones";
    if (is_tensor(c->unit) && (c->op != TOLCAL_DOT || c->order != TOLCAL_SERIAL))
        return "tensor cores compute a serial dot";
    const char *const obstacle =
        is_pointwise(c->op) ? pointwise_obstacle(c) : reduction_obstacle(c);
    if (obstacle)
        return obstacle;
    if (!backend_kernel(b, &problem, 0))
        return "the back end has no such kernel";
    if (run.dtype_b && data_table[c->data].in_sum == TERM_IS_A_SQUARED)
        return "the back end cannot multiply that type by itself";
    if (!is_generated(b, c) &&
        c->n > (problem.form == TOLCAL_ROWS ? MAX_HOST_ROW : MAX_HOST_MATRIX_ROW))
        return "inputs passed as arrays are limited to 2^24 terms a row, or 2^16 in a matrix";
    return NULL;
}

void add_kernels(const backend *b, const test_case *c, case_list *list)
{
    const test_case run = as_run_by(b, *c);
    const tolcal_problem problem = problem_of(&run);
    const char *name;
    if (is_fused(c->op) && is_framework(b)) {
        test_case *const added = APPEND(list);
        *added = run;
        snprintf(added->kernel, sizeof added->kernel, "%s", case_op_name(c));
        return;
    }
    for (int i = 0; i < MAX_KERNELS && (name = backend_kernel(b, &problem, i)); i++) {
        /* A plug-in that ignores i would otherwise be measured many times over. */
        if (i && !strncmp(name, list->items[list->count - 1].kernel, KERNEL_NAME_SIZE - 1))
            break;
        test_case *const added = APPEND(list);
        *added = run;
        snprintf(added->kernel, sizeof added->kernel, "%s", name);
    }
}

const char *describe_case(const test_case *c, char text[CASE_TEXT_SIZE])
{
    snprintf(text, CASE_TEXT_SIZE, "op=%s dtype=%s acc=%s order=%s unit=%s data=%s layout=%s",
             case_op_name(c), dtype_name(c->dtype), dtype_name(c->acc), order_name(c->order),
             unit_name(c->unit), data_table[c->data].word.name, layout_table[c->layout].word.name);
    return text;
}
