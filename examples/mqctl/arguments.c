#include "arguments.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

/* What getopt_long() returns, beside the letters of short options. */
enum {
    OPERAND = 1,
    FIRST_FLAG = 256
};

static enum status take_operand(struct arguments *arguments, const char *text)
{
    const struct command *command = arguments->command;
    if (!command->last_operand_repeats &&
        (arguments->operand_count == MAX_OPERANDS || !command->operands[arguments->operand_count]))
        return MISUSE("unexpected argument \"%s\"; see mqctl %s --help", text, command->name);
    arguments->operands[arguments->operand_count++] = text;
    return STATUS_OK;
}

static enum status take_flag(struct arguments *arguments, int flag, const char *value)
{
    const struct flag *known = &arguments->command->flags[flag];
    if (!known->repeats && flag_text(arguments, flag))
        return MISUSE("--%s is given twice", known->name);
    arguments->given[arguments->given_count++] = (struct given_flag){flag, value ? value : ""};
    return STATUS_OK;
}

static enum status refuse_option(const struct command *command, const char *word)
{
    if (optopt < FIRST_FLAG)
        return MISUSE("unknown or ambiguous option \"%s\"; see mqctl %s --help", word,
                      command->name);
    const struct flag *flag = &command->flags[optopt - FIRST_FLAG];
    return flag->value ? MISUSE("--%s needs a value: %s", flag->name, flag->value)
                       : MISUSE("--%s takes no value", flag->name);
}

static enum status take_options(struct arguments *arguments, int argc, char **argv)
{
    const struct flag *flags = arguments->command->flags;
    struct option options[MAX_FLAGS + 2] = {{.name = "help", .val = 'h'}};
    for (int i = 0; i < MAX_FLAGS && flags[i].name; i++)
        options[i + 1] = (struct option){
            .name = flags[i].name,
            .has_arg = flags[i].value ? required_argument : no_argument,
            .val = FIRST_FLAG + i,
        };

    enum status status = STATUS_OK;
    while (status == STATUS_OK && !arguments->wants_help) {
        const char *word = argv[optind];
        /* "-" lets options follow operands even under POSIXLY_CORRECT; ":" leaves errors to us. */
        const int found = getopt_long(argc, argv, "-:h", options, NULL);
        if (found == -1)
            break;
        if (found == 'h')
            arguments->wants_help = true;
        else if (found == OPERAND)
            status = take_operand(arguments, optarg);
        else if (found >= FIRST_FLAG)
            status = take_flag(arguments, found - FIRST_FLAG, optarg);
        else
            status = refuse_option(arguments->command, word);
    }
    return status;
}

enum status arguments_parse(struct arguments *arguments, const struct command *command, int argc,
                            char **argv)
{
    *arguments = (struct arguments){.command = command};
    arguments->given = calloc((size_t)argc, sizeof *arguments->given);
    arguments->operands = calloc((size_t)argc + MAX_OPERANDS, sizeof *arguments->operands);
    if (!arguments->given || !arguments->operands)
        return FAIL("out of memory");

    enum status status = take_options(arguments, argc, argv);
    if (arguments->wants_help)
        return status;
    for (int i = optind; status == STATUS_OK && i < argc; i++)
        status = take_operand(arguments, argv[i]);
    if (status == STATUS_OK && arguments->operand_count < command->required_operands)
        return MISUSE("%s is missing; see mqctl %s --help",
                      command->operands[arguments->operand_count], command->name);
    return status;
}

void arguments_free(struct arguments *arguments)
{
    free(arguments->operands);
    free(arguments->given);
}

const char *flag_text(const struct arguments *arguments, int flag)
{
    for (size_t i = 0; i < arguments->given_count; i++)
        if (arguments->given[i].flag == flag)
            return arguments->given[i].value;
    return NULL;
}

enum status flag_texts(const struct arguments *arguments, int flag, const char ***texts,
                       size_t *count)
{
    *texts = NULL;
    *count = 0;
    if (flag_text(arguments, flag) && !(*texts = calloc(arguments->given_count, sizeof **texts)))
        return FAIL("out of memory");
    for (size_t i = 0; *texts && i < arguments->given_count; i++)
        if (arguments->given[i].flag == flag)
            (*texts)[(*count)++] = arguments->given[i].value;
    return STATUS_OK;
}

bool parse_number(const char *text, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return isdigit((unsigned char)*text) && *end == '\0' && errno == 0;
}

enum status flag_number(const struct arguments *arguments, int flag, int64_t min, int64_t max,
                        int64_t *number)
{
    const char *text = flag_text(arguments, flag);
    if (!text || (parse_number(text, number) && *number >= min && *number <= max))
        return STATUS_OK;
    return MISUSE("--%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                  arguments->command->flags[flag].name, min, max, text);
}

enum status flag_partition(const struct arguments *arguments, int flag, int32_t *partition)
{
    int64_t number = *partition;
    const enum status status = flag_number(arguments, flag, 0, LIBMQ_MAX_PARTITIONS - 1, &number);
    if (status == STATUS_OK)
        *partition = (int32_t)number;
    return status;
}
