/* A log's writer                               The write-ahead log
 *   plan.c      what is written where, and when   gather.c      filling a frame
 *   schedule.c  lining up for that                frames.c      writing and syncing frames
 *   append.c    queuing and settling batches      drive.c       who does that, and switching files
 *   sequence.c  telling a retry from a gap        waiters.c     waking the threads that wait
 *   acks.c      what may be acknowledged          checkpoint.c  freeing the older file
 *   spill.c     joining recent batches            committer.c   starting and closing
 *   active.c    writes and syncs of a segment   What is written
 *   prepare.c   rolls and compression             marker.c      a transaction's markers
 *   turns.c     which segments are written        journal.c     writing to the journal
 *   writer.c    carrying out the plan             replay.c      opening and reading the journal
 *   sink.c      batches that go elsewhere         atomic.c      a commit, in one frame
 * With a role
 *   role.c      leading and following             updates.c     logging and applying updates
 *   quorum.c    the leader's commit point         copy.c        a follower that catches up
 *   await.c     waiting for syncs and followers
 */
#ifndef LMQ_COMMIT_PRIVATE_H
#define LMQ_COMMIT_PRIVATE_H

#include "commit/commit.h"

#define LMQ_MAX_PIECES 128

/* The threads that wait for syncs of the write-ahead log. */
struct lmq_waiters {
    uint32_t sleeping;
    uint32_t waking;  /* of those, the ones that are woken and have yet to run */
    uint32_t absent;  /* served by the last sync, and not yet waiting for another */
    int score;        /* how reliably they have come straight back */
    bool has_company; /* more than one thread was waiting when the last sync ended */
    bool awaits_absent;
    bool is_after_write; /* what is acknowledged now needed no sync */
    int64_t waking_since_ns;
    int64_t last_ran_ns;
    struct lmq_task timer;
};

/* The writer of the write-ahead log. At most one write and one sync run at a time. */
struct lmq_frames {
    struct lmq_wal_cursor cursor; /* of the next frame, or of the one that is being written */
    uint32_t run;
    int64_t synced_lsn;
    int64_t syncing_lsn; /* the last frame that the running sync covers, or 0 */
    int64_t wanted_lsn;  /* a sync is due up to here. It may be a frame that is yet to be written */
    int64_t content_lsn; /* of the last frame with a batch or a change */
    int64_t vouched_lsn; /* the last that a later frame names as synced */
    int64_t idle_lsn;    /* the cursor's, when the idle timer was set */
    int64_t unsynced_bytes;
    int64_t next_place_check_ns;
    int64_t sync_began_ns;
    uint64_t failures;  /* of writes */
    int failure_number; /* the errno of the last */
    uint32_t sync_waiters;
    uint32_t small_syncs;  /* in a row */
    bool needs_header;     /* the file's own, in front of the next frame */
    bool is_busy;          /* with anything but a sync */
    bool is_writing;       /* the frame at the cursor */
    bool has_result;       /* the I/O queue has finished its write */
    bool has_just_written; /* so a sync that is due goes before the next write */
    bool is_urgent;        /* the next frame does not wait for a running sync */
    bool is_needed;        /* even if it has nothing but ends */
    bool wants_growth;
    bool cannot_grow; /* until the next checkpoint */

    /* What the next frames take. All but `commits` are lists of writers. */
    struct lmq_list ready;
    struct lmq_list blocked; /* until there is more room */
    struct lmq_list moved;   /* their ends are yet to be recorded */
    struct lmq_list commits; /* atomic writes whose batches are all first in their queues */
    bool commits_are_blocked;
    struct lmq_topic_write *change; /* or NULL */

    /* The frame that is being written. */
    struct lmq_wal_encoder encoder;
    struct lmq_wal_encoder summary;
    struct lmq_wal_encoder last_summary; /* of the frame before it */
    struct lmq_list in_frame;            /* writers */
    struct lmq_frame frame;
    size_t frame_end; /* in the encoder. Padding may follow */
    size_t written;
    size_t carried; /* its bytes of carried batches */
    bool has_last_summary;
    bool has_content;
    bool has_durable;
    bool is_full; /* so more is waiting */
    struct iovec piece;
    struct lmq_request write;

    struct lmq_list unsynced; /* writers that have frames past `synced_lsn` */
    struct lmq_request sync;
    struct lmq_log_counters counters;

    struct lmq_task step_task;
    struct lmq_task idle_timer;
    struct lmq_waiters waiters;
};

enum lmq_checkpoint_stage {
    LMQ_CHECKPOINT_IDLE,
    LMQ_CHECKPOINT_SWITCHING,       /* the current file is synced, and the other takes over */
    LMQ_CHECKPOINT_AWAITING_COMMIT, /* of the updates in the older file */
    LMQ_CHECKPOINT_SPILLING, /* what the older file has goes to segments, or is carried forward */
    LMQ_CHECKPOINT_SYNCING,  /* the checkpoint is encoded, and waits for the frames that it needs */
    LMQ_CHECKPOINT_SAVING
};

struct lmq_checkpoint {
    enum lmq_checkpoint_stage stage;
    bool is_due;
    bool is_asked_again; /* by a caller, after a failure */
    bool has_older_file; /* that is not free yet */
    bool has_parts;      /* each log knows how much of it that file has */
    bool has_fresh;      /* something was written since the switch that a checkpoint would free */
    bool wants_erasure;  /* of both files, in the next checkpoint */
    bool erases;         /* in this one */
    uint32_t callers;    /* who wait for one */

    /* Lists of the writers that have yet to do their part. */
    struct lmq_list pending;
    struct lmq_list spilling;
    struct lmq_list carrying;
    uint32_t spilling_count;
    int64_t old_bytes;     /* the room that carrying all of those would take */
    int64_t carried_bytes; /* into the current file */

    struct lmq_wal_encoder encoder;
    struct lmq_wal_cursor start; /* of the one that is encoded */
    struct lmq_wal_cursor saved; /* the start of the last that was saved */
    int64_t needed_lsn;
    int64_t older_update;     /* no later one is in the older file */
    int64_t erasure_sequence; /* of the current file, when `erasure_timer` was set */

    uint64_t count;
    uint64_t failures;
    struct libmq_error failure;

    struct lmq_task step_task;
    struct lmq_task save_task;
    struct lmq_task retry_timer;
    struct lmq_task erasure_timer;
};

/* What a store with a role needs. The numbers are those of updates. */
struct lmq_replication {
    enum libmq_role role;
    struct lmq_replica replica;
    struct lmq_updates updates;
    struct lmq_update *in_frame; /* the leader's own, while its frame is written; or NULL */
    bool replica_is_due;         /* the next frame stores it */
    bool makes_updates;          /* it leads, and its logs have every update */
    bool epoch_is_stored;
    bool updates_are_blocked; /* until there is more room */

    int64_t framed; /* with the frame that is being written */
    int64_t written;
    int64_t covered; /* by the running sync */
    int64_t synced;
    int64_t agreed;    /* known to be committed. `replica.committed` follows as they take effect */
    int64_t recorded;  /* the commit point in the last frame */
    int64_t wanted;    /* frames must record the commit point at once, until it gets here */
    int64_t announced; /* to the followers */

    struct lmq_id changed_topic; /* see lmq_committer_expect_change() */
    int64_t changing_update;

    /* These are a leader's. */
    struct lmq_in_sync members[LIBMQ_MAX_IN_SYNC];
    size_t member_count;
    size_t minimum;
    bool has_enough;
    struct lmq_list peers;
    struct lmq_list cleaned; /* writers whose starts the followers have yet to hear of */
    struct lmq_task announce_timer;
    struct lmq_leader_listener *listener;

    struct libmq_error failure; /* behind LMQ_PROBLEM_OUT_OF_STEP */
};

struct lmq_committer {
    struct lmq_runtime *runtime;
    struct lmq_space *space;
    struct lmq_disk *disk;
    struct lmq_wal *wal;
    struct lmq_committer_listener *listener;
    struct lmq_catalogue_source *catalogue;

    bool is_started LMQ_GUARDED;
    enum lmq_problem problem LMQ_GUARDED; /* of the write-ahead log, and so of every log */
    int problem_number LMQ_GUARDED;
    int64_t large_bytes LMQ_GUARDED;     /* this many queued bytes go straight to a segment */
    struct lmq_list writers LMQ_GUARDED; /* of every log on disk */
    uint64_t unsettled LMQ_GUARDED;      /* appends, of all partition buffers */

    struct lmq_list lingering LMQ_GUARDED; /* writers with batches that nobody waits for */
    struct lmq_task linger_timer;

    /* A writer is active from its first write to a segment until that is synced. It holds its
     * descriptor that long, so that no write-back error can be lost. So the number of active
     * writers is limited. */
    uint32_t max_active;
    uint32_t active_count LMQ_GUARDED;
    struct lmq_list active LMQ_GUARDED;  /* least recently written first */
    struct lmq_list waiting LMQ_GUARDED; /* writers that wait to become active */
    int32_t shortfall LMQ_GUARDED;       /* waiting writers, minus active ones asked to yield */
    int64_t overlap_bytes LMQ_GUARDED;   /* written behind the segments' syncs that are running */

    struct lmq_frames frames LMQ_GUARDED;
    struct lmq_checkpoint checkpoint LMQ_GUARDED;
    struct lmq_replication replication LMQ_GUARDED;
    bool journal_is_busy LMQ_GUARDED; /* see lmq_journal_set_busy() */
};

/* Whether records come in updates. A follower that is catching up writes them directly. */
LMQ_LOCKED static inline bool lmq_uses_updates(const struct lmq_committer *committer)
{
    return committer->replication.replica.is_whole;
}

enum lmq_step {
    LMQ_STEP_NONE,
    LMQ_STEP_ACTIVATE,
    LMQ_STEP_COLLECT,
    LMQ_STEP_SNAPSHOT,
    LMQ_STEP_PREPARE,
    LMQ_STEP_COMPRESS,
    LMQ_STEP_JOIN,
    LMQ_STEP_WRITE,
    LMQ_STEP_SYNC,
    LMQ_STEP_DEACTIVATE
};

/* Recent batches that are joined and compressed, and ready to be written to a segment. */
struct lmq_spill {
    struct lmq_buffer batches;
    size_t written;
    int64_t first_ms;
    int64_t last_ms;
};

/* The I/O in progress on an active writer's last segment. */
struct lmq_active_io {
    struct lmq_writer *writer;
    struct lmq_segment *segment; /* pinned, once the log is prepared */
    struct lmq_request write;
    struct lmq_request sync;
    struct lmq_summary covered; /* by the sync */
    struct lmq_spill spill;
    int64_t next_base; /* for the preparation */
    int64_t sync_began_ns;
    int64_t overlap_bytes;   /* written behind the sync */
    uint32_t partial;        /* bytes of the first queued batch that are written */
    enum lmq_step preparing; /* the slow step that is running; nothing else starts meanwhile */
    bool ends_roll;          /* that preparation is the roll that is due */
    bool writing;
    bool syncing;
    bool has_written;
    bool must_yield; /* to a waiting writer */
    bool is_last;    /* the write is urgent, and began after the last sync */
    bool sync_turn;  /* such a write has ended */
    struct iovec pieces[LMQ_MAX_PIECES];
};

struct lmq_writer {
    struct lmq_log_listener listener;
    struct lmq_committer *committer;
    struct lmq_runtime *runtime;
    struct lmq_log *log;
    struct lmq_files *files; /* NULL for a memory log */
    struct lmq_link member;  /* on the committer's `writers` */
    size_t unsettled;        /* appends, wherever they are */

    /* A batch goes through these lists in order. One of a large write skips `framed`. */
    struct lmq_list buffers LMQ_GUARDED;  /* those with an open batch */
    struct lmq_list queue LMQ_GUARDED;    /* appends to be written */
    struct lmq_list framed LMQ_GUARDED;   /* those in the frame that is being written */
    struct lmq_list unsynced LMQ_GUARDED; /* those that are written, and not acknowledged */
    int64_t queued_bytes LMQ_GUARDED;
    struct lmq_link linger;
    int64_t linger_since_ns LMQ_GUARDED;

    /* How far the write-ahead log has the log's batches, or says where they are. */
    int64_t framed_end LMQ_GUARDED; /* with the frame that is being written */
    int64_t logged_end LMQ_GUARDED;
    int64_t logged_lsn LMQ_GUARDED;
    int64_t covered_end LMQ_GUARDED; /* by the running sync */
    int64_t synced_end LMQ_GUARDED;
    int64_t recorded_end LMQ_GUARDED; /* with updates: how far a frame says that it is committed */
    struct lmq_link cleaned;
    struct lmq_link ready; /* on the frames' `ready` or `blocked` */
    struct lmq_link moved;
    struct lmq_link in_frame;
    struct lmq_link has_unsynced;

    int64_t large_from LMQ_GUARDED; /* where the large writes that are not synced start */
    int64_t bulk_end LMQ_GUARDED;   /* of the last durable batch in a large write */
    int64_t spill_end LMQ_GUARDED;  /* the segment is to be written and synced up to here */
    int spill_failure LMQ_GUARDED;  /* the errno of the last spill, or 0 */
    int roll_failure LMQ_GUARDED;   /* the errno of the last roll that was due */

    /* Its part in the running checkpoint. */
    struct lmq_link part;
    int64_t checkpoint_end LMQ_GUARDED;
    int64_t checkpoint_bytes LMQ_GUARDED;
    int64_t carrying_end LMQ_GUARDED; /* with the frame that is being written */
    int64_t carried_end LMQ_GUARDED;

    int64_t sync_interval_ms LMQ_GUARDED;    /* as last configured, to notice when it shrinks */
    int64_t next_place_check_ns LMQ_GUARDED; /* a later write first checks that the file is there */
    uint32_t sync_waiters LMQ_GUARDED;
    struct lmq_list sleepers LMQ_GUARDED; /* who wait for a sync with no time limit */
    bool is_urgent LMQ_GUARDED;           /* someone waits for its batches, or they have lingered */
    bool skips_wal LMQ_GUARDED;           /* that has no room, and a checkpoint would make none */
    bool sync_due LMQ_GUARDED;      /* of the segment, whether or not an append waits for it */
    bool roll_due LMQ_GUARDED;      /* the last segment is to be finished */
    bool needs_reserve LMQ_GUARDED; /* a write that may draw on it found the disk full */

    struct lmq_active_io *active LMQ_GUARDED; /* or NULL */
    struct lmq_link turn;                     /* on the committer's `active` or `waiting` */

    struct lmq_task step_task;
    struct lmq_task preparation;
    struct lmq_task sync_timer;
    struct lmq_task room_timer;  /* while it is posted, writes wait for room on the disk */
    struct lmq_task spill_timer; /* for another try after a failure */
};

struct lmq_sync_sleeper {
    struct lmq_link link;
    struct lmq_waiter waiter;
    int64_t offset;
    size_t unsettled;
};

struct lmq_journal {
    struct lmq_committer *committer;
    struct lmq_journal_listener *listener;
    struct lmq_log *log;

    /* Only the thread that opens or follows the journal uses these. */
    int64_t replayed;
    int64_t purged_end;
    struct lmq_place place;
};

static inline struct lmq_writer *lmq_writer_of(const struct lmq_log *log)
{
    return LMQ_OWNER(lmq_log_listener(log, LMQ_LOG_WRITER), struct lmq_writer, listener);
}

LMQ_LOCKED static inline struct lmq_append *lmq_first_queued(const struct lmq_writer *writer)
{
    return LMQ_LIST_FIRST(&writer->queue, struct lmq_append, link);
}

static inline bool lmq_append_is_marker(const struct lmq_append *append)
{
    return append->batch.stamp.kind & LMQ_BATCH_CONTROL;
}

/* ---- plan.c ---- */

/* Only journal writes and markers may use the reserve. Other batches wait while it is short. */
bool lmq_may_use_reserve(const struct lmq_writer *writer, const struct lmq_append *append);
LMQ_LOCKED bool lmq_must_wait_for_reserve(const struct lmq_writer *writer,
                                          const struct lmq_append *append);

/* Whether the log has a large write that is not synced. */
LMQ_LOCKED bool lmq_has_large_write(const struct lmq_writer *writer);

/* Whether durable batches of a large write are waiting for the segment's sync. */
LMQ_LOCKED bool lmq_is_in_bulk(const struct lmq_writer *writer);

/* Whether the first queued batch goes to the segment, and whether a frame may take batches now. */
LMQ_LOCKED bool lmq_goes_to_segment(const struct lmq_writer *writer);
LMQ_LOCKED bool lmq_may_frame(const struct lmq_writer *writer);

/* Returns how far the log's batches may be written to its segment. */
LMQ_LOCKED int64_t lmq_spillable_end(const struct lmq_writer *writer);

/* What an active writer does next with its segment. */
LMQ_LOCKED enum lmq_step lmq_next_step(const struct lmq_writer *writer);

/* These say what must be done before the next write to the segment. */
LMQ_LOCKED int64_t lmq_next_base(const struct lmq_writer *writer);
LMQ_LOCKED bool lmq_roll_is_ripe(const struct lmq_writer *writer);
LMQ_LOCKED bool lmq_must_refill(const struct lmq_writer *writer);

enum lmq_frame_step {
    LMQ_FRAME_NONE,
    LMQ_FRAME_GROW,
    LMQ_FRAME_WRITE,
    LMQ_FRAME_SYNC,
    LMQ_FRAME_SWITCH
};

LMQ_LOCKED enum lmq_frame_step lmq_next_frame_step(const struct lmq_committer *committer);

/* Puts what a replay must know of one log. */
LMQ_LOCKED void lmq_writer_put_ends(const struct lmq_writer *writer,
                                    struct lmq_wal_encoder *encoder);

/* ---- schedule.c ---- */

/* Lines the writer up for whatever it can do now. Call lmq_committer_kick() afterwards, unless the
 * frames' own steps are running. */
LMQ_LOCKED void lmq_writer_schedule(struct lmq_writer *writer);

/* Does both. */
LMQ_LOCKED void lmq_writer_kick(struct lmq_writer *writer);

/* Counts the writer's linger time from now, unless it is urgent. */
LMQ_LOCKED void lmq_writer_linger_anew(struct lmq_writer *writer);
LMQ_LOCKED void lmq_on_linger_timer(struct lmq_task *task);
LMQ_LOCKED void lmq_committer_hurry_all(struct lmq_committer *committer);

/* Has the next frame record the log's ends. */
LMQ_LOCKED void lmq_writer_note_moved(struct lmq_writer *writer);

/* These ask for a sync of all that the log has written: of the frames alone, and of the segment too
 * if that has a large write. */
LMQ_LOCKED void lmq_writer_want_frames_synced(struct lmq_writer *writer);
LMQ_LOCKED void lmq_writer_want_sync(struct lmq_writer *writer);

LMQ_LOCKED bool lmq_frames_owe_another(const struct lmq_committer *committer);

/* Makes sure that an idle store will write one more frame, if it has anything to record. */
LMQ_LOCKED void lmq_frames_set_idle_timer(struct lmq_committer *committer);

/* Asks for a frame that is yet to be gathered, and for its sync. Returns its LSN. */
LMQ_LOCKED int64_t lmq_frames_want_another(struct lmq_committer *committer);

/* Has the log's segment written and synced up to the log's present end. */
LMQ_LOCKED void lmq_writer_want_spill(struct lmq_writer *writer);

/* Lets the batches that wait for room in the write-ahead log try again. */
LMQ_LOCKED void lmq_frames_unblock(struct lmq_committer *committer);

/* Has the checkpoint take its next step, if it is waiting for this writer. */
LMQ_LOCKED void lmq_writer_tell_checkpoint(struct lmq_writer *writer);

/* Has frames record the commit point as it moves, until it covers all that is logged now. */
LMQ_LOCKED void lmq_frames_want_recorded(struct lmq_committer *committer);

/* ---- append.c ---- */

/* These give back the append's buffer, if it still has it. The second also ends its claim on the
 * disk. */
LMQ_LOCKED void lmq_append_free_batch(struct lmq_append *append);
LMQ_LOCKED void lmq_append_release(struct lmq_append *append);

/* Tells the producer's state that the append is no longer queued. */
LMQ_LOCKED void lmq_append_unqueue(struct lmq_append *append);

/* Gives a finished batch to its log's writer, although its partition buffer may have a sink. */
LMQ_LOCKED void lmq_append_queue(struct lmq_append *append);

/* These fail batches as not written: one that is on no list, and every queued or open one. `cause`
 * says why. */
LMQ_LOCKED void lmq_append_reject(struct lmq_append *append, const struct libmq_error *cause);
LMQ_LOCKED void lmq_writer_reject(struct lmq_writer *writer, const struct libmq_error *cause);

/* ---- acks.c ---- */

/* Takes note of a batch that was written, to a frame or else in a large write. */
LMQ_LOCKED void lmq_writer_note_written(struct lmq_writer *writer, struct lmq_append *append,
                                        bool is_large);

/* Acknowledges what is safe after a write or a sync, and fails what a halted log never will. */
LMQ_LOCKED void lmq_writer_review(struct lmq_writer *writer);

/* Ends a roll that is due, if any. `failure` is NULL if it was made. */
LMQ_LOCKED void lmq_writer_end_roll(struct lmq_writer *writer, const struct libmq_error *failure);

/* ---- spill.c ---- */

/* Fills the active writer's spill from its first unspilled batches. */
LMQ_MAY_UNLOCK int lmq_spill_join(struct lmq_writer *writer, struct libmq_error *err);

/* ---- active.c ---- */

/* These submit a request to the I/O queue. */
LMQ_MAY_UNLOCK void lmq_active_write(struct lmq_writer *writer);
LMQ_LOCKED void lmq_active_sync(struct lmq_writer *writer);

/* Handles a failure to write to the segment. If the disk is full and a segment can be dropped, the
 * write is tried again shortly. Otherwise queued batches are rejected, and recent ones stay. */
LMQ_LOCKED void lmq_writer_retry_or_reject(struct lmq_writer *writer,
                                           const struct libmq_error *cause);

/* ---- prepare.c ---- */

/* Starts a step that may be slow: PREPARE, COMPRESS or JOIN. */
LMQ_MAY_UNLOCK void lmq_preparation_start(struct lmq_writer *writer, enum lmq_step step);
LMQ_MAY_UNLOCK void lmq_preparation_run(struct lmq_task *task);

/* ---- turns.c ---- */

/* Makes the writer active. If too many are active, it waits in line for one to deactivate. */
LMQ_LOCKED void lmq_writer_activate(struct lmq_writer *writer);
LMQ_LOCKED void lmq_writer_deactivate(struct lmq_writer *writer);

/* Takes a halted log's writer out of that line. */
LMQ_LOCKED void lmq_writer_stop_waiting(struct lmq_writer *writer);

/* ---- checkpoint.c ---- */

/* Describes the problem of a store that has halted. */
LMQ_LOCKED int lmq_committer_fail(const struct lmq_committer *committer, struct libmq_error *err);

void lmq_checkpoint_init(struct lmq_checkpoint *checkpoint);

/* Starts a checkpoint if the write-ahead log has grown enough. */
LMQ_LOCKED void lmq_checkpoint_consider(struct lmq_committer *committer);

/* Returns whether a checkpoint will make room in the log, and starts one if that is so. */
LMQ_LOCKED bool lmq_checkpoint_make_room(struct lmq_committer *committer);

/* Says that all which the logs have written so far is in an older file. */
LMQ_LOCKED void lmq_checkpoint_note_switch(struct lmq_committer *committer);

/* Ends a writer's part, if it has one. */
LMQ_LOCKED void lmq_checkpoint_end_part(struct lmq_writer *writer);

/* Gives up the running checkpoint, unless it is being saved. It is tried again later. */
LMQ_LOCKED void lmq_checkpoint_fail(struct lmq_committer *committer,
                                    const struct libmq_error *failure);

/* Saves the first checkpoint of a new log, on the caller's thread. */
LMQ_MAY_UNLOCK int lmq_checkpoint_save_first(struct lmq_committer *committer,
                                             struct libmq_error *err);

/* ---- gather.c ---- */

/* Encodes the next frame. Returns false if there is nothing to write. */
LMQ_LOCKED bool lmq_frame_gather(struct lmq_committer *committer);

/* Ends the change to a topic. `failure` is NULL if it is stored. */
LMQ_LOCKED void lmq_change_end(struct lmq_committer *committer, const struct libmq_error *failure);

/* ---- frames.c ---- */

void lmq_frames_init(struct lmq_frames *frames);

/* Stops every write of the store. */
LMQ_LOCKED void lmq_committer_halt(struct lmq_committer *committer, enum lmq_problem problem,
                                   int number);
LMQ_MAY_UNLOCK void lmq_frames_check_in_place(struct lmq_committer *committer);

/* These do the I/O themselves if `by_caller` is set, and may otherwise hand it to the I/O queue.
 * The third takes the result of such a write. */
LMQ_MAY_UNLOCK void lmq_frames_write(struct lmq_committer *committer, bool by_caller);
LMQ_MAY_UNLOCK void lmq_frames_sync(struct lmq_committer *committer, bool by_caller);
LMQ_MAY_UNLOCK void lmq_frames_finish_write(struct lmq_committer *committer);

/* ---- drive.c and waiters.c ---- */

LMQ_MAY_UNLOCK void lmq_frames_run_steps(struct lmq_task *task);
LMQ_LOCKED void lmq_on_gather_timer(struct lmq_task *task);

/* Whether the next sync is held back for threads that are about to need it. */
static inline bool lmq_waiters_are_gathering(const struct lmq_waiters *waiters)
{
    return waiters->waking > 0 || waiters->awaits_absent;
}

/* Call this when a sync ends, before acknowledging anything. */
LMQ_LOCKED void lmq_waiters_note_synced(struct lmq_committer *committer, bool by_caller,
                                        int64_t now);

/* A thread that needs a sync calls the first, takes what steps it can, and then calls the second.
 */
LMQ_LOCKED void lmq_waiters_arrive(struct lmq_committer *committer);
LMQ_MAY_UNLOCK void lmq_waiters_sleep(struct lmq_committer *committer, struct lmq_waiter *waiter);

/* ---- role.c, quorum.c and updates.c ---- */

/* Writes and syncs one more frame. If that fails, the store halts. */
LMQ_MAY_UNLOCK int lmq_committer_sync_frames(struct lmq_committer *committer,
                                             struct libmq_error *err);

/* Moves a leader's commit point as far as it can go. */
LMQ_LOCKED void lmq_quorum_advance(struct lmq_committer *committer);

/* Says why a leader takes no writes. */
LMQ_LOCKED int lmq_quorum_fail(const struct lmq_committer *committer, struct libmq_error *err);

LMQ_LOCKED void lmq_peers_wake(struct lmq_committer *committer, bool members_too);
LMQ_LOCKED void lmq_on_announce_timer(struct lmq_task *task);

/* Has a leader's next update say what was removed from the log. */
LMQ_LOCKED void lmq_writer_note_cleaned(struct lmq_writer *writer);

/* Counts every update of the replica as synced. */
void lmq_replication_restart_counts(struct lmq_replication *replication);

LMQ_LOCKED void lmq_quorum_note_written(struct lmq_committer *committer);
LMQ_LOCKED void lmq_quorum_note_synced(struct lmq_committer *committer);

/* ---- marker.c and journal.c. These make a batch, and do not queue it. ---- */

LMQ_LOCKED bool lmq_marker_make(struct lmq_marker_write *write, struct lmq_log *log,
                                struct lmq_producer_state *state, int16_t epoch, bool commits);
LMQ_LOCKED int lmq_journal_make(const struct lmq_journal *journal, struct lmq_journal_write *write,
                                const struct lmq_buffer *pairs, struct libmq_error *err);

#endif
