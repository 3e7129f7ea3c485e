#include "api.h"

/* The library shows a time limit that is lifted as 100 years. */
#define LIFTED_MS INT64_C(3155760000000)

/* Returns the queue that the query names, for libmq_free(); or NULL after a failure. */
static struct libmq_queue_info *find_queue(struct request *request)
{
    const char *name = parameter_required(request, "queue");
    struct libmq_queue_info *queue = NULL;
    if (!has_failed(request))
        outcome(request, libmq_queue_describe(request->store, name, &queue, &request->cause));
    return queue;
}

/* ---- Showing ---- */

/* clang-format off */
static json_t *describe_options(const struct libmq_queue_options *options)
{
    json_t *bindings = json_array();
    for (size_t i = 0; i < options->binding_count; i++)
        bindings = document_append(bindings, document_path(options->bindings[i]));
    return json_pack("{s:o, s:s, s:i, s:I, s:I, s:I, s:I, s:b, s:b, s:b}",
                     "bindings", bindings,
                     "dead_letter_topic", options->dead_letter_topic,
                     "max_attempts", options->max_attempts,
                     "lease_ms", (json_int_t)(options->lease_ms < LIFTED_MS ? options->lease_ms : LIBMQ_UNLIMITED),
                     "backoff_ms", (json_int_t)options->backoff_ms,
                     "max_backoff_ms", (json_int_t)options->max_backoff_ms,
                     "dedupe_ms", (json_int_t)options->dedupe_ms,
                     "ordered", options->ordered,
                     "unique_ids", options->unique_ids,
                     "catch_all", options->catch_all);
}

json_t *show_queue(struct request *request)
{
    struct libmq_queue_info *queue = find_queue(request);
    if (!queue)
        return NULL;
    json_t *object = json_pack("{s:o, s:s, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o}",
                               "name", document_path(queue->name),
                               "topic", queue->topic,
                               "paused", queue->paused,
                               "ready", (json_int_t)queue->ready,
                               "leased", (json_int_t)queue->leased,
                               "delayed", (json_int_t)queue->delayed,
                               "dead", (json_int_t)queue->dead,
                               "oldest_ready_ms", (json_int_t)queue->oldest_ready_ms,
                               "completed", (json_int_t)queue->completed,
                               "dead_lettered", (json_int_t)queue->dead_lettered,
                               "cancelled", (json_int_t)queue->cancelled,
                               "expired", (json_int_t)queue->expired,
                               "duplicates", (json_int_t)queue->duplicates,
                               "lost", (json_int_t)queue->lost,
                               "settings", describe_options(queue->options),
                               "metrics", latest_row(request, SCOPE_QUEUE, queue->name));
    libmq_free(queue);
    return object;
}
/* clang-format on */

/* ---- Creating and altering ---- */

struct definition {
    struct libmq_queue_options options;
    const char *bindings[LIBMQ_MAX_BINDINGS];
};

static bool read_definition(struct request *request, struct definition *definition)
{
    const json_t *bindings = field_of_type(request, "bindings", JSON_ARRAY);
    const size_t count = json_array_size(bindings);
    if (count > LIBMQ_MAX_BINDINGS || (bindings && count == 0))
        refuse(request, "\"bindings\" takes 1 to %d patterns; \"#\" matches every key",
               LIBMQ_MAX_BINDINGS);
    for (size_t i = 0; i < count && !has_failed(request); i++)
        definition->bindings[i] = field_text(request, json_array_get(bindings, i), "bindings");
    definition->options = (struct libmq_queue_options){
        .size = sizeof definition->options,
        .bindings = bindings ? definition->bindings : NULL,
        .binding_count = count,
        .dead_letter_topic = field_text(
            request, json_object_get(request->body, "dead_letter_topic"), "dead_letter_topic"),
        .max_attempts =
            (int32_t)field_number(request, "max_attempts", LIBMQ_UNLIMITED, LIBMQ_MAX_ATTEMPTS, 0),
        .lease_ms = field_number(request, "lease_ms", LIBMQ_UNLIMITED, LIFTED_MS, 0),
        .backoff_ms = field_number(request, "backoff_ms", 1, LIFTED_MS, 0),
        .max_backoff_ms = field_number(request, "max_backoff_ms", 1, LIFTED_MS, 0),
        .dedupe_ms = field_number(request, "dedupe_ms", 1, LIFTED_MS, 0),
        .ordered = field_switch(request, "ordered"),
        .unique_ids = field_switch(request, "unique_ids"),
        .start_at_end = field_switch(request, "start_at_end")};
    return !has_failed(request);
}

json_t *create_queue(struct request *request)
{
    const char *name = parameter_required(request, "queue");
    const char *topic = field_text(request, json_object_get(request->body, "topic"), "topic");
    struct definition definition;
    if (!topic)
        refuse(request, "\"topic\" is missing");
    return read_definition(request, &definition)
               ? done(outcome(request, libmq_queue_create(request->store, name, topic,
                                                          &definition.options, &request->cause)))
               : NULL;
}

json_t *alter_queue(struct request *request)
{
    const char *name = parameter_required(request, "queue");
    struct definition definition;
    return read_definition(request, &definition)
               ? done(outcome(request, libmq_queue_alter(request->store, name, &definition.options,
                                                         &request->cause)))
               : NULL;
}

json_t *delete_queue(struct request *request)
{
    const char *name = parameter_required(request, "queue");
    return has_failed(request)
               ? NULL
               : done(outcome(request, libmq_queue_delete(request->store, name, &request->cause)));
}

/* ---- Acting on all its jobs ---- */

static json_t *control(struct request *request, enum libmq_queue_action action)
{
    const char *name = parameter_required(request, "queue");
    int64_t count;
    if (has_failed(request) || outcome(request, libmq_queue_control(request->store, name, action,
                                                                    &count, &request->cause)) != 0)
        return NULL;
    return action == LIBMQ_QUEUE_PURGE ? json_pack("{s:I}", "jobs", (json_int_t)count) : done(0);
}

json_t *pause_queue(struct request *request)
{
    return control(request, LIBMQ_QUEUE_PAUSE);
}

json_t *resume_queue(struct request *request)
{
    return control(request, LIBMQ_QUEUE_RESUME);
}

json_t *purge_queue(struct request *request)
{
    return control(request, LIBMQ_QUEUE_PURGE);
}

static json_t *deal_with_dead(struct request *request, bool redrives)
{
    const char *name = parameter_required(request, "queue");
    int64_t count;
    if (has_failed(request) ||
        outcome(request, (redrives ? libmq_queue_redrive : libmq_queue_discard)(
                             request->store, name, &count, &request->cause)) != 0)
        return NULL;
    return json_pack("{s:I}", "jobs", (json_int_t)count);
}

json_t *redrive_queue(struct request *request)
{
    return deal_with_dead(request, true);
}

json_t *discard_dead_jobs(struct request *request)
{
    return deal_with_dead(request, false);
}

/* ---- What those would lose. Jobs may arrive meanwhile, so each asks even about none. ---- */

json_t *foresee_delete_queue(struct request *request)
{
    struct libmq_queue_info *queue = find_queue(request);
    json_t *loss =
        queue ? json_sprintf(
                    "This deletes the queue, with %s and %s. The topic keeps its records.",
                    counted(queue->ready + queue->leased + queue->delayed, "unfinished job").text,
                    counted(queue->dead, "dead job").text)
              : NULL;
    libmq_free(queue);
    return loss;
}

json_t *foresee_purge_queue(struct request *request)
{
    struct libmq_queue_info *queue = find_queue(request);
    json_t *loss =
        queue ? json_sprintf("This deletes %s and %s, and any that arrive before you confirm.",
                             counted(queue->ready, "ready job").text,
                             counted(queue->delayed, "delayed job").text)
              : NULL;
    libmq_free(queue);
    return loss;
}

json_t *foresee_discard_dead_jobs(struct request *request)
{
    struct libmq_queue_info *queue = find_queue(request);
    json_t *loss =
        queue ? json_sprintf("This deletes %s.", counted(queue->dead, "dead job").text) : NULL;
    libmq_free(queue);
    return loss;
}
