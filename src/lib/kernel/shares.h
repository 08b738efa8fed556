/* Finding how far each kind of input moves each open output, so that it counts only as far as it
 * matters. */
#ifndef TOLCAL_SHARES_H
#define TOLCAL_SHARES_H

#include "lib/kernel/examined.h"

/* Sets each limit's input_rounding, where the inputs' types differ. */
tolcal_status tolcal_weigh_input_types(inquiry *q);

/* Tries nudging the weights as q->weights says. If they move an output, and the kernel follows
 * them, it sets q->moves_weights and the limits' terms for them. */
tolcal_status tolcal_weigh_weights(inquiry *q);

/* Sets roundings[i] to the variance that one rounding of each such weight gives open output i,
 * relative to its values. That is 0 if there are none, or if they amplify a rounding beyond trust.
 */
tolcal_status tolcal_round_weights(inquiry *q, tolcal_weight_nudging how, double *roundings);

#endif
