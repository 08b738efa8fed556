/* Requests to a framework's child process, and its replies. */
#include "backend/exchange.h"

#include <inttypes.h>
#include <signal.h>

#include "backend/child.h"
#include "io/diag.h"

/* Each operand follows, as an array_head and its bytes. */
typedef struct {
    char op[OWN_NAME_SIZE], dtype[WIRE_WORD_SIZE];
    int64_t action, n;
    uint64_t seed;
    int64_t may_decline, operand_count;
} request_head;

/* A back end's calls take no context. */
static struct {
    const char *which;
    child process; /* once it has stopped, every request fails in silence */
    char error[2 * REPLY_TEXT_SIZE];
    volatile sig_atomic_t is_interrupted;
} session;

static const char *stop_and_explain(reply_kind kind, const char *text, const char *doing)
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

const char *open_exchange(const char *which, int device, char ready[REPLY_TEXT_SIZE])
{
    session.which = which;
    if (!start_child(which, device, &session.process, session.error))
        return session.error;
    const reply_kind kind = read_reply(session.process.replies, NULL, 0, ready);
    if (kind == REPLY_FAILED)
        return stop_and_explain(kind, ready, "");
    if (kind != REPLY_READY)
        return stop_and_explain(kind, ready,
                                " before it was ready; it needs the tolcal package of this version "
                                "and NumPy: activate its venv, or set PYTHON");
    return NULL;
}

void close_exchange(void)
{
    char how[TOLCAL_MESSAGE_SIZE];
    if (session.process.id)
        stop_child(&session.process, how);
}

void interrupt_exchange(void)
{
    const pid_t id = session.process.id;
    session.is_interrupted = 1;
    if (id)
        kill(id, SIGKILL);
}

void abandon_exchange(const request *r, reply_kind kind, const char *text)
{
    char doing[TOLCAL_MESSAGE_SIZE] = ", while listing OPS";
    if (!session.process.id)
        return;
    if (r->action == ACTION_ASK)
        snprintf(doing, sizeof doing, ", while trying op=%s dtype=%s", r->op, dtype_name(r->dtype));
    else if (r->action != ACTION_LIST)
        snprintf(doing, sizeof doing, ", while computing op=%s dtype=%s n=%" PRId64, r->op,
                 dtype_name(r->dtype), r->n);
    stop_and_explain(kind, text, doing);
    if (!session.is_interrupted)
        note("%s: %s", session.which, session.error);
}

/* From its first element to its last. */
static void send_array(const tolcal_array *array)
{
    array_head head = {.rank = array->rank};
    int64_t last = 0;
    snprintf(head.dtype, sizeof head.dtype, "%s", dtype_name(array->dtype));
    for (int axis = 0; axis < array->rank; axis++) {
        head.shape[axis] = array->shape[axis];
        head.strides[axis] = array->strides[axis];
        last += (array->shape[axis] - 1) * array->strides[axis];
    }
    head.bytes = (last + 1) * format_of(array->dtype)->bytes;
    send_to_child(&session.process, &head, sizeof head);
    send_to_child(&session.process, array->data, (size_t)head.bytes);
}

reply_kind exchange(const request *r, void *values, size_t values_size, char text[REPLY_TEXT_SIZE])
{
    request_head head = {.action = r->action,
                         .n = r->n,
                         .seed = r->seed,
                         .may_decline = r->may_decline,
                         .operand_count = r->operand_count};
    *text = '\0';
    if (!session.process.id)
        return REPLY_ENDED;
    snprintf(head.op, sizeof head.op, "%s", r->op);
    snprintf(head.dtype, sizeof head.dtype, "%s", dtype_name(r->dtype));
    send_to_child(&session.process, &head, sizeof head);
    for (int i = 0; i < r->operand_count; i++)
        send_array(&r->operands[i]);
    return read_reply(session.process.replies, values, values_size, text);
}

reply_kind receive_array(tolcal_array *array)
{
    return read_array(session.process.replies, array);
}
