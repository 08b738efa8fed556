/* tolcal report */
#include "calibrate/emit/page.h"
#include "calibrate/fit/calibration.h"
#include "cli/commands.h"

/* The first curve that has every word of the list. */
static const fitted_curve *find_curve(const curve_list *curves, const char *words)
{
    for (const fitted_curve *f = curves->items; f < curves->items + curves->count; f++) {
        const curve *const c = &f->curve;
        const char *rest = words;
        char item[ITEM_SIZE];
        bool found = kind_of_curve(c) != CURVE_ULPS && f->trials > 0;
        while (found && next_item(&rest, ", ", item))
            found = !strcmp(item, c->op) || !strcmp(item, c->dtype) || !strcmp(item, c->order) ||
                    !strcmp(item, c->unit) || !strcmp(item, c->kind);
        if (found)
            return f;
    }
    note("--plot: no curve has the words '%.80s'; `tolcal fit` lists the curves", words);
    return NULL;
}

static bool write_report(const arguments *args, const calibration *c, const char *path)
{
    const fitted_curve *const only =
        has_flag(args, "plot") ? find_curve(&c->curves, text_flag(args, "plot", "")) : NULL;
    new_file file;
    if ((has_flag(args, "plot") && !only) || !begin_file(path, &file))
        return false;
    if (only)
        write_error_plot(file.stream, c->profile, &c->measurements, only);
    else
        write_page(file.stream, c->profile, &c->measurements, &c->curves);
    if (!finish_files(&file, 1, true))
        return false;
    if (strcmp(path, "-") != 0)
        note("wrote %s", path);
    return true;
}

static int report(arguments *args)
{
    char *const folder = find_folder(args->operands[0]);
    const bool installed = strstr(folder, "/../share/") != NULL; /* and so not ours to write in */
    char *const usual_path =
        text_of("%s/report.%s", installed ? "." : folder, has_flag(args, "plot") ? "svg" : "html");
    calibration c;
    const bool ok = load_calibration(folder, &c) &&
                    write_report(args, &c, text_flag(args, "output", usual_path));
    free_calibration(&c);
    free(usual_path);
    free(folder);
    return ok ? EXIT_FINE : EXIT_TROUBLE;
}

static const flag flags[] = {
    {"output", "FILE", "where to write it (DIR/report.html); - is standard output", NULL, 'o'},
    {"plot", "WORDS", "write one plot as SVG instead, such as sum,f32,tree,atol", NULL, 0},
    {0},
};

const command report_command = {
    .name = "report",
    .operands = "DIR",
    .fewest = 1,
    .most = 1,
    .summary = "plot a calibration as one HTML page",
    .details = "Writes a self-contained page with each curve's measured points, fit and tolerance "
               "against n, its tails and its residuals, and the run's origin. A function's error "
               "is plotted against its argument.",
    .flags = {flags},
    .run = report,
};
