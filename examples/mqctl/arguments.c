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

const struct flag *command_flag(const struct command *command, int flag)
{
    static const struct flag of_listings[FLAG_LIMIT - MAX_FLAGS] = {
        [FLAG_LIST_JSON - MAX_FLAGS] = {"json", .help = "print JSON, one object on each line"},
        [FLAG_LIST_WATCH - MAX_FLAGS] = {"watch", .help = "repeat until interrupted"},
        [FLAG_LIST_INTERVAL -
            MAX_FLAGS] = {"interval", "TIME", .help = "how long --watch pauses; 2s by default"},
    };
    if (flag >= MAX_FLAGS)
        return command->lists ? &of_listings[flag - MAX_FLAGS] : NULL;
    return command->flags[flag].name ? &command->flags[flag] : NULL;
}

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
    const struct flag *known = command_flag(arguments->command, flag);
    if (!known->repeats && flag_text(arguments, flag))
        return MISUSE("--%s is given twice", known->name);
    if (!value)
        value = "";
    if (flag >= MAX_FLAGS)
        arguments->listing_values[flag - MAX_FLAGS] = value;
    else
        arguments->given[arguments->given_count++] = (struct given_flag){flag, value};
    return STATUS_OK;
}

static enum status refuse_option(const struct command *command, const char *word)
{
    if (optopt < FIRST_FLAG)
        return MISUSE("unknown or ambiguous option \"%s\"; see mqctl %s --help", word,
                      command->name);
    const struct flag *flag = command_flag(command, optopt - FIRST_FLAG);
    return flag->value ? MISUSE("--%s needs a value: %s", flag->name, flag->value)
                       : MISUSE("--%s takes no value", flag->name);
}

static enum status take_options(struct arguments *arguments, int argc, char **argv)
{
    struct option options[FLAG_LIMIT + 2] = {{.name = "help", .val = 'h'}};
    size_t count = 1;
    for (int i = 0; i < FLAG_LIMIT; i++) {
        const struct flag *flag = command_flag(arguments->command, i);
        if (flag)
            options[count++] = (struct option){
                .name = flag->name,
                .has_arg = flag->value ? required_argument : no_argument,
                .val = FIRST_FLAG + i,
            };
    }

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

static enum status check_listing_flags(const struct arguments *arguments)
{
    const bool watches = flag_text(arguments, FLAG_LIST_WATCH);
    if (!watches && flag_text(arguments, FLAG_LIST_INTERVAL))
        return MISUSE("--interval needs --watch");
    if (!watches && !flag_text(arguments, FLAG_LIST_JSON))
        return STATUS_OK;
    for (size_t i = 0; i < arguments->given_count; i++) {
        const struct flag *flag = &arguments->command->flags[arguments->given[i].flag];
        if (flag->changes)
            return MISUSE("--%s changes the store, and --%s is only for listing; give one",
                          flag->name, watches ? "watch" : "json");
    }
    return STATUS_OK;
}

enum status arguments_parse(struct arguments *arguments, const struct command *command, int argc,
                            char **argv)
{
    *arguments = (struct arguments){.command = command, .argv = argv};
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
    return status == STATUS_OK ? check_listing_flags(arguments) : status;
}

void arguments_free(struct arguments *arguments)
{
    free(arguments->operands);
    free(arguments->given);
}

const char *flag_text(const struct arguments *arguments, int flag)
{
    if (flag >= MAX_FLAGS)
        return arguments->listing_values[flag - MAX_FLAGS];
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
