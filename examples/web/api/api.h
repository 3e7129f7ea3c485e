/* The handlers that routes.c lists. A foresee_ handler changes nothing. It returns a sentence that
 * says what its change would lose, or JSON's null if that is nothing. */
#ifndef WEB_API_H
#define WEB_API_H

#include "../request.h"
#include "../web.h"

/* overview.c */
handler_fn show_overview, show_history, show_metrics;

/* health.c: returns an array of what is wrong, each with a level and a message. */
json_t *find_problems(const struct snapshot *snapshot, const json_t *disk,
                      const struct libmq_replica_info *replica);

/* lists.c */
handler_fn list_topics, list_groups, list_queues;

/* Returns the subject's row in the latest snapshot, or an empty object. */
json_t *latest_row(struct request *request, enum scope scope, const char *name);

/* topics.c */
handler_fn show_topic, create_topic, alter_topic, delete_topic, send_record;
handler_fn foresee_alter_topic, foresee_delete_topic;

/* records.c */
handler_fn list_records, show_record, show_value;

/* Describes a record with its large parts cut short. */
json_t *preview_record(const struct libmq_message *message);

/* groups.c */
handler_fn show_group, reset_group, delete_group;
handler_fn foresee_reset_group, foresee_delete_group;

/* queues.c */
handler_fn show_queue, create_queue, alter_queue, delete_queue;
handler_fn pause_queue, resume_queue, purge_queue, redrive_queue, discard_dead_jobs;
handler_fn foresee_delete_queue, foresee_purge_queue, foresee_discard_dead_jobs;

/* jobs.c */
handler_fn list_jobs, retry_job, cancel_job;
handler_fn foresee_cancel_job;

/* The answer to a change that has nothing to tell, from the result of its call. */
static inline json_t *done(int rc)
{
    return rc == 0 ? json_object() : NULL;
}

#endif
