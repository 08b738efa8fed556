/* A folder's measurements with its curves. */
#include "calibrate/fit/calibration.h"

#include "calibrate/fit/fit.h"
#include "calibrate/store/whole.h"

bool load_calibration(const char *name, calibration *c)
{
    char *const folder = find_folder(name);
    char *const curves = text_of("%s/" CURVES_FILE, folder);
    char *const profile_name = profile_name_of(folder);
    *c = (calibration){0};
    if (read_measurements_in(folder, &c->measurements) &&
        (file_exists(curves) ? read_curves_in(folder, &c->curves)
                             : fit_curves(&c->measurements, NULL, &c->curves)))
        c->profile = make_profile(profile_name, &c->curves);
    if (c->profile && !file_exists(curves))
        check_whole(folder, &c->measurements); /* a warning: one may well compare or plot a part */
    free(profile_name);
    free(curves);
    free(folder);
    return c->profile != NULL;
}

void free_calibration(calibration *c)
{
    free(c->profile);
    free(c->curves.items);
    free_measurements(&c->measurements);
}
