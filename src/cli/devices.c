/* tolcal devices */
#include "calibrate/measure/cores.h"
#include "calibrate/measure/selftest.h"
#include "cli/commands.h"

#define MAX_DEVICES 1024

typedef struct {
    bool test, cores;
    int gpus, unmatched; /* kernels whose cores match no model */
    bool trouble;
    selftest_count total;
} listing;

/* Returns how many there are. */
static int list_devices(const char *which, listing *l)
{
    backend b;
    int device = 0;
    for (; device < MAX_DEVICES && open_backend(which, device, &b); device++) {
        printf("%-8s %d  %s; %s\n", b.name, device, b.device, b.versions);
        l->gpus += is_gpu(&b);
        if (l->cores && is_gpu(&b))
            l->trouble |= !print_core_comparisons(stdout, &b, &l->unmatched);
        if (l->test && is_gpu(&b)) {
            const selftest_count count = self_test(&b, true);
            l->total.passed += count.passed;
            l->total.failed += count.failed;
        }
        close_backend(&b);
    }
    if (device == 0)
        printf("%-8s -  none: %s\n", which, b.error);
    return device;
}

static int devices(arguments *args)
{
    const char *const which = text_flag(args, "backend", "auto");
    listing l = {.test = has_flag(args, "test"), .cores = has_flag(args, "cores")};
    if (!strcmp(which, "auto")) {
        list_devices("cpu", &l);
        list_devices("cuda", &l);
    } else if (list_devices(which, &l) == 0) {
        l.trouble = true;
    }
    if ((l.test || l.cores) && l.gpus == 0)
        l.trouble = !fail("there is no GPU to test");
    else if (l.test)
        printf("%d passed, %d failed, 0 skipped\n", l.total.passed, l.total.failed);
    if (l.trouble)
        return EXIT_TROUBLE;
    if (l.cores && l.unmatched)
        printf("cores: %d kernels match no model\n", l.unmatched);
    else if (l.cores)
        puts("cores: every kernel matches a model");
    return l.total.failed || l.unmatched ? EXIT_DIFFERENT : EXIT_FINE;
}

static const flag flags[] = {
    {"backend", "NAME", "only this one: any that `tolcal calibrate` takes", NULL, 0},
    {"test", NULL, "hold each GPU against the CPU, bit for bit", NULL, 0},
    {"cores", NULL,
     "say which model each GPU's tensor cores match, bit for bit; exit 1 if one matches none", NULL,
     0},
    {0},
};

const command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "list the devices that can be calibrated",
    .details = "Lists each back end's devices, with the numbers that --device takes.",
    .flags = {flags},
    .run = devices,
};
