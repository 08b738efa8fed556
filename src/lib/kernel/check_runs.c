/* tolcal_check_runs(): the one function that decides a kernel's verdict, for every front end. */
#include "core/spec.h"
#include "lib/kernel/kernel_report.h"
#include "lib/library.h"

#define MOST_FACTORS 1024

static tolcal_status check_variation(const tolcal_variation *vary, char *message)
{
    if (vary->kinds & ~(uint32_t)TOLCAL_VARY_ALL)
        return invalid(message, "vary.kinds has a bit that names no kind");
    if (vary->factor_count > MOST_FACTORS || (vary->factor_count && !vary->factors))
        return invalid(message, "vary needs its factors, and takes at most %d", MOST_FACTORS);
    for (size_t i = 0; i < vary->factor_count; i++)
        if (!isfinite(vary->factors[i]))
            return invalid(message, "vary has the factor %g; it must be finite", vary->factors[i]);
    if (!(vary->seconds >= 0))
        return invalid(message, "the time budget is %g seconds; it must not be negative",
                       vary->seconds);
    return TOLCAL_OK;
}

static tolcal_status check_runs_request(const tolcal_runs *runs, char *message)
{
    if (!runs->evaluate || !runs->output_count)
        return invalid(message, "nudged runs need their function, and at least one output");
    if (runs->input_count && !runs->inputs)
        return invalid(message, "inputs is NULL");
    /* With much more, a row of zeros would be within the room that a line has. */
    if (!(runs->approximation >= 0 && runs->approximation <= 0.5))
        return invalid(message,
                       "approximation is %g; it is a fraction of the output's RMS, from 0 to 0.5",
                       runs->approximation);
    if (check_variation(&runs->vary, message))
        return TOLCAL_INVALID;
    return tolcal_check_precision(&runs->precision, message);
}

tolcal_status tolcal_check_runs(const tolcal_spec *spec, const tolcal_runs *runs,
                                const tolcal_options *options, tolcal_kernel_report **report)
{
    search s = {0};
    front_end *const f = &s.front;
    tolcal_spec words;
    tolcal_status status = TOLCAL_INVALID;
    f->options = COPY_OR_DEFAULT(tolcal_options, options);
    f->runs = COPY_OR_DEFAULT(tolcal_runs, runs);
    if (!tolcal_adopt_spec(&words, spec, f->message) && !tolcal_check_ranges(&words, f->message) &&
        !check_runs_request(&f->runs, f->message)) {
        s.false_alarm = words.false_alarm > 0 ? words.false_alarm : DEFAULT_FALSE_ALARM;
        f->is_set_by_hand = words.atol.is_set || words.rtol.is_set || words.slack > 1;
        status = tolcal_search(&s);
    }
    if (status == TOLCAL_OK)
        status = tolcal_report_search(&s, report);
    else
        status = tolcal_report_kernel_error(status, f->message, &f->options, report);
    tolcal_free_search(&s);
    return status;
}
