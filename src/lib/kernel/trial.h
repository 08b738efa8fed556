/* Trying the kernel on one variant. The reference defines the domain. */
#ifndef TOLCAL_VARIANT_TRIAL_H
#define TOLCAL_VARIANT_TRIAL_H

#include "lib/kernel/examined.h"
#include "lib/kernel/variants.h"

/* From the one that says least to the one that says most. */
typedef enum { TRIAL_SKIPPED, TRIAL_REFUSED, TRIAL_HELD, TRIAL_FAILED } trial_state;

typedef struct {
    trial_state state;
    char why[TOLCAL_MESSAGE_SIZE]; /* it was skipped or refused */
    inquiry inquiry;               /* if it held or failed */
} variant_trial;

/* `given` is the inquiry on the given inputs. Free t->inquiry whatever the status. */
tolcal_status tolcal_try_variant(const inquiry *given, const input_set *inputs, const variant *v,
                                 variant_trial *t);

#endif
