/* Metrics in Prometheus's text exposition format. */
#ifndef MQCTL_EXPOSITION_H
#define MQCTL_EXPOSITION_H

#include "report.h"

#include <stdio.h>

/* Leaves out those that are not known. */
enum status exposition_print(FILE *out, const struct libmq_metric *metrics);

#endif
