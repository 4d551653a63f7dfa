#include "util/gzip.h"

#include <zlib.h>

#define GZIP_WINDOW_BITS (15 + 16)

struct packer {
    z_stream zip;
    struct sink *packed;
};

static int deflate_into(struct packer *packer, const void *bytes, size_t length, int flush)
{
    unsigned char packed[16 * KIB];
    packer->zip.next_in = (unsigned char *)bytes;
    packer->zip.avail_in = (unsigned)length;
    do {
        packer->zip.next_out = packed;
        packer->zip.avail_out = sizeof packed;
        deflate(&packer->zip, flush);
        sink_put(packer->packed, packed, sizeof packed - packer->zip.avail_out);
    } while (!packer->zip.avail_out);
    return packer->packed->error;
}

static int deliver(struct sink *plain, const void *bytes, size_t length)
{
    return deflate_into(plain->context, bytes, length, Z_NO_FLUSH);
}

int gzip_fill(struct sink *packed, sink_filler fill, void *context)
{
    struct packer packer = {.packed = packed};
    struct sink plain = {.deliver = deliver, .context = &packer};
    if (deflateInit2(&packer.zip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return -ENOMEM;
    int error = fill(&plain, context);
    error = error ? error : sink_flush(&plain);
    error = error ? error : deflate_into(&packer, NULL, 0, Z_FINISH);
    deflateEnd(&packer.zip);
    return error;
}
