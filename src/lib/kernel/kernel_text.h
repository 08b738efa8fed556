/* The text of a kernel's report. */
#ifndef TOLCAL_KERNEL_TEXT_H
#define TOLCAL_KERNEL_TEXT_H

#include "lib/kernel/search.h"

/* The inquiry that the report is about. */
static inline const inquiry *reported_inquiry(const search *s)
{
    return s->failed ? &s->on_failed : &s->on_given;
}

/* Where terms cancel, the types alone may explain an error as large as the result. */
static inline bool proves_little(const outcome *found)
{
    return found->is_measured && is_passing(found->verdict) && found->resolution >= 0.5;
}

/* The file, the line and the caller's message. */
void tolcal_put_call_site(text_buffer *t, const tolcal_options *options);

/* "in row 5 and 2 more like it" */
void tolcal_put_where(text_buffer *t, const outcome *found);

/* The verdict on the worst output, with a line for each other that fails. */
void tolcal_put_verdict(text_buffer *t, const search *s);

#endif
