/* What the commands that run kernels share. */
#include "cli/running.h"

#include <inttypes.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "calibrate/measure/plan.h"
#include "calibrate/measure/selftest.h"
#include "calibrate/measure/sweep.h"
#include "io/threads.h"

#define MAX_THREADS 4096
#define KEPT_BYTES (32 << 20)

const flag backend_flags[] = {
    {"backend", "NAME",
     "auto (the GPU if there is one), cpu, cuda, torch:DEVICE, jax:PLATFORM, python:FILE.py, or a "
     "plug-in's FILE.so",
     NULL, 0},
    {"device", "N", "which of its devices (0); see `tolcal devices`", NULL, 0},
    {"seed", "N", "of the random inputs", NULL, 0},
    {"threads", "N", "CPU threads (all); results do not depend on it", NULL, 0},
    {"gpu-reference", NULL, "sum the reference on the device too, and have the CPU audit a sample",
     NULL, 0},
    {0},
};

const flag plan_flags[] = {
    {"plan", "FILE", "the cases to measure, as CSV (the built-in plan)", NULL, 0},
    {"mode", "MODE", "which of the plan's rows (short); deep implies --gpu-reference", &mode_words,
     0},
    {"exhaustive", NULL, "try each f32 function on all 2^32 arguments, as the long modes do", NULL,
     0},
    {"dry-run", NULL, "print the cases, and measure nothing", NULL, 0},
    {0},
};

/* Every problem makes and frees a few megabytes of arrays. By default glibc hands those back to the
 * system each time, and faulting them in again takes a third of a run. */
static void keep_freed_memory(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, KEPT_BYTES);
    mallopt(M_TRIM_THRESHOLD, 4 * KEPT_BYTES);
#endif
}

bool start_sampler(arguments *args, const char *default_backend, uint64_t default_seed, backend *b,
                   sampler *s)
{
    const char *const which = text_flag(args, "backend", default_backend);
    const int device = (int)count_flag(args, "device", 0, INT32_MAX, 0);
    const bool deep = word_flag(args, "mode", MODE_SHORT) == MODE_DEEP;
    *b = (backend){0};
    *s = (sampler){.backend = b,
                   .seed = (uint64_t)count_flag(args, "seed", 0, INT64_MAX, (int64_t)default_seed),
                   .device_reference = deep || has_flag(args, "gpu-reference")};
    set_thread_count((int)count_flag(args, "threads", 1, MAX_THREADS, thread_count()));
    if (args->bad)
        return false;
    keep_freed_memory();
    if (!open_backend(which, device, b))
        return fail("cannot use back end %s: %s", which, b->error);

    const bool gpu = is_gpu(b);
    if (*b->error)
        note("using the CPU, because %s", b->error);
    else if (b->calls != &cpu_backend)
        note("using back end %s on %s%s", b->name, b->device,
             strcmp(which, "auto") ? "" : ", because a GPU is present");
    if (s->device_reference && !gpu)
        return fail("%s needs the cuda back end, not %s", deep ? "--mode deep" : "--gpu-reference",
                    b->name);
    if (gpu && !has_flag(args, "dry-run") && self_test(b, false).failed)
        return fail("%s failed its self-test against the CPU, so nothing was measured", b->device);
    return true;
}

void apply_exhaustive(const arguments *args, case_list *plan)
{
    for (int64_t i = 0; has_flag(args, "exhaustive") && i < plan->count; i++)
        if (is_function(plan->items[i].op))
            plan->items[i].trials = sweep_trials(plan->items[i].dtype, MAX_TRIALS);
}

bool read_chosen_plan(arguments *args, measuring *m, case_list *plan)
{
    const char *const which = text_flag(args, "backend", "auto");
    const plan_choice choice = {.mode = word_flag(args, "mode", MODE_SHORT),
                                .has_own_ops = framework_file(which) != NULL,
                                .is_built_in = !has_flag(args, "plan")};
    file_view file = {0};
    bool ok = !args->bad;
    m->choose_units = choice.is_built_in && names_framework(which);
    if (ok && choice.is_built_in)
        ok = read_plan(names_framework(which) ? &framework_plan : &builtin_plan, choice, plan);
    else if (ok)
        ok = map_file(text_flag(args, "plan", ""), &file) && read_plan(&file, choice, plan);
    unmap_file(&file);
    apply_exhaustive(args, plan);
    return ok;
}

void print_plan(const case_list *plan)
{
    char text[CASE_TEXT_SIZE];
    for (int64_t i = 0; i < plan->count; i++)
        printf("%s n=%" PRId64 " trials=%" PRId64 "\n", describe_case(&plan->items[i], text),
               plan->items[i].n, plan->items[i].trials);
}

bool measure_and_time(measuring *m, const case_list *plan)
{
    const double start = seconds_now();
    if (!measure_plan(m, plan))
        return false;
    note("measured %" PRId64 " cases on %s in %.1f s", plan->count, m->sampler.backend->device,
         seconds_now() - start);
    if (m->sampler.device_time > 0)
        note("the device's sum kernels ran for %.2f s of that", m->sampler.device_time);
    return true;
}
