/* A calibration as a page of plots. */
#include "calibrate/emit/page.h"

#include <inttypes.h>

#include "calibrate/emit/nvfuser_published.h"
#include "calibrate/emit/plot.h"
#include "calibrate/fit/fit.h"
#include "core/fused.h"
#include "core/model.h"

#define TAILS_SHOWN 4
#define TITLE_SIZE 96
#define FEWEST_ULPS_SHOWN 0.01 /* smaller errors would only stretch the axis */

static const char page_style[] =
    ":root{color-scheme:light dark}\n"
    "body{font:15px/1.5 system-ui,sans-serif;margin:2rem;background:#fff;color:#1c2026}\n"
    "@media(prefers-color-scheme:dark){body{background:#14171c;color:#e4e7eb}}\n"
    "p{max-width:52rem}pre{white-space:pre-wrap}svg{width:100%}\n"
    "summary{cursor:pointer;font-weight:600;padding:.2rem 0}small{font-weight:400;opacity:.7}\n"
    "details div{display:grid;gap:.5rem;\n"
    "grid-template-columns:repeat(auto-fit,minmax(min(22rem,100%),35rem))}\n"
    "@media(min-width:75rem){details div{grid-template-columns:repeat(3,minmax(0,35rem))}}\n";

static const char introduction[] =
    "An atol curve comes from zero-mean data, and an rtol curve from the worst same-sign data. "
    "Errors are those before the output is rounded. The tolerance is for a million outputs at a "
    "false-alarm rate of one in a million. Each curve is fitted to lie on or above its points, so "
    "residuals should stay near or below 1. nvFuser's table is NVIDIA's published one, scaled to "
    "terms of RMS 1.";

/* One curve, and the measurements behind it. */
typedef struct {
    const curve *curve;
    curve_kind kind;
    test_case words;
    measurement_list rows; /* which only borrows them */
} panel;

static panel gather(const measurement_list *all, const fitted_curve *f)
{
    const curve *const c = &f->curve;
    panel p = {.curve = c,
               .kind = kind_of_curve(c),
               .words = {op_of_curve(c), dtype_of_curve(c), acc_of(c), order_of(c),
                         unit_of_curve(c), .own_op = c->op}};
    for (int64_t i = 0; i < all->count; i++) {
        const measurement *const m = &all->items[i];
        curve_kind kind;
        if (share_op_and_type(&m->c, &p.words) && (double)m->c.n >= c->n_min &&
            (double)m->c.n <= c->n_max && m->c.acc == p.words.acc && m->c.order == p.words.order &&
            m->c.unit == p.words.unit && curve_kind_of(m, &kind) && kind == p.kind &&
            !compare_origins(&m->origin, &f->origin))
            *APPEND(&p.rows) = *m;
    }
    return p;
}

/* From a curve's unit to an error for terms of RMS 1, or to a relative error. */
static double unit_at(const panel *p, double n)
{
    return unit_roundoff(format_of(p->words.acc)) * (p->kind == CURVE_ATOL ? sqrt(n) : 1);
}

static void name_curve(const curve *c, char title[TITLE_SIZE])
{
    if (kind_of_curve(c) > CURVE_ULPS)
        snprintf(title, TITLE_SIZE, "%s of %s", c->op, c->dtype);
    else
        snprintf(title, TITLE_SIZE, "%s of %s in %s, %s: %s", c->op, c->dtype, c->acc,
                 strcmp(c->unit, "fma") ? c->unit : c->order, c->kind);
}

static void draw_errors(FILE *out, const tolcal_profile *profile, const panel *p, bool alone)
{
    const curve *const c = p->curve;
    const test_case *const w = &p->words;
    char title[TITLE_SIZE];
    name_curve(c, title);
    plot errors = {title, "terms in one output, n",
                   p->kind == CURVE_ATOL ? "error, for zero-mean terms of RMS 1"
                                         : "relative error on same-sign terms",
                   .x_base_two = true};
    series *const rms = add_series(&errors, "measured RMS", MARK_DOTS, 0);
    series *const largest = add_series(&errors, "largest measured", MARK_RINGS, 2);
    series *const published = add_series(&errors, "nvFuser's table", MARK_CROSSES, 3);
    series *const fitted = add_series(&errors, "fitted RMS", MARK_LINE, 0);
    series *const knee = add_series(&errors, "bound at 1 in 1,000", MARK_DASHES, 5);
    series *const allowed = add_series(&errors, "tolerance, 1e6 outputs", MARK_LINE, 1);
    for (int64_t i = 0; i < p->rows.count; i++) {
        const double n = (double)p->rows.items[i].c.n;
        add_point(rms, n, unit_at(p, n) * tally_rms(&p->rows.items[i].tally));
        add_point(largest, n, unit_at(p, n) * p->rows.items[i].tally.max);
    }
    for (int step = 0; step <= 4 * log2(c->n_max / c->n_min); step++) {
        const double n = round(c->n_min * exp2(step / 4.0));
        const tolcal_spec spec = {.op = w->op,
                                  .dtype = w->dtype,
                                  .acc = w->acc,
                                  .out = w->acc,
                                  .order = w->order,
                                  .unit = w->unit,
                                  .n = (int64_t)n,
                                  .reference = TOLCAL_EXACT,
                                  .profile = profile};
        tolcal_tolerance t;
        tolcal_answer(&spec, NULL, &t);
        add_point(fitted, n, unit_at(p, n) * tolcal_curve_at(c, n, KNEE_PROBABILITY).rms);
        add_point(knee, n, unit_at(p, n) * tolcal_curve_at(c, n, KNEE_PROBABILITY).bound);
        add_point(allowed, n, p->kind == CURVE_ATOL ? t.atol : t.rtol);
    }
    for (int row = 0; row < NVFUSER_ROWS && p->kind == CURVE_ATOL && w->op == TOLCAL_SUM &&
                      w->dtype == TOLCAL_F32 && w->acc == TOLCAL_F32;
         row++)
        add_point(published, (double)nvfuser_size(row),
                  nvfuser_published[row].f32 / sqrt(2)); /* its terms have that RMS */
    draw_plot(out, &errors, alone);
}

/* The rows may be of several kernels and layouts. */
static void draw_function(FILE *out, const panel *p, bool alone)
{
    char title[TITLE_SIZE];
    measurement all = {0};
    name_curve(p->curve, title);
    for (int64_t i = 0; i < p->rows.count; i++)
        merge_measurement(&all, &p->rows.items[i]);
    plot errors = {title, "size of the argument", "largest error in a binade, in ulps of f32",
                   .x_base_two = true};
    series *const by_sign[] = {add_series(&errors, "positive arguments", MARK_DOTS, 0),
                               add_series(&errors, "negative arguments", MARK_RINGS, 2)};
    series *const faults = add_series(&errors, "some are unusable", MARK_CROSSES, 1);
    for (int i = 0; all.function && i < BINADES; i++) {
        const binade_errors *const b = &all.function->binades[i];
        const double size = power_of_two(i % NEGATIVE_BINADES - 127);
        add_point(by_sign[i / NEGATIVE_BINADES], size, b->ulps < FEWEST_ULPS_SHOWN ? 0 : b->ulps);
        if (b->faults.is_any)
            add_point(faults, size, fmax(b->ulps, 1));
    }
    draw_plot(out, &errors, alone);
    free(all.function);
}

static void draw_fused(FILE *out, const panel *p, bool alone)
{
    const curve *const c = p->curve;
    const double u = unit_roundoff(format_of(FUSED_ACC));
    char title[TITLE_SIZE];
    name_curve(c, title);
    plot errors = {title, "size, n", "a row's largest error, over |y| + w rms(y)",
                   .x_base_two = true};
    series *const rms = add_series(&errors, "measured RMS", MARK_DOTS, 0);
    series *const largest = add_series(&errors, "largest measured", MARK_RINGS, 2);
    series *const fitted = add_series(&errors, "fitted RMS", MARK_LINE, 0);
    series *const knee = add_series(&errors, "bound at 1 in 1,000", MARK_DASHES, 5);
    series *const deep = add_series(&errors, "bound at 1e-10", MARK_LINE, 1);
    for (const measurement *m = p->rows.items; m && m < p->rows.items + p->rows.count; m++) {
        add_point(rms, (double)m->c.n, u * tally_rms(&m->tally));
        add_point(largest, (double)m->c.n, u * m->tally.max);
    }
    for (int step = 0; step <= 4 * log2(c->n_max / c->n_min); step++) {
        const double n = round(c->n_min * exp2(step / 4.0));
        add_point(fitted, n, u * tolcal_fused_curve_at(c, n, KNEE_PROBABILITY).rms);
        add_point(knee, n, u * tolcal_fused_curve_at(c, n, KNEE_PROBABILITY).bound);
        add_point(deep, n, u * tolcal_fused_curve_at(c, n, 1e-10).bound);
    }
    draw_plot(out, &errors, alone);
}

/* Of the rows near n with trials enough for a tail, the one whose tail reaches furthest. */
static const measurement *tail_near(const panel *p, double n)
{
    const measurement *best = NULL;
    for (int64_t i = 0; i < p->rows.count; i++) {
        const measurement *const m = &p->rows.items[i];
        if ((double)m->c.n == n && m->tally.count >= FEWEST_TAIL_TRIALS &&
            (!best || tally_quantile(&m->tally, 2e-3) > tally_quantile(&best->tally, 2e-3)))
            best = m;
    }
    return best;
}

static void draw_tails(FILE *out, const panel *p)
{
    plot tails = {"Tails: measured (dots) and promised (lines)", "chance of a larger error",
                  "error over the fitted RMS", .y_linear = true, .x_reversed = true};
    int shown = 0;
    for (int64_t n = 4; (double)n <= p->curve->n_max && shown < TAILS_SHOWN; n *= 2) {
        const measurement *const m = tail_near(p, (double)n);
        const double rms = tolcal_curve_at(p->curve, (double)n, KNEE_PROBABILITY).rms;
        char label[32];
        if (!m)
            continue;
        snprintf(label, sizeof label, "n = %" PRId64, n);
        series *const seen = add_series(&tails, label, MARK_DOTS, shown);
        series *const promised = add_series(&tails, "", MARK_LINE, shown++);
        for (int step = 2; step <= 16; step++) {
            const double chance = pow(10, -step / 2.0);
            if (chance * (double)m->tally.count >= 3)
                add_point(seen, chance, tally_quantile(&m->tally, chance) / rms);
            if (chance <= KNEE_PROBABILITY * 1.01)
                add_point(promised, chance,
                          tolcal_curve_at(p->curve, (double)n, chance).bound / rms);
        }
        n *= 4;
    }
    draw_plot(out, &tails, false);
}

static void draw_residuals(FILE *out, const panel *p)
{
    plot residuals = {"Residuals", "terms in one output, n", "measured RMS over fitted RMS",
                      .x_base_two = true, .y_linear = true};
    series *const level = add_series(&residuals, "", MARK_DASHES, 5);
    series *by_data[DATA_EVERY + 1] = {NULL};
    add_point(level, p->curve->n_min, 1);
    add_point(level, p->curve->n_max, 1);
    for (int64_t i = 0; i < p->rows.count; i++) {
        const measurement *const m = &p->rows.items[i];
        if (!by_data[m->c.data])
            by_data[m->c.data] = add_series(&residuals, data_table[m->c.data].word.name,
                                            residuals.count > 6 ? MARK_CROSSES : MARK_DOTS,
                                            (residuals.count - 1) % 6);
        add_point(by_data[m->c.data], (double)m->c.n,
                  tally_rms(&m->tally) /
                      tolcal_curve_at(p->curve, (double)m->c.n, KNEE_PROBABILITY).rms);
    }
    draw_plot(out, &residuals, false);
}

void write_error_plot(FILE *out, const tolcal_profile *profile,
                      const measurement_list *measurements, const fitted_curve *f)
{
    const panel p = gather(measurements, f);
    if (p.kind == CURVE_RANGE)
        draw_function(out, &p, true);
    else if (p.kind == CURVE_FUSED)
        draw_fused(out, &p, true);
    else
        draw_errors(out, profile, &p, true);
    free(p.rows.items);
}

static void write_section(FILE *out, const tolcal_profile *profile,
                          const measurement_list *measurements, const fitted_curve *f, bool open)
{
    const panel p = gather(measurements, f);
    char title[TITLE_SIZE];
    name_curve(&f->curve, title);
    fprintf(out, "<details%s><summary>%s <small>%s on ", open ? " open" : "", title,
            f->curve.modelled ? "modelled" : "measured");
    write_markup(out, f->origin.device);
    fprintf(out, ", %" PRId64 " trials, misfit %.2f</small></summary>\n<div>\n", f->trials,
            f->misfit);
    if (p.kind == CURVE_ULPS) {
        fprintf(out, "<p>Largest error %.2f ulps of %s; RMS %.2f.</p>\n", f->curve.knee[0],
                f->curve.acc, f->curve.rms[0]);
    } else if (p.kind == CURVE_RANGE) {
        draw_function(out, &p, false);
    } else if (p.kind == CURVE_FUSED || p.kind == CURVE_REFUSED) {
        fputs(p.kind == CURVE_FUSED ? "<p>For " : "<p>Refused: ", out);
        write_markup(out, f->scope.remark);
        fputs(".</p>\n", out);
        if (p.kind == CURVE_FUSED)
            draw_fused(out, &p, false);
    } else {
        draw_errors(out, profile, &p, false);
        draw_tails(out, &p);
        draw_residuals(out, &p);
    }
    fputs("</div></details>\n", out);
    free(p.rows.items);
}

void write_page(FILE *out, const tolcal_profile *profile, const measurement_list *measurements,
                const curve_list *curves)
{
    fputs("<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width\">\n<title>tolcal: ",
          out);
    write_markup(out, profile->name);
    fprintf(out, "</title>\n<style>\n%s%s</style>\n<h1>Profile ", page_style, plot_style);
    write_markup(out, profile->name);
    fputs("</h1>\n<pre>", out);
    write_markup(out, profile->origin);
    fprintf(out, "</pre>\n<p>%s</p>\n", introduction);
    for (int64_t i = 0; i < curves->count; i++)
        if (curves->items[i].trials > 0 ||
            kind_of_curve(&curves->items[i].curve) == CURVE_REFUSED) /* not each range */
            write_section(out, profile, measurements, &curves->items[i], i < 6);
    fputs("</html>\n", out);
}
