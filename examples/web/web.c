#include "web.h"

void web_sample(struct web *web)
{
    pthread_mutex_lock(&web->sample_lock);
    struct snapshot *before = web->snapshot;

    /* After a failure the store may have been replaced or repaired, so it is opened afresh. */
    handles_tidy(&web->handles, before && before->error.code != 0);
    struct snapshot *snapshot = snapshot_take(&web->handles, before);
    if (snapshot) {
        pthread_mutex_lock(&web->lock);
        web->snapshot = snapshot;
        history_add(&web->history, snapshot);
        pthread_mutex_unlock(&web->lock);
        snapshot_drop(before);
    }
    pthread_mutex_unlock(&web->sample_lock);
}

struct snapshot *web_snapshot(struct web *web)
{
    pthread_mutex_lock(&web->lock);
    struct snapshot *snapshot = snapshot_hold(web->snapshot);
    pthread_mutex_unlock(&web->lock);
    return snapshot;
}
