/* The two arrays that nvFuser's validator looks its tolerances up in. */
#include <inttypes.h>

#include "calibrate/emit/emit.h"
#include "core/nvfuser.h"
#include "core/own_device.h"
#include "io/diag.h"

/* nvFuser's own sums are trees. A probed device has only the order that it was found to have. */
static tolcal_spec sums_of(const tolcal_profile *profile, tolcal_dtype dtype)
{
    tolcal_spec spec = {.op = TOLCAL_SUM, .dtype = dtype, .profile = profile};
    if (!tolcal_device_has_unit(&spec, dtype) && !tolcal_device_has_unit(&spec, TOLCAL_F32))
        spec.order = TOLCAL_TREE;
    else if (!tolcal_device_has_unit(&spec, dtype)) /* its f32 sums stand in */
        tolcal_default_to_device(&spec, TOLCAL_F32);
    return spec;
}

static bool write_array(FILE *out, const emission *e, tolcal_dtype dtype, const char *name)
{
    const tolcal_spec spec = sums_of(e->profile, dtype);
    const tolcal_profile *const fallback = fallback_for(e->profile);
    char message[TOLCAL_MESSAGE_SIZE];
    error_model model;
    if (tolcal_model_init(&model, &spec, fallback, message))
        return fail("%s", message);
    if (!model.own[CURVE_ATOL].count)
        return fail("profile %s has no curve for sums of randn", e->profile->name);

    const bool is_borrowed = model.profile_name != e->profile->name;
    fprintf(out, "\n/* In the order %s%s. */\nTOLCAL_NVFUSER_TABLE(%s_sum_tolerances_%s,\n",
            order_name(model.spec.order), is_borrowed ? "; borrowed from portable" : "", e->prefix,
            name);
    for (int row = 0; row < NVFUSER_ROWS; row++)
        fprintf(out, "    {%" PRId64 ", %.6g}%s\n", nvfuser_size(row),
                fmin(tolcal_nvfuser_error(&spec, fallback, row), 1e300),
                row + 1 < NVFUSER_ROWS ? "," : ");");
    return true;
}

/* Permanent, since two headers made by different releases may meet in one file. */
static const char table_macro[] =
    "\n#ifndef TOLCAL_NVFUSER_TABLE\n"
    "#ifdef __cplusplus\n"
    "#include <array>\n"
    "#define TOLCAL_NVFUSER_TABLE(name, ...) \\\n"
    "    static const std::array<std::array<double, 2>, 20> name = {{__VA_ARGS__}}\n"
    "#else\n"
    "#define TOLCAL_NVFUSER_TABLE(name, ...) static const double name[20][2] = {__VA_ARGS__}\n"
    "#endif\n"
    "#endif\n";

_Static_assert(NVFUSER_ROWS == 20, "as the macro has it");

bool emit_nvfuser(FILE *out, const emission *e)
{
    write_banner(out, e, "nvFuser's sum tolerances");
    fputs(" *\n * Each row is {n, the largest error over a million sums of randn + randn}. */\n",
          out);
    write_guard(out, e->prefix, "nvfuser_h");
    fputs(table_macro, out);
    const bool ok =
        write_array(out, e, TOLCAL_F32, "float") && write_array(out, e, TOLCAL_F16, "half");
    fputs("\n#endif\n", out);
    return ok;
}
