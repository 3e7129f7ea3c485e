/* Who has which partition, as a host sees it and sets it. */
#include "client/store.h"

#include <inttypes.h>
#include <stdlib.h>

/* The state and all that it points to are one allocation: structs first, then text. It is measured
 * by filling it with no memory. */
struct filler {
    char *structs;
    char *texts;
    size_t struct_bytes;
    size_t text_bytes;
};

static void *put_struct(struct filler *filler, const void *item, size_t size)
{
    void *copy =
        filler->structs ? memcpy(filler->structs + filler->struct_bytes, item, size) : NULL;
    filler->struct_bytes += size;
    return copy;
}

static const char *put_text(struct filler *filler, const char *text)
{
    const size_t size = strlen(text) + 1;
    const char *copy =
        filler->texts ? memcpy(filler->texts + filler->text_bytes, text, size) : NULL;
    filler->text_bytes += size;
    return copy;
}

static struct lmq_subscriber *subscriber_with(const struct lmq_share *share, uint64_t id)
{
    LMQ_LIST_EACH (subscriber, &share->subscribers, struct lmq_subscriber, link)
        if (subscriber->member->id == id)
            return subscriber;
    return NULL;
}

static uint64_t id_of(const struct lmq_subscriber *subscriber)
{
    return subscriber ? subscriber->member->id : 0;
}

/* Both lists are built from their ends, so that each item can point to the next. */
static struct libmq_member *put_members(struct filler *filler, const struct lmq_group *group,
                                        const struct lmq_table *topics)
{
    struct libmq_member *next = NULL;
    for (struct lmq_link *link = group->roll.last; link; link = link->previous) {
        const struct lmq_member *member = LMQ_OWNER(link, struct lmq_member, link);
        struct libmq_member item = {
            .next = next, .id = member->id, .name = put_text(filler, member->name)};
        for (size_t i = 0; i < topics->count; i++) {
            if (!subscriber_with(topics->rows[i].item, member->id))
                continue;
            const char *name = put_text(filler, topics->rows[i].name);
            const char *const *slot = put_struct(filler, &name, sizeof name);
            item.topics = item.topic_count++ ? item.topics : slot;
        }
        next = put_struct(filler, &item, sizeof item);
    }
    return next;
}

static struct libmq_placement *put_placements(struct filler *filler, const struct lmq_table *topics)
{
    struct libmq_placement *next = NULL;
    for (size_t i = topics->count; i-- > 0;) {
        const struct lmq_share *share = topics->rows[i].item;
        const char *name = put_text(filler, topics->rows[i].name);
        for (size_t k = share->seat_count; k-- > 0;) {
            const struct libmq_placement item = {next, name, (int32_t)k,
                                                 id_of(share->seats[k].target),
                                                 id_of(share->seats[k].owner)};
            next = put_struct(filler, &item, sizeof item);
        }
    }
    return next;
}

static struct libmq_group_state put_state(struct filler *filler, const struct lmq_group *group,
                                          const struct lmq_table *topics)
{
    struct libmq_group_state state = {.generation = group->generation, .assignor = group->assignor};
    filler->struct_bytes = sizeof state;
    filler->text_bytes = 0;
    state.name = put_text(filler, group->name);
    state.members = put_members(filler, group, topics);
    state.placements = put_placements(filler, topics);
    return state;
}

int lmq_group_state(const struct libmq_store *store, const struct lmq_group *group,
                    struct libmq_group_state **state, struct libmq_error *err)
{
    struct lmq_table topics = {0}; /* of shares with subscribers, by the topic's name */
    if (!lmq_table_reserve(&topics, group->shares.count))
        return lmq_fail_memory(err);
    for (size_t i = 0; i < group->shares.count; i++) {
        struct lmq_share *share = group->shares.rows[i].item;
        const struct lmq_topic *topic = lmq_catalogue_find_id(&store->catalogue, &share->topic);
        if (topic && share->subscribers.first)
            lmq_table_add(&topics, topic->entry.name, share);
    }
    struct filler filler = {0};
    put_state(&filler, group, &topics);
    if ((*state = malloc(filler.struct_bytes + filler.text_bytes))) {
        filler.structs = (char *)*state;
        filler.texts = filler.structs + filler.struct_bytes;
        **state = put_state(&filler, group, &topics);
    }
    lmq_table_free(&topics);
    return *state ? 0 : lmq_fail_memory(err);
}

/* Checks one placement, and makes it if `applies`. */
static int place(const struct libmq_store *store, const struct lmq_group *group,
                 const struct libmq_placement *placement, bool applies, struct libmq_error *err)
{
    if (!placement->topic)
        return lmq_fail_null(err, "topic");
    if (placement->member == 0)
        return 0;
    const struct lmq_topic *topic = lmq_catalogue_find(&store->catalogue, placement->topic);
    struct lmq_share *share = topic ? lmq_table_find(&group->shares, topic->id_text.text) : NULL;
    struct lmq_subscriber *subscriber = share ? subscriber_with(share, placement->member) : NULL;
    if (!subscriber)
        return lmq_fail(
            err, LIBMQ_EINVAL, "group %s has no member %" PRIu64 " that subscribes to topic %s",
            lmq_quote(group->name).text, placement->member, lmq_quote(placement->topic).text);
    if (placement->partition < 0 || (size_t)placement->partition >= share->seat_count)
        return lmq_fail_partition(placement->topic, (int32_t)share->seat_count,
                                  placement->partition, err);
    if (applies)
        lmq_seat_retarget(&share->seats[placement->partition], subscriber);
    return 0;
}

int lmq_group_place(const struct libmq_store *store, struct lmq_group *group, uint64_t generation,
                    const struct libmq_placement *placements, struct libmq_error *err)
{
    if (generation != group->generation)
        return lmq_fail(err, LIBMQ_ESTALE,
                        "group %s is at generation %" PRIu64 ", not %" PRIu64 "; describe it again",
                        lmq_quote(group->name).text, group->generation, generation);
    int rc = 0;
    for (const struct libmq_placement *p = placements; rc == 0 && p; p = p->next)
        rc = place(store, group, p, false, err);
    if (rc != 0)
        return rc;
    for (size_t i = 0; i < group->shares.count; i++) {
        const struct lmq_share *share = group->shares.rows[i].item;
        for (size_t k = 0; k < share->seat_count; k++)
            lmq_seat_retarget(&share->seats[k], NULL);
    }
    for (const struct libmq_placement *p = placements; p; p = p->next)
        place(store, group, p, true, NULL);
    group->is_unplaced = false;
    for (size_t i = 0; i < group->shares.count; i++)
        lmq_share_hand_over(group->shares.rows[i].item);
    return 0;
}

int libmq_group_describe(struct libmq_store *store, const char *group,
                         struct libmq_group_state **state, struct libmq_error *err)
{
    if (!state)
        return lmq_fail_null(err, "state");
    *state = NULL;
    struct lmq_group *found;
    int rc = lmq_group_name_check(group, err);
    if (rc != 0 || (rc = lmq_enter(store, err)) != 0)
        return rc;
    if ((rc = lmq_follow_journal(store, err)) == 0 &&
        (rc = lmq_group_find(store, group, &found, err)) == 0)
        rc = lmq_group_state(store, found, state, err);
    return lmq_leave(store, rc);
}

int libmq_group_assign(struct libmq_store *store, const char *group, uint64_t generation,
                       const struct libmq_placement *placements, struct libmq_error *err)
{
    struct lmq_group *found;
    int rc = lmq_group_name_check(group, err);
    if (rc != 0 || (rc = lmq_enter(store, err)) != 0)
        return rc;
    if ((rc = lmq_group_find(store, group, &found, err)) == 0 &&
        found->assignor != LIBMQ_ASSIGN_HOST)
        rc = lmq_fail(err, LIBMQ_EINVAL, "the members of group %s did not choose LIBMQ_ASSIGN_HOST",
                      lmq_quote(group).text);
    return lmq_leave(store,
                     rc != 0 ? rc : lmq_group_place(store, found, generation, placements, err));
}
