/* A plug-in shares the program, and can end it. Its user should still learn what it was doing, and
 * a script should still see a failure. */
#ifndef TOLCAL_PLUGIN_CRASH_H
#define TOLCAL_PLUGIN_CRASH_H

#include "tolcal.h"

/* Until leave_plugin(), a call of exit() or a crash prints "tolcal: back end NAME exited (or
 * crashed) while DOING", and ends the program with EXIT_TROUBLE. One call at a time. */
TOLCAL_PRINTF(2, 3) void enter_plugin(const char *name, const char *doing, ...);
void leave_plugin(void);

#endif
