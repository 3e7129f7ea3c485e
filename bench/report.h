/* Prints results, for people or for programs. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "rounds.h"

/* What a reader of the tables must know about this run. It opens a store in `scratch`. */
void report_conditions(const struct options *options, const char *scratch);

void report_table(const struct results *results);
void report_json(const struct results *results);

#endif
