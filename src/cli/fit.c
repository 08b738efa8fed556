/* tolcal fit */
#include "calibrate/fit/fit.h"
#include "calibrate/store/stored.h"
#include "calibrate/store/whole.h"
#include "cli/commands.h"

static int fit(arguments *args)
{
    measurement_list measurements = {0};
    curve_list curves = {0};
    const char *const folder = args->operands[0];
    const bool ok = read_measurements_in(folder, &measurements) &&
                    fit_curves(&measurements, stdout, &curves) &&
                    check_whole(folder, &measurements) && store_tables(folder, NULL, &curves);
    const int status = ok ? report_refusals(&curves) : EXIT_TROUBLE;
    free(curves.items);
    free_measurements(&measurements);
    return status;
}

const command fit_command = {
    .name = "fit",
    .operands = "DIR",
    .fewest = 1,
    .most = 1,
    .summary = "fit error curves to measurements",
    .details = "Fits DIR/measurements.csv, writes DIR/curves.csv, and prints each curve's "
               "quality. Misfit is the typical factor between the measured RMS errors and the "
               "growth that theory allows for that order. A bad fit is refused, as is a table with "
               "rows missing, and then the old "
               "curves stay.\nExits 1 if the measurements have refused an op.",
    .run = fit,
};
