/* The commands: a file each, and a line in main.c's registry. */
#ifndef TOLCAL_COMMANDS_H
#define TOLCAL_COMMANDS_H

#include "cli/options.h"

extern const command query_command, compare_command, calibrate_command, measure_command,
    fit_command, emit_command, merge_command, verify_command, diff_command, report_command,
    devices_command, probe_command, accuracy_command, manual_command;

extern const command *const commands[]; /* ends with NULL */

#endif
