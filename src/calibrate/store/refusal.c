/* Refusing a kernel. */
#include "calibrate/store/refusal.h"

#include <inttypes.h>

#include "io/table.h"

static const char *pending;

const char *kept_remark(const char *text)
{
    char plain[REMARK_SIZE];
    copy_plain_text(plain, sizeof plain, text);
    return interned(plain);
}

static void record(const test_case *c, const char *fault)
{
    char text[CASE_TEXT_SIZE];
    note("refused: kernel %s %s (%s n=%" PRId64 ")", c->kernel, fault, describe_case(c, text),
         c->n);
    char *const reason = is_pointwise(c->op) ? text_of("it %s", fault)
                                             : text_of("at n = %" PRId64 " it %s", c->n, fault);
    pending = kept_remark(reason);
    free(reason);
}

bool refuse_kernel(const test_case *c, const char *format, ...)
{
    char fault[REMARK_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);
#pragma omp critical(refusal)
    if (!pending)
        record(c, fault);
    return false;
}

const char *take_refusal(void)
{
    const char *const reason = pending;
    pending = NULL;
    return reason;
}

bool mark_refused(case_list *cases, const test_case *c)
{
    const test_case refused = *c; /* which may be in the list */
    const char *const reason = take_refusal();
    for (int64_t i = 0; reason && i < cases->count; i++)
        if (share_op_and_type(&cases->items[i], &refused))
            cases->items[i].refusal = reason;
    return reason != NULL;
}
