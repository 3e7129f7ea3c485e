/* One command's command line. A flag is known by its index in the command's `flags`. */
#ifndef MQCTL_ARGUMENTS_H
#define MQCTL_ARGUMENTS_H

#include "command.h"

/* The flags of every command that lists. They are numbered after its own. */
enum {
    FLAG_LIST_JSON = MAX_FLAGS,
    FLAG_LIST_WATCH,
    FLAG_LIST_INTERVAL,
    FLAG_LIMIT
};

/* NULL if the command has no flag with that index. */
const struct flag *command_flag(const struct command *command, int flag);

struct given_flag {
    int flag;
    const char *value; /* "" for a flag that takes none */
};

struct arguments {
    const struct command *command;
    char **argv;           /* as it was given, ending in NULL */
    const char **operands; /* NULL where an optional one is left out */
    size_t operand_count;
    struct given_flag *given; /* the command's own, in the order given */
    size_t given_count;
    const char *listing_values[FLAG_LIMIT - MAX_FLAGS]; /* read them with flag_text() */
    bool wants_help;
};

/* argv[0] is the command's name. Call arguments_free() whatever this returns. */
enum status arguments_parse(struct arguments *arguments, const struct command *command, int argc,
                            char **argv);

void arguments_free(struct arguments *arguments);

/* NULL if the flag was not given. */
const char *flag_text(const struct arguments *arguments, int flag);

/* Every value of a flag that repeats, to free(); NULL if it was not given. */
enum status flag_texts(const struct arguments *arguments, int flag, const char ***texts,
                       size_t *count);

/* Leaves *number alone if the flag was not given. */
enum status flag_number(const struct arguments *arguments, int flag, int64_t min, int64_t max,
                        int64_t *number);

/* The same, for a partition's number. */
enum status flag_partition(const struct arguments *arguments, int flag, int32_t *partition);

/* Takes decimal digits and nothing else. */
bool parse_number(const char *text, int64_t *number);

#endif
