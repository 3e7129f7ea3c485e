/* Shell completion, from the table of commands. The scripts in pkgconfig/completion call this. */
#include "../arguments.h"
#include "../escape.h"

#include <stdlib.h>
#include <string.h>

/* What the words before the cursor have given. */
struct line {
    const struct command *command;
    const char *store;
    size_t operands;
    const struct flag *awaits_value; /* or NULL */
    bool has_ended_flags;
};

/* A name that a terminal could not show is left out. */
static void suggest(const char *typed, const char *before, const char *word)
{
    char *whole;
    if (asprintf(&whole, "%s%s", before, word) < 0)
        return;
    char *shown = escape_copy(whole, ESCAPE_CONTROLS);
    if (shown && strcmp(shown, whole) == 0 && strncmp(whole, typed, strlen(typed)) == 0)
        puts(whole);
    free(shown);
    free(whole);
}

static const struct flag *find_flag(const struct command *command, const char *name)
{
    for (int i = 0; i < FLAG_LIMIT; i++) {
        const struct flag *flag = command_flag(command, i);
        if (flag && strcmp(flag->name, name) == 0)
            return flag;
    }
    return NULL;
}

/* Bash makes a word of the "=" in --flag=value. */
static void take_word(struct line *line, const char *word)
{
    if (line->awaits_value) {
        line->awaits_value = strcmp(word, "=") == 0 ? line->awaits_value : NULL;
    } else if (!line->has_ended_flags && strncmp(word, "--", 2) == 0) {
        const struct flag *flag = find_flag(line->command, word + 2);
        line->awaits_value = flag && flag->value ? flag : NULL;
        line->has_ended_flags = word[2] == '\0';
    } else if (line->operands++ == 0) {
        line->store = word;
    }
}

/* A store that can't be read has no names to suggest. */
static void suggest_names(const char *path, const char *placeholder, const char *typed)
{
    const struct libmq_store_options options = {.size = sizeof options,
                                                .mode = LIBMQ_OPEN_READ_ONLY};
    const bool wants_topics = strcmp(placeholder, "TOPIC") == 0;
    const bool wants_groups = strcmp(placeholder, "GROUP") == 0;
    const bool wants_queues = strcmp(placeholder, "QUEUE") == 0;
    struct libmq_store *store;
    struct libmq_topic_info *topics = NULL;
    struct libmq_group_info *groups = NULL;
    struct libmq_queue_info *queues = NULL;
    if (!path || !(wants_topics || wants_groups || wants_queues) ||
        libmq_open(path, &options, &store, NULL) != 0)
        return;
    if (wants_topics)
        libmq_topic_list(store, &topics, NULL);
    else if (wants_groups)
        libmq_group_list(store, &groups, NULL);
    else
        libmq_queue_list(store, &queues, NULL);
    for (const struct libmq_topic_info *each = topics; each; each = each->next)
        suggest(typed, "", each->name);
    for (const struct libmq_group_info *each = groups; each; each = each->next)
        suggest(typed, "", each->name);
    for (const struct libmq_queue_info *each = queues; each; each = each->next)
        suggest(typed, "", each->name);
    libmq_free(topics);
    libmq_free(groups);
    libmq_free(queues);
    libmq_close(store, NULL);
}

static void suggest_arguments(const struct line *line, const char *typed)
{
    if (line->awaits_value) {
        suggest_names(line->store, line->awaits_value->value, typed);
    } else if (*typed == '-' && !line->has_ended_flags) {
        for (int i = 0; i < FLAG_LIMIT; i++)
            if (command_flag(line->command, i))
                suggest(typed, "--", command_flag(line->command, i)->name);
        suggest(typed, "--", "help");
    } else if (line->operands < MAX_OPERANDS && line->command->operands[line->operands]) {
        suggest_names(line->store, line->command->operands[line->operands], typed);
    }
}

static enum status complete(const struct arguments *arguments)
{
    const size_t last = arguments->operand_count - 1;
    const char *typed = arguments->operands[last];
    struct line line = {0};
    for (const struct command *const *each = commands; *each; each++) {
        if (last == 0)
            suggest(typed, "", (*each)->name);
        else if (strcmp((*each)->name, arguments->operands[0]) == 0)
            line.command = *each;
    }
    for (size_t i = 1; line.command && i < last; i++)
        take_word(&line, arguments->operands[i]);
    if (line.command)
        suggest_arguments(&line, typed);
    return STATUS_OK;
}

const struct command complete_command = {
    .name = "complete",
    .summary = "suggest how a command line may go on, for a shell",
    .details = "Prints the commands, options, topics, groups or queues that the last WORD may\n"
               "become, one on each line. Put -- before the first WORD, and leave \"mqctl\" out.\n"
               "The completions for bash, zsh and fish call this.",
    .operands = {"WORD"},
    .required_operands = 1,
    .last_operand_repeats = true,
    .run = complete,
};
