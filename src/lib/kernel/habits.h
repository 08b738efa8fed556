/* Two things that a user may want to know of a kernel, and that are no faults. */
#ifndef TOLCAL_HABITS_H
#define TOLCAL_HABITS_H

#include "lib/kernel/examined.h"

typedef enum { HABIT_UNKNOWN, HABIT_NO, HABIT_YES } habit;

typedef struct {
    habit repeats;          /* the same inputs give the same bits */
    habit depends_on_batch; /* the first row's bits change with the rest of the batch */
} habits;

tolcal_status tolcal_observe_habits(inquiry *on_given, const input_set *given, habits *found);

#endif
