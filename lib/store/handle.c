/* The producers, consumers and workers of a store. */
#include "store/private.h"

void lmq_handle_attach(struct lmq_handle *handle, struct libmq_store *store)
{
    handle->store = store;
    handle->in_parent = store->in_parent;
    lmq_cond_init(&handle->cond);
    lmq_list_push(&store->handles, &handle->link);
    lmq_store_hold(store);
}

void lmq_handle_detach(struct lmq_handle *handle)
{
    lmq_list_remove(&handle->link);
    pthread_cond_destroy(&handle->cond);
    lmq_store_drop(handle->store);
}

void lmq_handle_alert(struct lmq_handle *handle)
{
    lmq_handle_flag(handle);
    pthread_cond_signal(&handle->cond);
    if (handle->alerted)
        handle->alerted(handle);
}

void lmq_store_alert_handles(const struct libmq_store *store)
{
    LMQ_LIST_EACH (handle, &store->handles, struct lmq_handle, link)
        lmq_handle_alert(handle);
}

void lmq_handle_note_topics(struct lmq_handle *handle)
{
    handle->topics_changed = true;
    lmq_handle_alert(handle);
}

bool lmq_handle_take_topics(struct lmq_handle *handle)
{
    const bool topics_changed = handle->topics_changed;
    handle->topics_changed = false;
    return topics_changed;
}

void lmq_handle_set_pattern(struct lmq_handle *handle, bool has_pattern)
{
    lmq_list_remove(&handle->pattern_link);
    if (has_pattern)
        lmq_list_push(&handle->store->pattern_handles, &handle->pattern_link);
}

bool lmq_store_awaits_topic(const struct libmq_store *store, const struct lmq_topic *topic,
                            bool groups_only)
{
    LMQ_LIST_EACH (handle, &store->pattern_handles, struct lmq_handle, pattern_link)
        if (handle->awaits_topic(handle, topic, groups_only))
            return true;
    return false;
}

void lmq_store_watch_close(struct libmq_store *store, struct lmq_close_watch *watch)
{
    lmq_list_push(&store->close_watches, &watch->link);
}
