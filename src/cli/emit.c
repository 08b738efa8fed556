/* tolcal emit */
#include "calibrate/emit/emit.h"
#include "calibrate/store/stored.h"
#include "cli/commands.h"
#include "core/own_device.h"

/* An op that tolcal does not know may be an own one. The sum's table serves the mean. */
static void read_ops(arguments *args, name_list *names)
{
    char item[ITEM_SIZE];
    for (const char *rest = text_flag(args, "op", ""); next_item(&rest, ", ", item);) {
        tolcal_op op = TOLCAL_SUM;
        const char *own_op = NULL;
        args->bad |= !parse_op(&(place){"--op", 0}, item, &op, &own_op);
        *APPEND(names) = op_or_own_name(measured_as(op), own_op);
    }
}

static void read_dtypes(arguments *args, name_list *names)
{
    char item[ITEM_SIZE];
    for (const char *rest = text_flag(args, "dtype", ""); next_item(&rest, ", ", item);) {
        int dtype = TOLCAL_F32;
        args->bad |= !parse_word(&(place){"--dtype", 0}, &tolcal_dtypes, item, &dtype);
        *APPEND(names) = dtype_name((tolcal_dtype)dtype);
    }
}

static int emit(arguments *args)
{
    const int format = word_flag(args, "format", 0);
    emission e = {.prefix = text_flag(args, "prefix", NULL)};
    read_ops(args, &e.asked.ops);
    read_dtypes(args, &e.asked.dtypes);
    char *const folder = find_folder(args->operands[0]);
    tolcal_profile *const profile = args->bad ? NULL : load_profile(folder);
    e.profile = profile;
    const bool ok = profile && emit_profile(e, format, text_flag(args, "output", NULL));
    free(profile);
    free(folder);
    free((void *)e.asked.ops.items);
    free((void *)e.asked.dtypes.items);
    return ok ? EXIT_FINE : EXIT_TROUBLE;
}

static const flag flags[] = {
    {"format", "FORMAT", "what to write (c)", &output_format_words, 0},
    {"op", "OPS", "keep only these, with commas between them (all)", NULL, 0},
    {"dtype", "TYPES", "and only these types of input (all)", NULL, 0},
    {"prefix", "PREFIX", "starts each C identifier (tolcal_NAME)", NULL, 0},
    {"output", "FILE", "where to write it (standard output)", NULL, 'o'},
    {0},
};

const command emit_command = {
    .name = "emit",
    .operands = "DIR",
    .fewest = 1,
    .most = 1,
    .summary = "write a profile as a C header, JSON or nvFuser's table",
    .details = "Writes the profile in DIR/curves.csv for use in other projects. The profile takes "
               "its NAME from the folder.",
    .flags = {flags},
    .run = emit,
};
