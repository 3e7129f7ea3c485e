/* Annotations that say which code needs the runtime lock. Clang checks them in `make lint`.
 *
 * Each store has one such lock, and no code holds the locks of two stores. So the annotations name
 * two stand-ins, which are declared here and never defined: one for holding the lock, and one for
 * being allowed to release it. */
#ifndef LMQ_BASE_LOCKING_H
#define LMQ_BASE_LOCKING_H

#ifdef __clang__
#define LMQ_LOCKING(annotation) __attribute__((annotation))
#else
#define LMQ_LOCKING(annotation)
#endif

struct LMQ_LOCKING(capability("mutex")) lmq_capability;
extern struct lmq_capability lmq_runtime_lock;
extern struct lmq_capability lmq_right_to_unlock;

/* A field that is read and written only with the lock. */
#define LMQ_GUARDED LMQ_LOCKING(guarded_by(lmq_runtime_lock))

/* A function that needs the lock, and holds it throughout. Nothing changes behind its back. */
#define LMQ_LOCKED LMQ_LOCKING(requires_capability(lmq_runtime_lock))

/* A function that needs the lock, and may release it for a while, to wait or to do I/O. Its caller
 * must assume that anything may have changed meanwhile. An LMQ_LOCKED function can't call it. */
#define LMQ_MAY_UNLOCK LMQ_LOCKING(requires_capability(lmq_runtime_lock, lmq_right_to_unlock))

/* A function that takes the lock itself, and so must be called without it. */
#define LMQ_UNLOCKED LMQ_LOCKING(locks_excluded(lmq_runtime_lock))

/* Functions that return with the lock taken; taken if they return 0; and released. */
#define LMQ_ACQUIRES LMQ_LOCKING(acquire_capability(lmq_runtime_lock, lmq_right_to_unlock))
#define LMQ_ACQUIRES_IF_OK                                                                         \
    LMQ_LOCKING(try_acquire_capability(0, lmq_runtime_lock, lmq_right_to_unlock))
#define LMQ_RELEASES LMQ_LOCKING(release_capability(lmq_runtime_lock, lmq_right_to_unlock))

/* A function that works on the mutex itself, or on a struct that no other thread can see. */
#define LMQ_UNCHECKED LMQ_LOCKING(no_thread_safety_analysis)

#endif
