/* What a search has tried, as a short table and as JSON. */
#ifndef TOLCAL_VARIANT_TABLE_H
#define TOLCAL_VARIANT_TABLE_H

#include "lib/kernel/search.h"

void tolcal_put_variant_table(text_buffer *t, const search *s);

/* Members of the report's object. */
void tolcal_put_variant_json(text_buffer *t, const search *s);

#endif
