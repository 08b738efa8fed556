/* A framework as a back end: each problem goes to one child process, and its results come back. */
#include "backend/framework.h"

#include "io/diag.h"

#define PYTHON_PREFIX "python:"

typedef struct {
    const char *op;
    tolcal_dtype dtype;
    bool has_it;
} answer;

/* A back end's calls take no context. */
static const char *chosen;
static struct {
    answer *items;
    int64_t count;
} answers;

bool names_framework(const char *which)
{
    return !strncmp(which, "torch:", strlen("torch:")) || !strncmp(which, "jax:", strlen("jax:")) ||
           framework_file(which);
}

const char *framework_file(const char *which)
{
    return strncmp(which, PYTHON_PREFIX, strlen(PYTHON_PREFIX)) ? NULL
                                                                : which + strlen(PYTHON_PREFIX);
}

void choose_framework(const char *which)
{
    chosen = which;
    answers.count = 0;
}

/* Copies a line, and returns what follows it. */
static const char *take_line(const char *text, char *line, size_t size)
{
    const size_t length = strcspn(text, "\n");
    snprintf(line, size, "%.*s", (int)length, text);
    return text + length + (text[length] != '\0');
}

static const char *framework_open(int device, char *name, char *versions, size_t size)
{
    char text[REPLY_TEXT_SIZE];
    const char *const error = open_exchange(chosen, device, text);
    if (!error)
        take_line(take_line(text, name, size), versions, size);
    return error;
}

bool framework_has(const char *op, tolcal_dtype dtype)
{
    for (int64_t i = 0; i < answers.count; i++)
        if (answers.items[i].dtype == dtype && !strcmp(answers.items[i].op, op))
            return answers.items[i].has_it;
    char text[REPLY_TEXT_SIZE];
    const request question = {.action = ACTION_ASK, .op = op, .dtype = dtype};
    const reply_kind kind = exchange(&question, NULL, 0, text);
    if (kind == REPLY_LACKS && *text)
        note("%s has no %s in %s: %s", chosen, op, dtype_name(dtype), text);
    else if (kind != REPLY_LACKS && kind != REPLY_READY)
        abandon_exchange(&question, kind, text);
    *APPEND(&answers) = (answer){op, dtype, kind != REPLY_LACKS};
    return kind != REPLY_LACKS;
}

static bool can_send(const tolcal_problem *p)
{
    const dtype_info *const type = &tolcal_dtype_table[p->dtype];
    const bool is_fp8 = type->format.bytes == 1 && !type->is_only_stored;
    const bool is_native =
        is_float(p->dtype) && (type->accumulates || (is_fp8 && p->op == TOLCAL_DOT));
    const bool has_meaning =
        p->op == TOLCAL_SUM || p->op == TOLCAL_DOT || tolcal_op_table[p->op].evaluate;
    return is_native && has_meaning && p->dtype_b == p->dtype && p->acc == default_acc(p->dtype) &&
           p->form <= TOLCAL_DENSE && (p->unit == TOLCAL_FMA || p->unit == TOLCAL_TENSOR);
}

static const char *framework_kernel(const tolcal_problem *p, int i)
{
    if (i > 0 || !can_send(p) || !framework_has(op_name(p->op), p->dtype))
        return NULL;
    return p->op == TOLCAL_DOT ? "matmul" : op_name(p->op);
}

/* A pointwise op's results were rounded to a narrow type, which hides the op's own error. */
static void undo_last_rounding(const tolcal_problem *p)
{
    const number_format *const narrow = format_of(p->dtype);
    const number_format *const acc = format_of(p->acc);
    for (int64_t i = 0; i < p->rows; i++) {
        const double x = load_number(narrow, p->a.data, i * p->a.row_stride);
        const double y = p->b.data ? load_number(narrow, p->b.data, i * p->b.row_stride) : 0;
        const double exact = tolcal_op_table[p->op].evaluate(x, y);
        const double result = load_number(acc, p->out, i);
        float before = (float)before_rounding(narrow, result, exact);
        if (round_to(narrow, before) != result) /* a tie, which must still round to the result */
            before = nextafterf(before, (float)result);
        store_number(acc, p->out, i, before);
    }
}

static tolcal_array matrix_of(const tolcal_operand *x, tolcal_dtype dtype, int64_t rows,
                              int64_t columns)
{
    return (tolcal_array){x->data, dtype, 2, {rows, columns}, {x->row_stride, x->column_stride}};
}

static call_outcome unwanted(const request *r, reply_kind kind, const char *text)
{
    if (kind == REPLY_LACKS && r->may_decline)
        return CALL_DECLINED;
    abandon_exchange(r, kind, text);
    return CALL_FAILED;
}

call_outcome framework_compute(const tolcal_problem *p, bool may_decline)
{
    assert(p->batch == 1 && p->alpha == 1 && p->beta == 0);
    const bool is_dense = p->form == TOLCAL_DENSE;
    const tolcal_array operands[] = {matrix_of(&p->a, p->dtype, p->rows, p->n),
                                     is_dense ? matrix_of(&p->b, p->dtype, p->n, p->columns)
                                              : matrix_of(&p->b, p->dtype, p->rows, p->n)};
    const request r = {.action = is_dense ? ACTION_DENSE : ACTION_ROWS,
                       .op = op_name(p->op),
                       .dtype = p->dtype,
                       .n = p->n,
                       .may_decline = may_decline,
                       .operands = operands,
                       .operand_count = p->b.data ? 2 : 1};
    char text[REPLY_TEXT_SIZE];
    const size_t size = (size_t)(p->rows * p->columns * format_of(p->acc)->bytes);
    const reply_kind kind = exchange(&r, p->out, size, text);
    if (kind == REPLY_NARROW_VALUES && is_pointwise(p->op))
        undo_last_rounding(p);
    if (kind == REPLY_VALUES || kind == REPLY_NARROW_VALUES)
        return CALL_DONE;
    return unwanted(&r, kind, text);
}

void free_arrays(array_list *list)
{
    for (int i = 0; i < list->count; i++)
        free((void *)list->items[i].data);
    list->count = 0;
}

static call_outcome call_for_arrays(const request *r, array_list *results)
{
    char text[REPLY_TEXT_SIZE];
    reply_kind kind = exchange(r, NULL, 0, text);
    const long count = strtol(text, NULL, 10);
    if (kind == REPLY_ARRAYS && (count < 1 || count > MOST_ARRAYS))
        kind = REPLY_GARBLED;
    while (kind == REPLY_ARRAYS && results->count < count)
        kind = receive_array(&results->items[results->count++]);
    if (kind == REPLY_ARRAYS)
        return CALL_DONE;
    free_arrays(results);
    return unwanted(r, kind, text);
}

call_outcome framework_call(const request *r, array_list *results)
{
    call_outcome outcome = CALL_FAILED;
    results->count = 0;
#pragma omp critical(backend)
    outcome = call_for_arrays(r, results);
    return outcome;
}

call_outcome framework_own_op(int i, own_op_entry *entry)
{
    char text[REPLY_TEXT_SIZE];
    char name[REPLY_TEXT_SIZE];
    const request r = {
        .action = ACTION_LIST, .op = "", .dtype = TOLCAL_F32, .n = i, .may_decline = true};
    const reply_kind kind = exchange(&r, NULL, 0, text);
    if (kind != REPLY_READY)
        return unwanted(&r, kind, text);
    const char *rest = take_line(text, name, sizeof name);
    rest = take_line(rest, entry->dtypes, sizeof entry->dtypes);
    take_line(rest, entry->sizes, sizeof entry->sizes);
    if (!tolcal_is_own_name(name)) {
        note("%s: OPS cannot have an op named '%.60s'. A name is up to %d letters, digits and _, "
             "starts with no digit, and is not that of one of tolcal's ops",
             chosen, name, OWN_NAME_SIZE - 1);
        return CALL_FAILED;
    }
    entry->name = interned(name);
    return CALL_DONE;
}

const tolcal_backend framework_backend = {.name = "framework",
                                          .kernel = framework_kernel,
                                          .open = framework_open,
                                          .close = close_exchange};
