/* tolcal diff */
#include "calibrate/fit/calibration.h"
#include "calibrate/verify/drift.h"
#include "cli/commands.h"

static int diff(arguments *args)
{
    char *const folder_b = find_folder(args->operands[1]);
    calibration a;
    measurement_list b = {0};
    int status = EXIT_TROUBLE;
    if (load_calibration(args->operands[0], &a) && read_measurements_in(folder_b, &b)) {
        const int64_t exceeded =
            print_drift(stdout, &a.measurements, a.profile, &b, has_flag(args, "all"));
        if (exceeded < 0)
            note("%s and %s have no case in common: their plans differ, or their devices were "
                 "found to add in another order or unit",
                 args->operands[0], args->operands[1]);
        else
            status = exceeded ? EXIT_DIFFERENT : EXIT_FINE;
    }
    free_calibration(&a);
    free_measurements(&b);
    free(folder_b);
    return status;
}

static const flag flags[] = {{"all", NULL, "list the unchanged cases too", NULL, 0}, {0}};

const command diff_command = {
    .name = "diff",
    .operands = "A B",
    .fewest = 2,
    .most = 2,
    .summary = "show how two calibrations differ",
    .details = "Lists the cases whose errors in folder B are worse or better than in folder A, "
               "beyond sampling noise, with the ratio of their RMS errors. Exits 1 if B's errors "
               "need more room than A's curves give.",
    .flags = {flags},
    .run = diff,
};
