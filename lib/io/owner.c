/* Files that one user makes in another user's store, as root does with mqctl. If they were left to
 * their maker, the store's owner could no longer open it. */
#include "io/posix.h"

#include <fcntl.h>
#include <unistd.h>

#define READ_AND_WRITE 0666U

/* EINVAL means that an id has no number in this user namespace. */
static bool is_allowed_to_fail(int number)
{
    return number == EPERM || number == EINVAL;
}

/* `shared` has the permissions that the store's other files give, and `mode` those asked for. */
static int give_away(int fd, const struct stat *model, mode_t shared, mode_t mode)
{
    /* Only root may change the owner. From another user, the owner gets it through the group. */
    const bool is_given = fchown(fd, model->st_uid, model->st_gid) == 0;
    if (!is_given && (!is_allowed_to_fail(errno) ||
                      (fchown(fd, (uid_t)-1, model->st_gid) != 0 && !is_allowed_to_fail(errno))))
        return -errno;
    /* The maker's umask may have taken some away. */
    const mode_t needed = is_given ? shared & mode : shared;
    struct stat status;
    if (fstat(fd, &status) != 0 || ((status.st_mode & needed) != needed &&
                                    fchmod(fd, (status.st_mode & ~(mode_t)S_IFMT) | needed) != 0))
        return is_allowed_to_fail(errno) ? 0 : -errno;
    return 0;
}

int lmq_create_like(const struct stat *model, int directory, const char *path, int flags,
                    mode_t mode)
{
    /* O_EXCL follows no link, so nothing outside the store is ever given away. */
    const int fd = lmq_open_at(directory, path, flags | O_CREAT | O_EXCL, mode);
    if (fd < 0)
        return fd == -EEXIST ? lmq_open_at(directory, path, flags, 0) : fd;
    const int rc = give_away(fd, model, model->st_mode & READ_AND_WRITE, mode);
    if (rc == 0)
        return fd;
    lmq_close(fd);
    unlinkat(directory, path, 0);
    return rc;
}

int lmq_mkdir_like(const struct stat *model, int directory, const char *path, mode_t mode)
{
    int rc;
    LMQ_SYSTEM(rc, mkdirat(directory, path, mode));
    if (rc != 0)
        return rc;
    const int fd = lmq_open_at(directory, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0);
    rc = fd < 0 ? fd
                : give_away(fd, model, lmq_directory_mode(model->st_mode & READ_AND_WRITE), mode);
    if (fd >= 0)
        lmq_close(fd);
    if (rc != 0)
        unlinkat(directory, path, AT_REMOVEDIR);
    return rc;
}
