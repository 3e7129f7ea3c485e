/* The hosts of a replicated store follow libmq-replication(7), each step at a random moment. So two
 * of them often believe that they lead. */
#include "sim/failover.h"

#include "store/store.h"
#include "support/shortage.h"
#include "support/store.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_STEPS 300

/* A host stops a leader whose call has waited for so many turns. */
#define PATIENCE 150

struct failover {
    struct cluster cluster;
    struct failover_result result;
    enum failover_mistake mistake;
    struct clients *clients;
    uint64_t calm; /* one step in so many is a fault */

    /* What the coordinator has stored. */
    int64_t epoch;
    unsigned in_sync;
    char in_sync_ids[CLUSTER_NODES][40];

    /* What each host knows. */
    int64_t won[CLUSTER_NODES];       /* an epoch that it has yet to lead, or 0 */
    unsigned won_with[CLUSTER_NODES]; /* the stored set at the time */
    unsigned stored[CLUSTER_NODES];   /* the set that it has last stored */
    int64_t audited[CLUSTER_NODES];   /* the last epoch in which it was */
};

void violate(struct failover_result *result, const char *format, ...)
{
    va_list ap;
    va_start(ap, format);
    if (!*result->violation)
        vsnprintf(result->violation, sizeof result->violation, format, ap);
    va_end(ap);
}

static uint64_t below(struct failover *f, uint64_t bound)
{
    return random_below(&f->cluster.random, bound);
}

static struct node *any_node(struct failover *f)
{
    return &f->cluster.nodes[below(f, (uint64_t)f->cluster.count)];
}

static size_t index_of(const struct node *node)
{
    return (size_t)(node - node->cluster->nodes);
}

static bool is_member(const struct failover *f, const struct node *node)
{
    return f->in_sync & NODE_BIT(node) && (f->mistake == FAILOVER_IGNORES_IDS ||
                                           strcmp(f->in_sync_ids[index_of(node)], node->id) == 0);
}

static bool is_halted(const struct node *node)
{
    struct libmq_stats stats = {.size = sizeof stats};
    OK(libmq_store_stats(node->store, &stats, ERR));
    return stats.halted;
}

/* ---- What a host does ---- */

static void restart(struct failover *f, struct node *node)
{
    char id[sizeof node->id];
    memcpy(id, node->id, sizeof id);
    clients_leave(f->clients, node);
    node_close(node);
    while (node_open(node) != 0 || !node_is_up(node) || is_halted(node)) {
        node_close(node);
        if (!node->sim.trap.event && !node->sim.failures && !node->sim.deaths)
            test_fail(__FILE__, __LINE__, "it does not open: %s", test_error.message);
        node->sim.failures = node->sim.deaths = 0;
    }
    f->won[index_of(node)] = 0;
    struct libmq_finding *findings;
    OK(libmq_recovery(node->store, &findings, ERR));
    for (const struct libmq_finding *finding = findings; finding; finding = finding->next)
        if (finding->damage)
            violate(&f->result, "node %zu finds damage: %s", index_of(node), finding->message);
    libmq_free(findings);
    if (strcmp(id, node->id) != 0)
        violate(&f->result, "node %zu has a new id", index_of(node));
}

/* The coordinator gives the next epoch to a member, whether or not the last leader is alive. */
static void elect(struct failover *f, struct node *node)
{
    if (!node_is_up(node) || node->epoch != 0 ||
        (!is_member(f, node) && f->mistake != FAILOVER_ELECTS_ANY_REPLICA))
        return;
    f->won[index_of(node)] = ++f->epoch;
    f->won_with[index_of(node)] = f->in_sync;
    for (int i = 0; i < f->cluster.count; i++)
        memcpy(node->awaited_ids[i], f->in_sync_ids[i], sizeof node->id);
    f->result.elections++;
}

static void take_office(struct failover *f, struct node *node)
{
    const size_t i = index_of(node);
    const int64_t epoch = f->won[i];
    const bool is_ready = node_info(node).is_ready;
    f->won[i] = 0;
    node->awaited = f->stored[i] = f->won_with[i];
    const int rc = node_lead(node, epoch, node->awaited);
    if (rc == LIBMQ_ENOTLEADER && !is_ready && epoch == f->epoch &&
        f->mistake == FAILOVER_NO_MISTAKE)
        violate(&f->result, "node %zu is in sync, and yet can't lead: %s", i, test_error.message);
    if (node->epoch == 0)
        node->awaited = 0;
}

/* This succeeds only for the coordinator's present leader. */
static bool store_set(struct failover *f, struct node *leader, unsigned set)
{
    if (leader->epoch != f->epoch)
        return false;
    for (int i = 0; i < f->cluster.count; i++)
        if (set & ~f->in_sync & 1U << i)
            memcpy(f->in_sync_ids[i],
                   leader->awaited & 1U << i ? leader->awaited_ids[i] : f->cluster.nodes[i].id,
                   sizeof leader->id);
    f->in_sync = f->stored[index_of(leader)] = set;
    return true;
}

static void drop_follower(struct failover *f, struct node *leader, const struct node *follower)
{
    const unsigned stored = f->stored[index_of(leader)];
    const unsigned smaller = stored & ~NODE_BIT(follower);
    if (f->mistake == FAILOVER_DROPS_FOLLOWER_FIRST || smaller == stored ||
        store_set(f, leader, smaller))
        node_lead(leader, leader->epoch, leader->awaited & ~NODE_BIT(follower));
}

static void review_follower(struct failover *f, struct node *leader, const struct node *follower,
                            bool is_impatient)
{
    const unsigned bit = NODE_BIT(follower);
    const unsigned stored = f->stored[index_of(leader)];
    const struct libmq_follower_info info = node_follower_info(leader, follower);
    const bool may_store = f->mistake == FAILOVER_STORES_FOLLOWER_FIRST
                               ? info.is_caught_up
                               : info.is_awaited && info.has_all_committed;
    if (follower == leader)
        return;
    if (leader->awaited & bit && (!info.is_awaited || (is_impatient && info.lag > 0)))
        drop_follower(f, leader, follower);
    else if (may_store && !(stored & bit))
        store_set(f, leader, stored | bit);
    else if (!(leader->awaited & bit) && info.is_caught_up)
        node_lead(leader, leader->epoch, leader->awaited | bit);
}

/* A real host would close the store from another thread. */
static void while_waiting(struct node *node)
{
    struct failover *f = node->cluster->context;
    struct node *other = any_node(f);
    if (!node->store || node->epoch == 0)
        return;
    if (node_is_up(node) && node->waited < PATIENCE) {
        if (!other->leader && other->epoch == 0 && other->calls == 0 && node_is_up(other) &&
            below(f, 8) == 0)
            node_connect(other, node);
        review_follower(f, node, other, node->waited > PATIENCE / 3);
        return;
    }
    lmq_lock(lmq_store_runtime(node->store));
    lmq_committer_give_up(lmq_store_committer(node->store),
                          &(struct libmq_error){.code = LIBMQ_EIO, .message = "its host gave up"});
    lmq_unlock(lmq_store_runtime(node->store));
}

static void on_disconnected(struct node *follower)
{
    struct failover *f = follower->cluster->context;
    const struct libmq_error *failure = &follower->failure;
    const bool is_replayed = f->cluster.garble_odds > 0 && strstr(failure->message, "plain copy");
    if ((failure->code == LIBMQ_EDIVERGED && !is_replayed) ||
        strstr(failure->message, "its leader goes on") ||
        (failure->code == LIBMQ_ECORRUPT && f->cluster.garble_odds == 0))
        violate(&f->result, "node %zu can't follow: %s", index_of(follower), failure->message);
}

/* Returns a node that believes that it leads, more often the right one. */
static struct node *find_leader(struct failover *f)
{
    struct node *found = NULL;
    for (int i = 0; i < f->cluster.count; i++) {
        struct node *node = &f->cluster.nodes[i];
        if (node->epoch > 0 && (!found || (below(f, 4) == 0) != (node->epoch > found->epoch)))
            found = node;
    }
    return found;
}

static void tend(struct failover *f, struct node *node)
{
    struct node *leader = find_leader(f);
    const size_t i = index_of(node);
    if (!node_is_up(node) || is_halted(node) ||
        (node->epoch > 0 && node->epoch < f->epoch && below(f, 6) == 0))
        restart(f, node);
    else if (f->won[i] > 0)
        take_office(f, node);
    else if (node->epoch > 0)
        review_follower(f, node, any_node(f), below(f, 20) == 0);
    else if (leader && (!node->leader || (leader->epoch > node->leader->epoch && below(f, 2) == 0)))
        node_connect(node, leader);
}

static bool has_leader(const struct failover *f)
{
    bool has_one = false;
    for (int i = 0; i < f->cluster.count; i++)
        has_one |= f->cluster.nodes[i].epoch == f->epoch || f->won[i] == f->epoch;
    return has_one;
}

/* ---- Faults ---- */

static void wipe(struct failover *f, struct node *node)
{
    bool has_another = false;
    for (int i = 0; i < f->cluster.count; i++)
        has_another |= &f->cluster.nodes[i] != node && f->in_sync & 1U << i &&
                       strcmp(f->in_sync_ids[i], f->cluster.nodes[i].id) == 0;
    if (!has_another)
        return;
    sim_cut_power(&node->sim);
    clients_leave(f->clients, node);
    node_wipe(node);
    f->won[index_of(node)] = 0;
    f->result.wipes++;
}

static void strike(struct failover *f, struct node *node)
{
    static const enum sim_event events[] = {SIM_POWER_CUT, SIM_POWER_CUT, SIM_KILL, SIM_FAIL};
    switch (below(f, 10)) {
    case 0:
        sim_cut_power(&node->sim);
        break;
    case 1:
    case 2:
        node->sim.trap =
            (struct sim_trap){events[below(f, LMQ_COUNT(events))], SIM_WRITE | SIM_SYNC | SIM_NAMES,
                              .after = (long)below(f, 40), .number = EIO};
        break;
    case 3:
        restart(f, node);
        break;
    case 4:
        wipe(f, node);
        break;
    case 5:
    case 6:
        node->is_cut_off = true;
        break;
    case 7:
        node->loses_replies = true;
        break;
    default:
        elect(f, node);
    }
}

/* ---- The history ---- */

static void serve(struct failover *f, struct node *leader)
{
    const size_t i = index_of(leader);
    if (!node_is_up(leader) || !node_info(leader).is_ready)
        return;
    if (f->audited[i] != leader->epoch && leader->epoch == f->epoch)
        clients_audit(f->clients, leader);
    f->audited[i] = leader->epoch;
    f->result.stale_writes += leader->epoch < f->epoch;
    clients_write(f->clients, leader);
}

static void step(struct failover *f, bool has_faults)
{
    struct node *node = any_node(f);
    struct node *leader;
    if (has_faults && below(f, f->calm) == 0)
        strike(f, node);
    else if (!has_leader(f))
        elect(f, node);
    else if (below(f, 12) == 0)
        node->is_cut_off = node->loses_replies = false;

    /* Garbled bytes can leave both ends waiting, which a real host ends with a timeout. */
    if (node->leader && below(f, 40) == 0 && has_faults)
        node_disconnect(node);
    tend(f, any_node(f));
    cluster_run(&f->cluster, 1 + (int)below(f, below(f, 30) ? 3 : 600));
    if ((leader = find_leader(f)) && has_faults)
        serve(f, leader);
    if (below(f, 6) == 0 && node_is_up(node))
        clients_read(f->clients, node);
}

static bool is_settled(const struct failover *f)
{
    int64_t last = -1;
    for (int i = 0; i < f->cluster.count; i++) {
        const struct node *node = &f->cluster.nodes[i];
        const struct libmq_replica_info info = node_info(node);
        last = i == 0 ? info.last_update : last;
        if (!node_is_up(node) || !info.is_ready || !is_member(f, node) || info.epoch != f->epoch ||
            info.last_update != last || info.committed_update != last ||
            clients_are_waiting(f->clients, node))
            return false;
    }
    return has_leader(f);
}

/* Once the faults end, every replica must come to hold the same. */
static void finish(struct failover *f)
{
    struct cluster *cluster = &f->cluster;
    for (int i = 0; i < cluster->count; i++)
        node_disconnect(&cluster->nodes[i]);
    cluster->garble_odds = 0;
    for (int i = 0; i < cluster->count; i++) {
        sim_heal(&cluster->nodes[i].sim);
        cluster->nodes[i].is_cut_off = cluster->nodes[i].loses_replies = false;
        if (cluster->nodes[i].sim.failures > 0)
            restart(f, &cluster->nodes[i]);
    }
    for (int steps = 0; !*f->result.violation && !is_settled(f); steps++) {
        step(f, false);
        if (steps == 10 * MOST_STEPS)
            violate(&f->result, "the replicas never come to agree");
    }
    char summaries[CLUSTER_NODES][200] = {0};
    for (int i = 0; i < cluster->count; i++)
        sim_cut_power(&cluster->nodes[i].sim);
    for (int i = 0; i < cluster->count; i++)
        restart(f, &cluster->nodes[i]);
    for (int i = 0; i < cluster->count && !*f->result.violation; i++) {
        struct node *node = &cluster->nodes[i];
        OK(libmq_replica_detach(node->store, ERR));
        FILE *out = fmemopen(summaries[i], sizeof summaries[i], "w");
        REQUIRE(out);
        clients_summarise(f->clients, node, out);
        fclose(out);
        if (strcmp(summaries[0], summaries[i]) != 0)
            violate(&f->result, "node 0 has %s, but node %d has %s", summaries[0], i, summaries[i]);
    }
}

struct failover_result failover_run(uint64_t seed, enum failover_mistake mistake)
{
    struct failover *f = test_realloc(NULL, sizeof *f);
    *f = (struct failover){.mistake = mistake, .in_sync = 1};
    struct cluster *cluster = &f->cluster;
    cluster_init(cluster, seed % 3 ? 3 : 5, seed,
                 STORE_OPTIONS(.memory_bytes = seed % 2 ? 256 << 10 : 0));
    cluster->context = f;
    cluster->while_waiting = while_waiting;
    cluster->disconnected = on_disconnected;
    cluster->garble_odds = below(f, 2) ? 0 : 50U << below(f, 4);
    f->calm = 5U << below(f, 4);
    f->clients = clients_new(cluster, &f->result);
    for (int i = 0; i < cluster->count; i++) {
        cluster->nodes[i].sim.wal_limit = below(f, 3) ? UINT64_C(65536) << below(f, 3) : 0;
        node_reopen(&cluster->nodes[i]);
    }
    memcpy(f->in_sync_ids[0], cluster->nodes[0].id, sizeof cluster->nodes[0].id);
    elect(f, &cluster->nodes[0]);
    for (int left = MOST_STEPS >> below(f, 3); left > 0 && !*f->result.violation; left--)
        step(f, true);
    finish(f);
    for (int i = 0; i < cluster->count; i++) {
        sim_cut_power(&cluster->nodes[i].sim);
        clients_leave(f->clients, &cluster->nodes[i]);
        f->result.power_cuts += cluster->nodes[i].sim.power_cuts - 2;
    }
    cluster_free(cluster);
    clients_free(f->clients);
    const struct failover_result result = f->result;
    free(f);
    return result;
}
