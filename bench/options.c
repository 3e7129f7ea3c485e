#include "options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define EXIT_USAGE 2
#define QUICK_DIVISOR 40
#define QUICK_MAX_PARTITIONS 20
#define MAX_RECORDS 1000000000

static const char help[] =
    "Usage: mqbench [--json] [--quick] [OPTION]... [SCENARIO]...\n"
    "Measures libmq beside raw system calls and its peers. Subjects take turns, and those\n"
    "that store a record acknowledge it only once it would survive a power cut.\n"
    "\n"
    "  --json          print an object a line: scenario, subject, unit, median, min, max\n"
    "  --quick         use a fortieth of the records and time, and at most 20 partitions:\n"
    "                  to see that it works, not for figures\n"
    "  --dir DIR       keep the stores in a temporary directory under DIR (default .)\n"
    "  --subject NAME  run only this subject; may be repeated. One of libmq, libmq-plain\n"
    "                  (without io_uring), " BASELINE ", raw, overwrite, lmdb, rocksdb,\n"
    "                  sqlite, libmq-memory, libmq-spin, libmq-durable, libmq-idle,\n"
    "                  libmq-txn, libmq-many, mqbroker, zeromq\n"
    "  --rounds N      run each subject N times (default and least 5)\n"
    "  --records N     use N records in each run, with no time limit; a baseline keeps\n"
    "                  its proportion\n"
    "  --help          print this\n"
    "\n"
    "Exit status: 0, even if a target is missed; 1 for a failure; 2 for wrong usage.\n"
    "\n"
    "Scenarios (default all; append-keyed also runs append-keyed-4, and growth those from\n"
    "waiting on, which need 12 GB of disk; spread runs the spread-* ones, whose records are\n"
    "keyed over the number of partitions in the name):\n";

static _Noreturn void show_help(void)
{
    fputs(help, stdout);
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
        printf("  %-17s %s\n", scenario->name, scenario->summary);
    exit(EXIT_SUCCESS);
}

__attribute__((format(printf, 1, 2))) static _Noreturn void refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("mqbench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("; see mqbench --help\n", stderr);
    va_end(arguments);
    exit(EXIT_USAGE);
}

static uint64_t parse_count(const char *flag, const char *text, uint64_t least, uint64_t most)
{
    char *end;
    const uint64_t count = strtoull(text, &end, 10);
    if (*end != '\0' || count < least || count > most)
        refuse("%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'", flag, least, most,
               text);
    return count;
}

static void add_name(struct names *names, const char *name)
{
    if (names->count == MAX_NAMES)
        refuse("more than %d names", MAX_NAMES);
    names->items[names->count++] = name;
}

static bool selects(const struct names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0)
            return true;
    return names->count == 0;
}

bool options_want_scenario(const struct options *options, const struct scenario *scenario)
{
    return selects(&options->scenarios, scenario->name) ||
           (scenario->family && selects(&options->scenarios, scenario->family));
}

bool options_want_subject(const struct options *options, const char *name)
{
    return selects(&options->subjects, name);
}

uint64_t options_records(const struct options *options, const struct workload *work)
{
    if (options->records)
        return options->records;
    return options->quick ? work->records / QUICK_DIVISOR : work->records;
}

unsigned options_partitions(const struct options *options, const struct workload *work)
{
    /* Making and closing a thousand partitions takes seconds, however short the run is. */
    return options->quick && work->partitions > QUICK_MAX_PARTITIONS ? QUICK_MAX_PARTITIONS
                                                                     : work->partitions;
}

double options_max_seconds(const struct options *options, const struct workload *work)
{
    if (options->records)
        return 0;
    return options->quick ? work->max_seconds / QUICK_DIVISOR : work->max_seconds;
}

static void check_scenario(const char *name)
{
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
        if (strcmp(scenario->name, name) == 0 ||
            (scenario->family && strcmp(scenario->family, name) == 0))
            return;
    refuse("there is no scenario '%s'", name);
}

static void check_subject(const struct options *options, const char *name)
{
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++) {
        if (!options_want_scenario(options, scenario))
            continue;
        if (scenario->baseline && strcmp(name, BASELINE) == 0)
            return;
        for (size_t i = 0; i < MAX_SUBJECTS && scenario->subjects[i]; i++)
            if (strcmp(scenario->subjects[i]->name, name) == 0)
                return;
    }
    refuse("no chosen scenario has a subject '%s'", name);
}

static void apply_flag(struct options *options, int flag)
{
    switch (flag) {
    case 'j':
        options->json = true;
        break;
    case 'q':
        options->quick = true;
        break;
    case 'd':
        if (*optarg == '\0')
            refuse("--dir needs a directory");
        options->directory = optarg;
        break;
    case 's':
        add_name(&options->subjects, optarg);
        break;
    case 'r':
        options->rounds = (unsigned)parse_count("--rounds", optarg, MIN_ROUNDS, MAX_ROUNDS);
        break;
    case 'n':
        options->records = parse_count("--records", optarg, 1, MAX_RECORDS);
        break;
    case 'h':
        show_help();
    default:
        refuse("wrong usage"); /* getopt has said how */
    }
}

struct options options_parse(int argc, char **argv)
{
    static const struct option flags[] = {
        {"json", no_argument, NULL, 'j'},         {"quick", no_argument, NULL, 'q'},
        {"dir", required_argument, NULL, 'd'},    {"subject", required_argument, NULL, 's'},
        {"rounds", required_argument, NULL, 'r'}, {"records", required_argument, NULL, 'n'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    struct options options = {.rounds = MIN_ROUNDS, .directory = "."};
    int flag;
    while ((flag = getopt_long(argc, argv, "h", flags, NULL)) != -1)
        apply_flag(&options, flag);
    for (int i = optind; i < argc; i++) {
        check_scenario(argv[i]);
        add_name(&options.scenarios, argv[i]);
    }
    for (size_t i = 0; i < options.subjects.count; i++)
        check_subject(&options, options.subjects.items[i]);
    return options;
}
