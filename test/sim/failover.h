/* One seed's lifetime of a replicated store, with elections, faults and a workload.
 *
 *   failover.c         the hosts and their coordinator, and the faults
 *   failover_work.c    what clients do, and the model of what they were promised
 */
#ifndef TEST_SIM_FAILOVER_H
#define TEST_SIM_FAILOVER_H

#include "sim/cluster.h"

#include <stdio.h>

/* A host's mistakes. Each breaks a rule of libmq-replication(7), and so must be noticed. */
enum failover_mistake {
    FAILOVER_NO_MISTAKE,
    FAILOVER_DROPS_FOLLOWER_FIRST,  /* before the coordinator has stored the smaller set */
    FAILOVER_STORES_FOLLOWER_FIRST, /* before the leader waits for it and it has everything */
    FAILOVER_ELECTS_ANY_REPLICA,
    FAILOVER_IGNORES_IDS, /* so it elects a member whose disk was wiped */
    FAILOVER_MISTAKES
};

struct failover_result {
    char violation[1500]; /* or "" */
    uint64_t elections;
    uint64_t power_cuts;
    uint64_t wipes;
    uint64_t acknowledged;
    uint64_t jobs_done;
    uint64_t stale_writes; /* that a leader tried after another was elected */
};

struct failover_result failover_run(uint64_t seed, enum failover_mistake mistake);

/* ---- Between the two files ---- */

struct clients;

struct clients *clients_new(struct cluster *cluster, struct failover_result *result);
void clients_free(struct clients *clients);

__attribute__((format(printf, 2, 3))) void violate(struct failover_result *result,
                                                   const char *format, ...);

/* One thing that a client does on a node that believes that it leads, or on any node. */
void clients_write(struct clients *clients, struct node *leader);
void clients_read(struct clients *clients, struct node *node);

/* Checks that a leader which has just taken over has all that was promised. */
void clients_audit(struct clients *clients, struct node *leader);

/* Closes the handles on a node. */
void clients_leave(struct clients *clients, struct node *node);

/* Whether records are still on their way there, which the other replicas have yet to hear of. */
bool clients_are_waiting(struct clients *clients, const struct node *node);

/* Audits a standalone store, and works off its jobs. Prints a summary of all that it held. */
void clients_summarise(struct clients *clients, struct node *node, FILE *out);

#endif
