/* tolcal: finds the command, and runs it. */
#include <signal.h>

#include "cli/commands.h"

const command *const commands[] = {
    &query_command,   &compare_command, &probe_command,   &accuracy_command, &calibrate_command,
    &measure_command, &fit_command,     &emit_command,    &merge_command,    &verify_command,
    &diff_command,    &report_command,  &devices_command, &manual_command,   NULL,
};

static void print_overview(FILE *out)
{
    fputs("usage: tolcal COMMAND [flags]\n\n"
          "Measured atol and rtol for tests of floating-point kernels.\n\n",
          out);
    for (const command *const *c = commands; *c; c++)
        fprintf(out, "  %-11s%s\n", (*c)->name, (*c)->summary);
    fputs("\n`tolcal COMMAND --help` lists a command's flags, and `tolcal --version` the version.\n"
          "Exit status: 0 fine, 1 a comparison or verification failed, 2 trouble.\n",
          out);
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* so that a file-size limit is a failed write like any other */
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_TROUBLE;
    }
    const bool help =
        !strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");
    if (help && argc == 2) {
        print_overview(stdout);
        return EXIT_FINE;
    }
    if (!strcmp(argv[1], "--version")) {
        printf("tolcal %s\n", tolcal_version());
        return EXIT_FINE;
    }
    const char *const name = argv[help ? 2 : 1];
    for (const command *const *c = commands; *c; c++)
        if (!strcmp(name, (*c)->name))
            return help ? (print_help(*c), EXIT_FINE) : run_command(*c, argc - 2, argv + 2);
    note("unknown command '%.40s'", name);
    print_overview(stderr);
    return EXIT_TROUBLE;
}
