/* The input is a snapshot, as it is and again with its checksum put right. */
#include "core/format/snapshot.h"
#include "fuzz.h"
#include "util/blob.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct checksum checksum;
    struct blob snapshot = {malloc(size + !size), size};
    memcpy(snapshot.bytes, data, size);
    if (fuzz_snapshot(&snapshot) != 0 && size > 4) {
        checksum_start(&checksum);
        checksum_add(&checksum, data, size - 4);
        for (size_t i = 0; i < 4; i++)
            snapshot.bytes[size - 4 + i] = (unsigned char)(checksum.value >> 8 * i);
        fuzz_snapshot(&snapshot);
    }
    free(snapshot.bytes);
    return 0;
}
