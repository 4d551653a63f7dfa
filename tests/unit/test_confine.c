/* What the symbolizer's child may open, by the calls of either C library. */
#include "symbolize/confine.h"
#include "unit.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REFUSED, DONE, NOT_CONFINED, FAILED };

static int try_confined(enum child_rights rights, long call, long first, long second, long third)
{
    int status;
    pid_t child = fork();
    if (!child)
        syscall(SYS_exit_group, !confine(geteuid(), getegid(), rights)        ? NOT_CONFINED
                                : syscall(call, first, second, third, 0) >= 0 ? DONE
                                : errno == EPERM                              ? REFUSED
                                                                              : FAILED);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void assert_opening(enum child_rights rights, int flags, int outcome)
{
    long path = (long)"/dev/null";
    assert_int_equal(try_confined(rights, SYS_openat, AT_FDCWD, path, flags), outcome);
#ifdef SYS_open
    assert_int_equal(try_confined(rights, SYS_open, path, flags, 0), outcome);
#endif
}

TEST(it_opens_files_only_to_read_and_only_if_it_may)
{
    static const int writing[] = {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC};
    for (enum child_rights rights = CHILD_OPENS_NOTHING; rights <= CHILD_READS_ALL; rights++) {
        assert_opening(rights, O_RDONLY | O_CLOEXEC,
                       rights == CHILD_OPENS_NOTHING ? REFUSED : DONE);
        for (size_t i = 0; i < COUNT_OF(writing); i++)
            assert_opening(rights, writing[i], REFUSED);
    }
}

TEST(it_makes_no_socket_and_starts_no_program)
{
    assert_int_equal(try_confined(CHILD_READS_ALL, SYS_socket, AF_UNIX, SOCK_STREAM, 0), REFUSED);
    assert_int_equal(try_confined(CHILD_READS_ALL, SYS_execve, (long)"", 0, 0), REFUSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_opens_files_only_to_read_and_only_if_it_may),
        cmocka_unit_test(it_makes_no_socket_and_starts_no_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
