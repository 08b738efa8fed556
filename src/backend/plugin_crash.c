/* Saying what a plug-in was doing when it ended the program. */
#include "backend/plugin_crash.h"

#include <signal.h>
#include <unistd.h>

#include "io/diag.h"

static const int crashes[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
static struct sigaction earlier[COUNT_OF(crashes)];
static volatile sig_atomic_t inside;
static char spare_stack[1 << 16]; /* for the handler, if the plug-in has overflowed its own */

/* Made beforehand, since a signal handler cannot format. */
static char subject[TOLCAL_MESSAGE_SIZE], activity[2 * TOLCAL_MESSAGE_SIZE];

static void give_up(const char *verb)
{
    const char *const parts[] = {subject, verb, activity, "\n"};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
            break;
    _exit(EXIT_TROUBLE);
}

static void on_crash(int number)
{
    give_up(number == SIGABRT ? " aborted while " : " crashed while ");
}

static void on_ending(void)
{
    if (inside)
        give_up(" exited while ");
}

void enter_plugin(const char *name, const char *doing, ...)
{
    static bool watching_exits;
    if (!watching_exits)
        watching_exits = atexit(on_ending) == 0 && at_quick_exit(on_ending) == 0;
    va_list arguments;
    va_start(arguments, doing);
    vsnprintf(activity, sizeof activity, doing, arguments);
    va_end(arguments);
    snprintf(subject, sizeof subject, "tolcal: back end %s", name);

    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    /* A runtime with a handler of its own, such as a JVM, may fault on purpose. */
    for (int i = 0; i < COUNT_OF(crashes); i++)
        if (sigaction(crashes[i], NULL, &earlier[i]) == 0 && earlier[i].sa_handler == SIG_DFL)
            sigaction(crashes[i],
                      &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK}, NULL);
    inside = true;
}

void leave_plugin(void)
{
    inside = false;
    for (int i = 0; i < COUNT_OF(crashes); i++) {
        struct sigaction now;
        if (sigaction(crashes[i], NULL, &now) == 0 && now.sa_handler == on_crash)
            sigaction(crashes[i], &earlier[i], NULL);
    }
}
