/* Second looks at outputs that have failed their nudged runs. */
#ifndef TOLCAL_APPEAL_H
#define TOLCAL_APPEAL_H

#include "lib/kernel/examined.h"

/* It may clear an output, or leave it undecided. It never finds one worse. */
tolcal_status tolcal_appeal(inquiry *q);

/* Takes the reference's own mean error off the kernel's, and looks again. */
tolcal_status tolcal_look_beside_plain(inquiry *q, examined_output *o, outcome *found);

#endif
