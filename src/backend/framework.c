/* A framework as a back end: each problem goes to one child process, and its results come back. */
#include "backend/framework.h"

#include <inttypes.h>

#include "backend/child.h"
#include "io/diag.h"

#define PYTHON_PREFIX "python:"
#define MOST_OPS 64
#define MOST_TYPES 32

/* src/python/tolcal/_backend/wire.py reads this, and then the bytes of a and of b. With no rows it
 * is a question: has the device that op in that type? */
typedef struct {
    char op[16], dtype[16];
    int64_t is_dense, rows, columns, n;
    struct {
        int64_t row_stride, column_stride, bytes; /* the strides count elements */
    } a, b;
} request;

typedef enum { UNASKED, HAS_IT, LACKS_IT } answer;

/* A back end's calls take no context. */
static struct {
    const char *which;
    child process;
    char error[2 * REPLY_TEXT_SIZE]; /* once it is set, every call fails with it */
    answer answers[MOST_OPS][MOST_TYPES];
} session;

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
    memset(&session, 0, sizeof session);
    session.which = which;
}

/* For a reply that is not the one wanted. The child is of no more use. */
static const char *give_up(reply_kind kind, const char *text, const char *doing)
{
    char how[TOLCAL_MESSAGE_SIZE];
    stop_child(&session.process, how);
    if (kind == REPLY_FAILED)
        snprintf(session.error, sizeof session.error, "%s%s", text, doing);
    else
        snprintf(session.error, sizeof session.error, "%.200s %s%s", session.process.python,
                 kind == REPLY_ENDED ? how
                                     : "sent a reply that tolcal " TOLCAL_VERSION " cannot read",
                 doing);
    return session.error;
}

static const char *framework_open(int device, char *name, char *versions, size_t size)
{
    char text[REPLY_TEXT_SIZE];
    if (!start_child(session.which, device, &session.process, session.error))
        return session.error;
    const reply_kind kind = read_reply(session.process.replies, NULL, 0, text);
    if (kind == REPLY_FAILED)
        return give_up(kind, text, "");
    if (kind != REPLY_READY)
        return give_up(kind, text,
                       " before it was ready; it needs the tolcal package of this version and "
                       "NumPy: activate its venv, or set PYTHON");
    const size_t line = strcspn(text, "\n");
    snprintf(name, size, "%.*s", (int)line, text);
    snprintf(versions, size, "%s", text + line + (text[line] != '\0'));
    return NULL;
}

static void framework_close(void)
{
    char how[TOLCAL_MESSAGE_SIZE];
    if (session.process.id)
        stop_child(&session.process, how);
}

static request request_for(const tolcal_problem *p)
{
    request r = {.is_dense = p->form == TOLCAL_DENSE};
    snprintf(r.op, sizeof r.op, "%s", op_name(p->op));
    snprintf(r.dtype, sizeof r.dtype, "%s", dtype_name(p->dtype));
    return r;
}

/* After a failure the answer is yes, so that computing the problem reports it. */
static answer ask(const tolcal_problem *p)
{
    char text[REPLY_TEXT_SIZE];
    char doing[TOLCAL_MESSAGE_SIZE];
    const request question = request_for(p);
    if (*session.error)
        return HAS_IT;
    send_to_child(&session.process, &question, sizeof question);
    const reply_kind kind = read_reply(session.process.replies, NULL, 0, text);
    snprintf(doing, sizeof doing, ", while trying op=%s dtype=%s", question.op, question.dtype);
    if (kind == REPLY_LACKS && *text)
        note("%s has no %s in %s: %s", session.which, question.op, question.dtype, text);
    else if (kind != REPLY_LACKS && kind != REPLY_READY)
        give_up(kind, text, doing);
    return kind == REPLY_LACKS ? LACKS_IT : HAS_IT;
}

static bool can_send(const tolcal_problem *p)
{
    const bool is_native = tolcal_dtype_table[p->dtype].accumulates && is_float(p->dtype);
    const bool has_meaning =
        p->op == TOLCAL_SUM || p->op == TOLCAL_DOT || tolcal_op_table[p->op].evaluate;
    return is_native && has_meaning && p->dtype_b == p->dtype && p->acc == default_acc(p->dtype) &&
           p->form <= TOLCAL_DENSE && (p->unit == TOLCAL_FMA || p->unit == TOLCAL_TENSOR);
}

static const char *framework_kernel(const tolcal_problem *p, int i)
{
    assert(tolcal_ops.count <= MOST_OPS && tolcal_dtypes.count <= MOST_TYPES);
    if (i > 0 || !can_send(p))
        return NULL;
    answer *const known = &session.answers[p->op][p->dtype];
    if (*known == UNASKED)
        *known = ask(p);
    if (*known == LACKS_IT)
        return NULL;
    return p->op == TOLCAL_DOT ? "matmul" : op_name(p->op);
}

/* From its first element to its last. */
static int64_t bytes_of(const tolcal_operand *x, tolcal_dtype dtype, int64_t rows, int64_t columns)
{
    if (!x->data)
        return 0;
    const int64_t last = (rows - 1) * x->row_stride + (columns - 1) * x->column_stride;
    return (last + 1) * format_of(dtype)->bytes;
}

/* A result that was rounded to a narrow type was within half a step of it beforehand. Of those
 * values, the one nearest the exact result shows how far off the function itself must have been. */
static void undo_last_rounding(const tolcal_problem *p)
{
    const number_format *const narrow = format_of(p->dtype);
    const number_format *const acc = format_of(p->acc);
    for (int64_t i = 0; i < p->rows; i++) {
        const double x = load_number(narrow, p->a.data, i * p->a.row_stride);
        const double y = p->b.data ? load_number(narrow, p->b.data, i * p->b.row_stride) : 0;
        const double exact = tolcal_op_table[p->op].evaluate(x, y);
        const double result = load_number(acc, p->out, i);
        const double half_step = step_at(narrow, result) / 2;
        if (result == round_to(narrow, exact))
            store_number(acc, p->out, i, exact);
        else if (isfinite(result) && isfinite(exact))
            store_number(acc, p->out, i, fmin(fmax(exact, result - half_step), result + half_step));
    }
}

static const char *framework_compute(const tolcal_problem *p)
{
    if (*session.error)
        return session.error;
    assert(p->batch == 1 && p->alpha == 1 && p->beta == 0);
    request r = request_for(p);
    r.rows = p->rows;
    r.columns = p->columns;
    r.n = p->n;
    r.a.row_stride = p->a.row_stride;
    r.a.column_stride = p->a.column_stride;
    r.a.bytes = bytes_of(&p->a, p->dtype, p->rows, p->n);
    r.b.row_stride = p->b.row_stride;
    r.b.column_stride = p->b.column_stride;
    r.b.bytes = r.is_dense ? bytes_of(&p->b, p->dtype, p->n, p->columns)
                           : bytes_of(&p->b, p->dtype, p->rows, p->n);
    send_to_child(&session.process, &r, sizeof r);
    send_to_child(&session.process, p->a.data, (size_t)r.a.bytes);
    send_to_child(&session.process, p->b.data, (size_t)r.b.bytes);

    char text[REPLY_TEXT_SIZE];
    const size_t size = (size_t)(p->rows * p->columns * format_of(p->acc)->bytes);
    const reply_kind kind = read_reply(session.process.replies, p->out, size, text);
    if (kind == REPLY_NARROW_VALUES && is_pointwise(p->op))
        undo_last_rounding(p);
    if (kind == REPLY_VALUES || kind == REPLY_NARROW_VALUES)
        return NULL;
    char doing[TOLCAL_MESSAGE_SIZE];
    snprintf(doing, sizeof doing, ", while computing op=%s dtype=%s n=%" PRId64, r.op, r.dtype,
             p->n);
    return give_up(kind, text, doing);
}

const tolcal_backend framework_backend = {"framework",    framework_kernel, framework_compute,
                                          framework_open, framework_close,  NULL};
