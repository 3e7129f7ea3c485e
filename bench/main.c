/* mqbench: libmq beside raw system calls and its peers. scenarios.c says what is measured. */
#include "report.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    const struct options options = options_parse(argc, argv);
    const char *scratch = make_scratch(options.directory);
    if (!options.json)
        report_conditions(&options, scratch);
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++) {
        if (!options_want_scenario(&options, scenario))
            continue;
        const struct results results = run_rounds(scenario, &options, scratch);
        if (results.count == 0)
            continue;
        if (options.json)
            report_json(&results);
        else
            report_table(&results);
        must(fflush(stdout), "standard output");
    }
    return 0;
}
