/* From a spec to its model. A profile may be a fleet, whose model covers that of every member. */
#ifndef TOLCAL_FLEET_H
#define TOLCAL_FLEET_H

#include "core/choose.h"

/* spec->profile must be set. `fallback` supplies the curves that it lacks, and may be NULL. */
tolcal_status tolcal_model_init(error_model *model, const tolcal_spec *spec,
                                const tolcal_profile *fallback, char *message);

#endif
