#include "api.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* ---- Showing ---- */

/* clang-format off */
static json_t *describe_members(const struct libmq_group_state *state, struct page page)
{
    json_t *members = json_array();
    size_t index = 0;
    for (const struct libmq_member *each = state->members; each; each = each->next) {
        if (index++ >= page.end - page.skip)
            break;
        json_t *topics = json_array();
        json_int_t partitions = 0;
        for (size_t i = 0; i < each->topic_count; i++)
            topics = document_append(topics, json_string(each->topics[i]));
        for (const struct libmq_placement *place = state->placements; place; place = place->next)
            partitions += place->owner == each->id;
        members = document_append(members, json_pack("{s:I, s:o, s:o, s:I}",
                                                     "id", (json_int_t)each->id,
                                                     "name", document_name(each->name),
                                                     "topics", topics,
                                                     "partitions", partitions));
    }
    return members;
}

static json_t *describe_position(const struct libmq_position *position, const struct libmq_group_state *state)
{
    const struct libmq_placement *place = state->placements;
    const struct libmq_member *member = state->members;
    while (place && (place->partition != position->partition || strcmp(place->topic, position->topic) != 0))
        place = place->next;
    while (member && (!place || member->id != place->owner))
        member = member->next;
    return json_pack("{s:s, s:i, s:o, s:I, s:I, s:o, s:o, s:o, s:o, s:o}",
                     "topic", position->topic,
                     "partition", position->partition,
                     "committed", document_number(position->offset),
                     "end_offset", (json_int_t)position->end_offset,
                     "lag", (json_int_t)position->lag,
                     "lag_bytes", document_number(position->lag_bytes),
                     "lag_ms", document_number(position->lag_ms),
                     "metadata", document_name(position->metadata),
                     "member_id", document_number(member ? (int64_t)member->id : -1),
                     "member", document_name(member ? member->name : ""));
}

static json_t *describe_group(const struct libmq_group_state *state,
                              const struct libmq_position *positions, struct page page)
{
    json_t *partitions = json_array();
    json_t *topics = json_array();
    size_t count = 0;
    json_int_t member_count = 0;
    json_int_t lag = 0;
    json_int_t lag_ms = 0;
    for (const struct libmq_position *each = positions; each; each = each->next, count++) {
        lag += each->lag;
        lag_ms = MAX(lag_ms, each->lag_ms);
        if (each->partition == 0)
            topics = document_append(topics, json_string(each->topic));
        if (page_has(page, count))
            partitions = document_append(partitions, describe_position(each, state));
    }
    for (const struct libmq_member *each = state->members; each; each = each->next)
        member_count++;
    return json_pack("{s:o, s:I, s:I, s:o, s:I, s:o, s:I, s:o}",
                     "name", document_path(state->name),
                     "lag", lag,
                     "lag_ms", lag_ms,
                     "topics", topics,
                     "member_count", member_count,
                     "members", describe_members(state, page),
                     "partition_count", (json_int_t)count,
                     "partitions", partitions);
}
/* clang-format on */

json_t *show_group(struct request *request)
{
    const char *name = parameter_required(request, "group");
    const struct page page = parameter_page(request);
    struct libmq_group_state *state = NULL;
    struct libmq_position *positions = NULL;
    json_t *group = NULL;
    if (!has_failed(request) &&
        outcome(request, libmq_group_describe(request->store, name, &state, &request->cause)) ==
            0 &&
        outcome(request,
                libmq_group_positions(request->store, name, &positions, &request->cause)) == 0)
        group = describe_group(state, positions, page);
    libmq_free(positions);
    libmq_free(state);
    return group;
}

/* ---- Resetting ---- */

static int64_t read_target(struct request *request, bool *by_time)
{
    const json_t *to = json_object_get(request->body, "to");
    const int64_t time = field_number(request, "time", 0, INT64_MAX, -1);
    const char *word = json_is_string(to) ? json_string_value(to) : "";
    if ((*by_time = time >= 0) == (to != NULL))
        refuse(request, "\"to\" and \"time\" each say where the group goes; give one");
    if (*by_time)
        return time;
    if (strcmp(word, "earliest") == 0 || strcmp(word, "latest") == 0)
        return *word == 'e' ? LIBMQ_OFFSET_START : LIBMQ_OFFSET_END;
    if (!json_is_integer(to) || json_integer_value(to) < 0)
        refuse(request, "\"to\" takes \"earliest\", \"latest\" or an offset");
    return json_integer_value(to);
}

/* Returns the new positions, for libmq_free(). */
static struct libmq_position *reset(struct request *request, bool dry_run)
{
    struct libmq_reset_options options = {.size = sizeof options, .dry_run = dry_run};
    const char *group = parameter_required(request, "group");
    const char *topic = field_text(request, json_object_get(request->body, "topic"), "topic");
    const int64_t partition =
        field_number(request, "partition", 0, LIBMQ_MAX_PARTITIONS - 1, LIBMQ_ALL_PARTITIONS);
    const int64_t to = read_target(request, &options.by_time);
    struct libmq_position *positions = NULL;
    if (partition >= 0 && !topic)
        refuse(request, "\"partition\" needs a \"topic\"");
    if (!has_failed(request))
        outcome(request, libmq_group_reset(request->store, group, topic, (int32_t)partition, to,
                                           &options, &positions, &request->cause));
    return positions;
}

json_t *reset_group(struct request *request)
{
    libmq_free(reset(request, false));
    return done(request->error.code);
}

/* Returns the group's positions, or NULL if there is no such group. Members make any change fail.
 */
static struct libmq_position *idle_positions(struct request *request)
{
    const char *group = parameter_required(request, "group");
    struct libmq_group_state *state = NULL;
    struct libmq_position *positions = NULL;
    if (!has_failed(request) &&
        outcome(request, libmq_group_describe(request->store, group, &state, &request->cause)) ==
            0 &&
        state->members)
        refuse_as(request, MHD_HTTP_CONFLICT, "the group has members; stop them first");
    if (!has_failed(request))
        outcome(request, libmq_group_positions(request->store, group, &positions, &request->cause));
    libmq_free(state);
    return positions;
}

/* Both lists are sorted by topic and partition. They were made at different moments, so offsets
 * are compared, and not lags. */
json_t *foresee_reset_group(struct request *request)
{
    struct libmq_position *present = idle_positions(request);
    if (request->error.code == LIBMQ_ENOGROUP)
        request->error.code = 0;
    struct libmq_position *targets = reset(request, true);
    const struct libmq_position *from = present;
    int64_t skipped = 0;
    int64_t repeated = 0;
    for (const struct libmq_position *to = targets; to; to = to->next) {
        while (from && (strcmp(from->topic, to->topic) < 0 ||
                        (strcmp(from->topic, to->topic) == 0 && from->partition < to->partition)))
            from = from->next;
        if (!from || strcmp(from->topic, to->topic) != 0 || from->partition != to->partition)
            continue;
        const int64_t move = to->offset - (from->end_offset - from->lag);
        *(move > 0 ? &skipped : &repeated) += llabs(move);
    }
    libmq_free(present);
    libmq_free(targets);
    if (skipped == 0 && repeated == 0)
        return json_null();
    if (skipped > 0 && repeated > 0)
        return json_sprintf("The group will skip %s that it has not read, and read %s again.",
                            counted(skipped, "record").text, counted(repeated, "record").text);
    return skipped > 0 ? json_sprintf("The group will skip %s that it has not read.",
                                      counted(skipped, "record").text)
                       : json_sprintf("The group loses its place, and will read %s again.",
                                      counted(repeated, "record").text);
}

/* ---- Deleting ---- */

json_t *delete_group(struct request *request)
{
    const char *group = parameter_required(request, "group");
    return has_failed(request)
               ? NULL
               : done(outcome(request, libmq_group_delete(request->store, group, &request->cause)));
}

json_t *foresee_delete_group(struct request *request)
{
    struct libmq_position *positions = idle_positions(request);
    int64_t commits = 0;
    int64_t lag = 0;
    for (const struct libmq_position *each = positions; each; each = each->next) {
        commits += each->offset >= 0;
        lag += each->lag;
    }
    libmq_free(positions);
    return json_sprintf("This deletes the group's commits on %s. It has %s left to read, and "
                        "retention will no longer wait for it.",
                        counted(commits, "partition").text, counted(lag, "record").text);
}
