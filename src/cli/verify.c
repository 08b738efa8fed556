/* tolcal verify */
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "calibrate/measure/plan.h"
#include "calibrate/store/chosen.h"
#include "calibrate/verify/verify.h"
#include "cli/commands.h"
#include "cli/running.h"
#include "core/own_device.h"
#include "lib/library.h"

static int run(verification *v)
{
    /* A stream apart from every calibration's, whose seeds are all below 2^63. */
    printf("profile %s, back end %s on %s, seed %" PRIu64 "\n\n", v->profile->name,
           v->sampler.backend->name, v->sampler.backend->device, v->sampler.seed);
    v->sampler.seed |= UINT64_C(1) << 63;
    const bool ok = v->deep_trials
                        ? verify_deep(v)
                        : verify_rows(v) && verify_products(v) && verify_patterns(v) &&
                              verify_functions(v) && verify_fused(v) && print_tightness(stdout, v);
    if (!ok)
        return EXIT_TROUBLE;
    if (v->findings.count == 0) {
        note("profile %s covers nothing that back end %s can run", v->profile->name,
             v->sampler.backend->name);
        return EXIT_TROUBLE;
    }
    return print_findings(stdout, v) ? EXIT_DIFFERENT : EXIT_FINE;
}

/* The framework that a profile was measured through, or else auto. A file that it names is never
 * run unasked. */
static const char *backend_of(const tolcal_profile *profile, bool is_given, char which[ORIGIN_TEXT])
{
    static const char opening[] = "back end ";
    if (strncmp(profile->origin, opening, strlen(opening)) != 0)
        return "auto";
    const char *const name = profile->origin + strlen(opening);
    snprintf(which, ORIGIN_TEXT, "%.*s", (int)strcspn(name, " "), name);
    if (names_framework(which) && !framework_file(which))
        return which;
    if (!is_given && strcmp(which, "cpu") != 0 && strcmp(which, "cuda") != 0)
        note("profile %s was measured on back end %s, but without --backend it is tried on "
             "tolcal's own kernels",
             profile->name, which);
    return "auto";
}

static int verify(arguments *args)
{
    const char *const name =
        args->operand_count ? args->operands[0] : text_flag(args, "profile", NULL);
    const uint64_t fresh_seed = philox_64((uint64_t)time(NULL), (uint64_t)getpid(), 0) % 1000000000;
    verification v = {.quick = has_flag(args, "quick"), .fallback = tolcal_fallback()};
    chosen_profile chosen = {0};
    backend b = {0};
    char which[ORIGIN_TEXT];
    int status = EXIT_TROUBLE;
    v.only = measured_as(op_flag(args, TOLCAL_OP_DEFAULT, &v.only_own));
    const int mode = word_flag(args, "mode", MODE_LONG);
    v.quick |= mode == MODE_SHORT;
    if (mode == MODE_DEEP)
        v.deep_trials =
            count_flag(args, "trials", 100, MAX_TRIALS, INT64_C(1) << (v.quick ? 30 : 37));
    else if (has_flag(args, "trials"))
        args->bad = !fail("--trials is for --mode deep");
    if (choose_profile(name, &chosen) &&
        start_sampler(args, backend_of(chosen.profile, has_flag(args, "backend"), which),
                      fresh_seed, &b, &v.sampler)) {
        v.profile = chosen.profile;
        v.sampler.keeps_subnormals = true;
        status = run(&v);
    }
    close_backend(&b);
    free(chosen.owned);
    free(v.findings.items);
    return status;
}

static const flag flags[] = {
    {"profile", "NAME", "the same as the operand: a name or a folder (this build's default)", NULL,
     0},
    {"quick", NULL, "seconds instead of minutes, down to a rate of 1e-3", NULL, 0},
    {"mode", "MODE", "short is --quick; deep checks short sums on a GPU, at 1e-10 (long)",
     &mode_words, 0},
    {"trials", "N", "for each deep case; ten failures' worth sets the rate (2^37; if quick, 2^30)",
     NULL, 0},
    {"op", "OP", "only this op", &tolcal_ops, 0},
    {0},
};

const command verify_command = {
    .name = "verify",
    .operands = "[PROFILE]",
    .most = 1,
    .summary = "test a profile's false-alarm rate on fresh cases",
    .details = "Runs correct kernels on a fresh seed, at sizes between powers of two, at random "
               "scales and on data that no fit has seen, and counts how often they fail. "
               "Tightness is the allowance over the measured error at the promised rate. Where "
               "under ten failures are expected a case is unchecked, and the longest sums are "
               "judged by their RMS error over the model's. Types read input>accumulator>output.\n"
               "A profile that was measured through torch or jax is verified there, unless "
               "--backend says otherwise.\n"
               "Exits 1 if a one-sided binomial test, at 0.001 over all cases, finds a broken "
               "promise.",
    .flags = {flags, backend_flags},
    .run = verify,
};
