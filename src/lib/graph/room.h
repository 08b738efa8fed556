/* Refusing a check that cannot fit in memory, before any of it is computed. */
#ifndef TOLCAL_ROOM_H
#define TOLCAL_ROOM_H

#include "lib/graph/walk.h"

/* Returns TOLCAL_INVALID, with what to shrink, unless the system grants the least that a check of
 * this walk needs. The walk has begun. */
tolcal_status tolcal_require_room(const walk *w, char *message);

#endif
