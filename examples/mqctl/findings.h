/* Shows what verify or repair found. */
#ifndef MQCTL_FINDINGS_H
#define MQCTL_FINDINGS_H

#include "report.h"

size_t findings_count_damage(const struct libmq_finding *findings);

/* One line each, which starts with "damage" or "note". */
void findings_print(const struct libmq_finding *findings);

enum status findings_print_json(const char *store, const struct libmq_finding *findings);

#endif
