#include "server/http/token.h"

#include "core/util/atomic_file.h"
#include "core/util/print.h"
#include "server/store/snapshot_dir.h"
#include "util/log.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#define FEWEST_BYTES 16
#define MOST_BYTES 128
#define SPACES " \t\r\n"
/* Those that stand for themselves in a URL, a header and a cookie. */
#define ALLOWED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/="

static char token[MOST_BYTES + 1], path[PATH_BYTES + 16];

static int put_new(struct sink *sink, void *unused)
{
    (void)unused;
    uint64_t random[3];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return -errno;
    for (size_t i = 0; i < COUNT_OF(random); i++)
        print_hex(token + 16 * i, random[i], 16);
    sink_printf(sink, "%s\n", token);
    return 0;
}

static bool take(const char *text)
{
    text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    text += strspn(text, SPACES);
    size_t length = strspn(text, ALLOWED);
    if (length < FEWEST_BYTES || length > MOST_BYTES ||
        text[length + strspn(text + length, SPACES)])
        return false;
    memcpy(token, text, length);
    return true;
}

bool token_open(void)
{
    struct blob *file = NULL;
    snprintf(path, sizeof path, "%s/http.token", snapshot_dir_path());
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int error = fd >= 0           ? blob_read(&file, 4096, fd)
                : errno == ENOENT ? atomic_file_write(path, put_new, NULL)
                                  : -errno;
    if (fd >= 0)
        close(fd);
    bool is_good = file ? take((const char *)file->bytes) : !error;
    blob_drop(file);
    if (error)
        log_line("cannot use %s: %s. Make it readable, or remove it to get a new token.", path,
                 strerror(-error));
    else if (!is_good)
        log_line("%s does not hold one token of %d to %d letters and digits. Remove it to get a "
                 "new one.",
                 path, FEWEST_BYTES, MOST_BYTES);
    return is_good;
}

const char *token_text(void)
{
    return token;
}

const char *token_path(void)
{
    return path;
}

bool token_matches(const char *untrusted_text)
{
    char padded[sizeof token] = "";
    unsigned difference = 0;
    if (!untrusted_text)
        return false;
    untrusted_text += strspn(untrusted_text, SPACES);
    size_t length = strlen(untrusted_text);
    while (length && strchr(SPACES, untrusted_text[length - 1]))
        length--;
    memcpy(padded, untrusted_text, min_u64(length, sizeof padded));
    for (size_t i = 0; i < sizeof token; i++)
        difference |= (unsigned char)(padded[i] ^ token[i]);
    return !difference;
}
