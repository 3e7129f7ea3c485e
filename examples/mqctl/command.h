/* A command is one file in commands/ that defines a `struct command`, listed here and in main.c.
 * Its command line is parsed, and its help written, from that description. */
#ifndef MQCTL_COMMAND_H
#define MQCTL_COMMAND_H

#include "report.h"

#include <stddef.h>

#define MAX_FLAGS 16
#define MAX_OPERANDS 4

struct arguments;

struct flag {
    const char *name;
    const char *value; /* its placeholder in the help; NULL for a flag that takes none */
    const char *help;
    bool repeats;
    bool changes; /* it makes a listing command change the store, and list nothing */
};

struct command {
    const char *name;
    const char *summary;
    const char *details;
    const char *operands[MAX_OPERANDS]; /* placeholders */
    size_t required_operands;
    bool last_operand_repeats;
    /* It takes --json, which its tables follow by themselves, and --watch, which repeats `run`. */
    bool lists;
    struct flag flags[MAX_FLAGS];
    enum status (*run)(const struct arguments *arguments);
};

extern const struct command create_command;
extern const struct command alter_command;
extern const struct command delete_command;
extern const struct command produce_command;
extern const struct command consume_command;
extern const struct command trim_command;
extern const struct command clean_command;
extern const struct command import_command;
extern const struct command export_command;
extern const struct command topics_command;
extern const struct command describe_command;
extern const struct command groups_command;
extern const struct command reset_command;
extern const struct command delete_group_command;
extern const struct command queues_command;
extern const struct command job_command;
extern const struct command create_queue_command;
extern const struct command alter_queue_command;
extern const struct command delete_queue_command;
extern const struct command transactions_command;
extern const struct command producers_command;
extern const struct command replica_command;
extern const struct command stats_command;
extern const struct command verify_command;
extern const struct command repair_command;
extern const struct command backup_command;
extern const struct command move_command;
extern const struct command dump_command;
extern const struct command web_command;
extern const struct command complete_command;

/* All of them, in the order of the help. The list ends with NULL. */
extern const struct command *const commands[];

#endif
