/* Who has which partition, as a host sees it and sets it. */
#include "group/private.h"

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

/* A group's subscribers, sorted so that each is quick to find. */
struct roster {
    struct enrolled {
        uintptr_t group_topic;
        uint64_t id;
        struct lmq_subscriber *subscriber;
    } * all;
    size_t count;
};

static int compare_enrolled(const void *one, const void *other)
{
    const struct enrolled *a = one;
    const struct enrolled *b = other;
    if (a->group_topic != b->group_topic)
        return a->group_topic < b->group_topic ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Returns false if there is no memory. Free `all` either way. */
LMQ_LOCKED static bool make_roster(const struct lmq_group *group, struct roster *roster)
{
    size_t capacity = 0;
    *roster = (struct roster){0};
    for (size_t i = 0; i < group->topics_read.count; i++) {
        const struct lmq_group_topic *group_topic = lmq_table_item(&group->topics_read, i);
        LMQ_LIST_EACH (subscriber, &group_topic->subscribers, struct lmq_subscriber, link) {
            if (!lmq_grow(&roster->all, &capacity, roster->count + 1, sizeof *roster->all))
                return false;
            roster->all[roster->count++] =
                (struct enrolled){(uintptr_t)group_topic, subscriber->member->id, subscriber};
        }
    }
    if (roster->count > 0)
        qsort(roster->all, roster->count, sizeof *roster->all, compare_enrolled);
    return true;
}

static struct lmq_subscriber *
subscriber_with(const struct roster *roster, const struct lmq_group_topic *group_topic, uint64_t id)
{
    const struct enrolled wanted = {(uintptr_t)group_topic, id, NULL};
    const struct enrolled *found = roster->count > 0 ? bsearch(&wanted, roster->all, roster->count,
                                                               sizeof wanted, compare_enrolled)
                                                     : NULL;
    return found ? found->subscriber : NULL;
}

static uint64_t id_of(const struct lmq_subscriber *subscriber)
{
    return subscriber ? subscriber->member->id : 0;
}

/* Both lists are built from their ends, so that each item can point to the next. */
LMQ_LOCKED static struct libmq_member *put_members(struct filler *filler,
                                                   const struct lmq_group *group,
                                                   const struct roster *roster,
                                                   const struct lmq_table *topics)
{
    struct libmq_member *next = NULL;
    for (struct lmq_link *link = group->member_list.last; link; link = link->previous) {
        const struct lmq_member *member = LMQ_OWNER(link, struct lmq_member, link);
        struct libmq_member item = {
            .next = next, .id = member->id, .name = put_text(filler, member->name)};
        for (size_t i = 0; i < topics->count; i++) {
            if (!subscriber_with(roster, lmq_table_item(topics, i), member->id))
                continue;
            const char *name = put_text(filler, lmq_table_name(topics, i));
            const char *const *slot = put_struct(filler, &name, sizeof name);
            item.topics = item.topic_count++ ? item.topics : slot;
        }
        next = put_struct(filler, &item, sizeof item);
    }
    return next;
}

LMQ_LOCKED static struct libmq_placement *put_placements(struct filler *filler,
                                                         const struct lmq_table *topics)
{
    struct libmq_placement *next = NULL;
    for (size_t i = topics->count; i-- > 0;) {
        const struct lmq_group_topic *group_topic = lmq_table_item(topics, i);
        const char *name = put_text(filler, lmq_table_name(topics, i));
        for (size_t k = group_topic->partition_count; k-- > 0;) {
            const struct libmq_placement item = {next, name, (int32_t)k,
                                                 id_of(group_topic->partitions[k].target),
                                                 id_of(group_topic->partitions[k].owner)};
            next = put_struct(filler, &item, sizeof item);
        }
    }
    return next;
}

LMQ_LOCKED static struct libmq_group_state put_state(struct filler *filler,
                                                     const struct lmq_group *group,
                                                     const struct roster *roster,
                                                     const struct lmq_table *topics)
{
    struct libmq_group_state state = {.generation = group->generation, .assignor = group->assignor};
    filler->struct_bytes = sizeof state;
    filler->text_bytes = 0;
    state.name = put_text(filler, group->name);
    state.members = put_members(filler, group, roster, topics);
    state.placements = put_placements(filler, topics);
    return state;
}

int lmq_group_state(const struct lmq_group *group, struct libmq_group_state **state,
                    struct libmq_error *err)
{
    struct lmq_table topics = {0}; /* of group topics with subscribers, by the topic's name */
    struct roster roster;
    if (!make_roster(group, &roster) || !lmq_table_reserve(&topics, group->topics_read.count)) {
        free(roster.all);
        return lmq_fail_memory(err);
    }
    for (size_t i = 0; i < group->topics_read.count; i++) {
        struct lmq_group_topic *group_topic = lmq_table_item(&group->topics_read, i);
        const struct lmq_topic *topic =
            lmq_catalogue_find_id(group->groups->catalogue, &group_topic->topic);
        if (topic && group_topic->subscribers.first)
            lmq_table_add(&topics, lmq_topic_name(topic), group_topic);
    }
    struct filler filler = {0};
    put_state(&filler, group, &roster, &topics);
    if ((*state = malloc(filler.struct_bytes + filler.text_bytes))) {
        filler.structs = (char *)*state;
        filler.texts = filler.structs + filler.struct_bytes;
        **state = put_state(&filler, group, &roster, &topics);
    }
    lmq_table_free(&topics);
    free(roster.all);
    return *state ? 0 : lmq_fail_memory(err);
}

/* Checks one placement, and makes it if `applies`. */
LMQ_LOCKED static int place(const struct lmq_group *group, const struct roster *roster,
                            const struct libmq_placement *placement, bool applies,
                            struct libmq_error *err)
{
    if (!placement->topic)
        return lmq_fail_null(err, "topic");
    if (placement->member == 0)
        return 0;
    const struct lmq_topic *topic = lmq_catalogue_find(group->groups->catalogue, placement->topic);
    struct lmq_group_topic *group_topic = topic ? lmq_group_find_topic(group, topic) : NULL;
    struct lmq_subscriber *subscriber = subscriber_with(roster, group_topic, placement->member);
    if (!group_topic || !subscriber)
        return lmq_fail(
            err, LIBMQ_EINVAL, "group %s has no member %" PRIu64 " that subscribes to topic %s",
            lmq_quote(group->name).text, placement->member, lmq_quote(placement->topic).text);
    if (placement->partition < 0 || (size_t)placement->partition >= group_topic->partition_count)
        return lmq_fail_partition(placement->topic, (int32_t)group_topic->partition_count,
                                  placement->partition, err);
    if (applies)
        lmq_group_partition_retarget(&group_topic->partitions[placement->partition], subscriber);
    return 0;
}

void lmq_group_set_awaits_callback(struct lmq_group *group, bool awaits)
{
    group->awaits_callback = awaits;
}

LMQ_LOCKED static void apply(struct lmq_group *group, const struct roster *roster,
                             const struct libmq_placement *placements)
{
    for (size_t i = 0; i < group->topics_read.count; i++) {
        const struct lmq_group_topic *group_topic = lmq_table_item(&group->topics_read, i);
        for (size_t k = 0; k < group_topic->partition_count; k++)
            lmq_group_partition_retarget(&group_topic->partitions[k], NULL);
    }
    for (const struct libmq_placement *p = placements; p; p = p->next)
        place(group, roster, p, true, NULL);
    group->is_unplaced = false;
    for (size_t i = 0; i < group->topics_read.count; i++)
        lmq_group_topic_hand_over(lmq_table_item(&group->topics_read, i));
}

int lmq_group_place(struct lmq_group *group, uint64_t generation,
                    const struct libmq_placement *placements, struct libmq_error *err)
{
    if (generation != group->generation)
        return lmq_fail(err, LIBMQ_ESTALE,
                        "group %s is at generation %" PRIu64 ", not %" PRIu64 "; describe it again",
                        lmq_quote(group->name).text, group->generation, generation);
    struct roster roster;
    int rc = make_roster(group, &roster) ? 0 : lmq_fail_memory(err);
    for (const struct libmq_placement *p = placements; rc == 0 && p; p = p->next)
        rc = place(group, &roster, p, false, err);
    if (rc == 0)
        apply(group, &roster, placements);
    free(roster.all);
    return rc;
}
