/* Finding a stored profile, and turning its curves into what a query takes. */
#include "calibrate/store/stored.h"

#include <inttypes.h>

#include "core/curve_table.h"

/* A line for each origin. */
static char *describe_origins(const curve_list *list)
{
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);
    for (int64_t i = 0, next = 0; out && i < list->count; i = next) {
        const origin *const o = &list->items[i].origin;
        int64_t trials = 0;
        while (next < list->count && !compare_origins(o, &list->items[next].origin))
            trials += list->items[next++].trials;
        fprintf(out, "%sback end %s on %s; %s; seed %" PRId64 "; %" PRId64 " trials", i ? "\n" : "",
                o->backend, o->device, o->versions, o->seed, trials);
    }
    if (out)
        fclose(out);
    return text ? text : text_of("unknown");
}

tolcal_profile *make_profile(const char *name, const curve_list *list)
{
    char *const origins = describe_origins(list);
    const size_t name_size = strlen(name) + sizeof "unknown";
    char *const plain_name = allocate(1, name_size);
    scoped_curve *const curves = scoped_curves_of(list->items, list->count);
    copy_plain_text(plain_name, name_size, name);
    tolcal_profile *const profile =
        or_exit(tolcal_make_profile(plain_name, origins, curves, (size_t)list->count));
    free(curves);
    free(plain_name);
    free(origins);
    return profile;
}

char *find_folder(const char *name)
{
    char *const program = program_folder();
    char *const places[] = {text_of("%s", name), text_of("tables/%s", name),
                            text_of("%s/../share/tolcal/tables/%s", program, name)};
    int found = 0;
    for (int i = COUNT_OF(places) - 1; i >= 0; i--)
        found = file_exists(places[i]) ? i : found;
    for (int i = 0; i < COUNT_OF(places); i++)
        if (i != found)
            free(places[i]);
    free(program);
    return places[found];
}

char *profile_name_of(const char *folder)
{
    char *const whole = realpath(folder, NULL);
    const char *const path = whole ? whole : folder;
    const char *const slash = strrchr(path, '/');
    char *const name = text_of("%s", slash ? slash + 1 : path);
    free(whole);
    return name;
}

tolcal_profile *load_profile(const char *folder)
{
    curve_list list = {0};
    char *const name = profile_name_of(folder);
    tolcal_profile *const profile =
        read_curves_in(folder, &list) ? make_profile(name, &list) : NULL;
    free(name);
    free(list.items);
    return profile;
}

bool store_tables(const char *folder, const measurement_list *measurements,
                  const curve_list *curves)
{
    char *const paths[] = {text_of("%s/" MEASUREMENTS_FILE, folder),
                           text_of("%s/" CURVES_FILE, folder)};
    new_file files[2] = {0};
    int count = 0;
    bool ok = !measurements || begin_file(paths[0], &files[count++]);
    if (ok && measurements)
        print_measurements(files[0].stream, measurements);
    ok = ok && (!curves || begin_file(paths[1], &files[count++]));
    if (ok && curves)
        print_curves(files[count - 1].stream, curves);
    ok = finish_files(files, count, ok);
    if (ok && !curves && file_exists(paths[1]))
        note("%s is from earlier measurements; `tolcal fit %s` renews it", paths[1], folder);
    free(paths[0]);
    free(paths[1]);
    return ok;
}
