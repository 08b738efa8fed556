/* Commands and their flags. One description drives parsing, --help, the man page and completion. */
#ifndef TOLCAL_OPTIONS_H
#define TOLCAL_OPTIONS_H

#include "io/parse.h"

#define MAX_FLAGS 64

typedef struct {
    const char *name;  /* after the dashes; NULL ends a list */
    const char *value; /* its placeholder; NULL for a switch */
    const char *help;
    const word_set *words; /* the valid values, if they are words */
    char letter;           /* a short form; 0 for none */
} flag;

typedef struct arguments arguments;

typedef struct {
    const char *name;
    const char *operands; /* as the usage line shows them */
    int fewest, most;     /* operands */
    const char *summary;
    const char *details;  /* paragraphs */
    const flag *flags[3]; /* lists, which commands share */
    int (*run)(arguments *args);
} command;

struct arguments {
    const command *command;
    const char *values[MAX_FLAGS]; /* in the order of flag_at() */
    char **operands;
    int operand_count;
    bool bad; /* a value was rejected, and reported */
};

/* The command's i-th flag, or NULL. */
const flag *flag_at(const command *c, int i);

/* Parses the words after the command's name, and runs it. Returns the exit status. */
int run_command(const command *c, int argc, char **argv);

/* Each returns `otherwise` if the flag is absent, and sets args->bad if its value is. */
bool has_flag(const arguments *args, const char *name);
const char *text_flag(const arguments *args, const char *name, const char *otherwise);
int word_flag(arguments *args, const char *name, int otherwise);
int64_t count_flag(arguments *args, const char *name, int64_t lowest, int64_t highest,
                   int64_t otherwise);
double real_flag(arguments *args, const char *name, double otherwise);

/* One of tolcal's ops; or any other name, which gives TOLCAL_OWN_OP and sets *own_op. */
tolcal_op op_flag(arguments *args, tolcal_op otherwise, const char **own_op);

void print_help(const command *c);

#endif
