#include "support/host.h"

#include "store/store.h"

#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

void join_thread(pthread_t thread)
{
    REQUIRE(pthread_join(thread, NULL) == 0);
}

static size_t count_sleepers(struct libmq_store *store)
{
    lmq_lock(lmq_store_runtime(store));
    const size_t count = lmq_runtime_sleepers(lmq_store_runtime(store));
    lmq_unlock(lmq_store_runtime(store));
    return count;
}

void await_sleepers(struct libmq_store *store, size_t count)
{
    AWAIT(count_sleepers(store) >= count);
}

pid_t start_child(void)
{
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0)
        REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    return child;
}

bool child_is_alive(pid_t child)
{
    siginfo_t info = {0};
    REQUIRE(waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) == 0);
    return info.si_pid == 0;
}

void join_child(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

void kill_child(pid_t child)
{
    int status;
    REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
    REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

rlim_t set_limit(uint8_t resource, rlim_t limit)
{
    struct rlimit before;
    REQUIRE(getrlimit(resource, &before) == 0);
    REQUIRE(setrlimit(resource, &(struct rlimit){limit, before.rlim_max}) == 0);
    return before.rlim_cur;
}

static void add_filter(struct sock_filter *steps, unsigned short count)
{
    const struct sock_fprog program = {count, steps};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

void refuse_flags(uint32_t call, uint32_t argument, uint32_t flags, uint32_t number)
{
    const uint32_t low_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 (uint32_t)offsetof(struct seccomp_data, args) + 8 * argument + low_half),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flags, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | number),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    add_filter(steps, LMQ_COUNT(steps));
}

void refuse_system_call(uint32_t call, uint32_t number)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | number),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    add_filter(steps, LMQ_COUNT(steps));
}

size_t count_descriptors(void)
{
    glob_t found;
    REQUIRE(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found) == 0);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

size_t count_library_threads(void)
{
    glob_t found;
    size_t count = 0;
    REQUIRE(glob("/proc/self/task/*/comm", GLOB_NOSORT, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char name[32];
        FILE *file = fopen(found.gl_pathv[i], "r");
        if (!file)
            continue; /* it has just ended */
        count += fgets(name, sizeof name, file) && strncmp(name, "libmq-", 6) == 0;
        fclose(file);
    }
    globfree(&found);
    return count;
}
