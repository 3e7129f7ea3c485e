/* mqctl: libmq from the shell. This file picks the command, and writes the help. */
#include "arguments.h"
#include "store.h"
#include "table.h"
#include "watch.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HELP_COLUMN 26

const struct command *const commands[] = {
    &create_command,
    &alter_command,
    &delete_command,
    &produce_command,
    &consume_command,
    &trim_command,
    &clean_command,
    &import_command,
    &export_command,
    &topics_command,
    &describe_command,
    &groups_command,
    &reset_command,
    &delete_group_command,
    &queues_command,
    &job_command,
    &create_queue_command,
    &alter_queue_command,
    &delete_queue_command,
    &transactions_command,
    &producers_command,
    &replica_command,
    &stats_command,
    &web_command,
    &verify_command,
    &repair_command,
    &backup_command,
    &move_command,
    &dump_command,
    &complete_command,
    NULL,
};

static enum status print_overview(void)
{
    puts("usage: mqctl COMMAND STORE [ARGUMENT]...\n"
         "       mqctl dump FILE...\n"
         "       mqctl [COMMAND] --help\n"
         "       mqctl --version\n\n"
         "Works on a libmq store, which is a directory of topics. Every command but\n"
         "repair also works while a program has the store open.\n\n"
         "Commands:");
    for (const struct command *const *command = commands; *command; command++)
        printf("  %-13s %s\n", (*command)->name, (*command)->summary);
    puts("\nExit status: 0 for success, 1 for a failure, 2 for wrong usage.\n"
         "The manual is mqctl(1).");
    return STATUS_OK;
}

static enum status print_help(const struct command *command)
{
    printf("usage: mqctl %s", command->name);
    for (size_t i = 0; i < MAX_OPERANDS && command->operands[i]; i++)
        printf(i < command->required_operands ? " %s" : " [%s]", command->operands[i]);
    printf("%s%s\n\n%s\n\nOptions:\n", command->last_operand_repeats ? "..." : "",
           command->flags[0].name || command->lists ? " [OPTION]..." : "", command->details);
    for (int i = 0; i < FLAG_LIMIT; i++) {
        const struct flag *flag = command_flag(command, i);
        if (!flag)
            continue;
        const int used = printf("  --%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s%s\n", HELP_COLUMN - used, "", flag->help);
    }
    printf("%-*sshow this help\n", HELP_COLUMN, "  --help");
    return STATUS_OK;
}

static enum status carry_out(const struct arguments *arguments)
{
    if (flag_text(arguments, FLAG_LIST_JSON))
        tables_use_json();
    return flag_text(arguments, FLAG_LIST_WATCH) ? watch(arguments) : store_run(arguments);
}

static enum status run(const struct command *command, int argc, char **argv)
{
    struct arguments arguments;
    enum status status = arguments_parse(&arguments, command, argc, argv);
    if (status == STATUS_OK)
        status = arguments.wants_help ? print_help(command) : carry_out(&arguments);
    arguments_free(&arguments);
    return status;
}

static enum status dispatch(int argc, char **argv)
{
    if (argc < 2)
        return MISUSE("a command is missing; see mqctl --help");
    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0)
        return print_overview();
    if (strcmp(name, "--version") == 0) {
        printf("mqctl %s\n", libmq_version());
        return STATUS_OK;
    }
    for (const struct command *const *command = commands; *command; command++)
        if (strcmp(name, (*command)->name) == 0)
            return run(*command, argc - 1, argv + 1);
    return MISUSE("unknown %s \"%s\"; see mqctl --help", *name == '-' ? "option" : "command", name);
}

/* A closed standard descriptor would be reused for a file that we open, and get our output. Its
 * stand-in is open the wrong way round, so that using it still fails. */
static enum status reserve_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            return FAIL("cannot open /dev/null: %s", strerror(errno));
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stderr, NULL, _IOLBF, 0);
    /* Output that fails must not kill us with the store open. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    enum status status = reserve_standard_descriptors();
    if (status == STATUS_OK)
        status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        status = errno == EPIPE ? STATUS_FAILED
                                : FAIL("cannot write to standard output: %s", strerror(errno));
    return (int)status;
}
