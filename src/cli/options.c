/* Parsing a command's flags, and explaining them. */
#include "cli/options.h"

#include <assert.h>
#include <errno.h>

#define HELP_COLUMN 26
#define HELP_WIDTH 96

const flag *flag_at(const command *c, int i)
{
    for (int list = 0; list < COUNT_OF(c->flags) && c->flags[list]; list++)
        for (const flag *f = c->flags[list]; f->name; f++)
            if (i-- == 0)
                return f;
    return NULL;
}

/* --dtype_b is as good as --dtype-b. */
static int find_flag(const command *c, const char *name, size_t length)
{
    const flag *f;
    for (int i = 0; (f = flag_at(c, i)); i++) {
        size_t same = 0;
        while (same < length && f->name[same] == (name[same] == '_' ? '-' : name[same]))
            same++;
        if (same == length && !f->name[length])
            return i;
    }
    return -1;
}

static int flag_for(const command *c, const char *argument)
{
    const flag *f;
    if (argument[1] == '-')
        return find_flag(c, argument + 2, strcspn(argument + 2, "="));
    for (int i = 0; (f = flag_at(c, i)); i++)
        if (f->letter == argument[1] && !argument[2])
            return i;
    return -1;
}

/* Takes the flag at argv[*i], and its value. */
static bool take_flag(arguments *args, int argc, char **argv, int *i)
{
    const char *const argument = argv[*i];
    const char *const equals = strchr(argument, '=');
    const int index = flag_for(args->command, argument);
    if (index < 0)
        return fail("%s has no flag %.40s; see `tolcal %s --help`", args->command->name, argument,
                    args->command->name);
    const flag *const f = flag_at(args->command, index);
    if (args->values[index])
        return fail("--%s is given twice", f->name);
    if (!f->value) {
        args->values[index] = "";
        return !equals || fail("--%s takes no value", f->name);
    }
    args->values[index] = equals ? equals + 1 : (*i + 1 < argc ? argv[++*i] : "");
    return *args->values[index] || fail("--%s needs a value", f->name);
}

int run_command(const command *c, int argc, char **argv)
{
    arguments args = {.command = c, .operands = argv};
    bool only_operands = false;
    assert(!flag_at(c, MAX_FLAGS));
    for (int i = 0; i < argc; i++) {
        if (only_operands || argv[i][0] != '-' || !argv[i][1]) {
            argv[args.operand_count++] = argv[i];
        } else if (!strcmp(argv[i], "--")) {
            only_operands = true;
        } else if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h")) {
            print_help(c);
            return EXIT_FINE;
        } else if (!take_flag(&args, argc, argv, &i)) {
            return EXIT_TROUBLE;
        }
    }
    if (args.operand_count < c->fewest || args.operand_count > c->most) {
        note("usage: tolcal %s %s%s[flags]; see --help", c->name, c->operands,
             *c->operands ? " " : "");
        return EXIT_TROUBLE;
    }
    const int status = c->run(&args);
    if (fflush(stdout) || ferror(stdout)) {
        note("cannot write standard output: %s", strerror(errno));
        return EXIT_TROUBLE;
    }
    return status;
}

const char *text_flag(const arguments *args, const char *name, const char *otherwise)
{
    const int index = find_flag(args->command, name, strlen(name));
    return index >= 0 && args->values[index] ? args->values[index] : otherwise;
}

bool has_flag(const arguments *args, const char *name)
{
    return text_flag(args, name, NULL) != NULL;
}

int word_flag(arguments *args, const char *name, int otherwise)
{
    const char *const text = text_flag(args, name, NULL);
    char dashed[ITEM_SIZE];
    snprintf(dashed, sizeof dashed, "--%s", name);
    if (text &&
        !parse_word(&(place){dashed, 0},
                    flag_at(args->command, find_flag(args->command, name, strlen(name)))->words,
                    text, &otherwise))
        args->bad = true;
    return otherwise;
}

tolcal_op op_flag(arguments *args, tolcal_op otherwise, const char **own_op)
{
    const char *const text = text_flag(args, "op", NULL);
    *own_op = NULL;
    if (text && !parse_op(&(place){"--op", 0}, text, &otherwise, own_op))
        args->bad = true;
    return otherwise;
}

int64_t count_flag(arguments *args, const char *name, int64_t lowest, int64_t highest,
                   int64_t otherwise)
{
    const char *const text = text_flag(args, name, NULL);
    char dashed[ITEM_SIZE];
    int64_t value = otherwise;
    snprintf(dashed, sizeof dashed, "--%s", name);
    if (!text || parse_count(NULL, dashed, text, lowest, highest, &value))
        return value;
    args->bad = true;
    return otherwise;
}

double real_flag(arguments *args, const char *name, double otherwise)
{
    const char *const text = text_flag(args, name, NULL);
    char dashed[ITEM_SIZE];
    double value = otherwise;
    snprintf(dashed, sizeof dashed, "--%s", name);
    if (text && looks_grouped(text, ','))
        note("%s is '%s', which may be thousands or a fraction; use a point or no mark", dashed,
             text);
    else if (!text || parse_real(NULL, dashed, text, &value))
        return value;
    args->bad = true;
    return otherwise;
}

/* Starts at `column`, and indents the lines after that by `indent`. */
static void print_wrapped(const char *text, int column, int indent)
{
    while (*text) {
        const int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > HELP_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        if (*text == '\n')
            column = printf("\n\n%*s", indent, "") - 2;
        text += *text != '\0';
    }
    putchar('\n');
}

void print_help(const command *c)
{
    const flag *f;
    printf("usage: tolcal %s %s%s[flags]\n\n", c->name, c->operands, *c->operands ? " " : "");
    print_wrapped(c->details, 0, 0);
    for (int i = 0; (f = flag_at(c, i)); i++) {
        char words[512] = "";
        int column = printf("%s  ", i ? "" : "\n") - !i;
        if (f->letter)
            column += printf("-%c, ", f->letter);
        column += printf("--%s %s ", f->name, f->value ? f->value : "");
        column += printf("%*s", (int)max_i64(HELP_COLUMN - column, 0), "");
        char *const text =
            text_of("%s%s%s", f->help, f->words ? ": " : "",
                    f->words ? tolcal_word_list(f->words, ", ", words, sizeof words) : "");
        print_wrapped(text, column, HELP_COLUMN);
        free(text);
    }
}
