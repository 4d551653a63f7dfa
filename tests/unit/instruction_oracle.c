/* instruction_oracle: reads an x86-64 instruction in hex from each line, and prints the length that
 * it is decoded to have, or 0, and whether it is a call, a jump or a return. */
#include "core/unwind/instruction.h"

#include <stdio.h>
#include <stdlib.h>

static unsigned char bytes[TABLE_BLOCK_BYTES];

static bool read_bytes(const struct unwind_table *table, void *to, uint64_t address, size_t count)
{
    (void)table;
    return !address && memcpy(to, bytes, count);
}

int main(void)
{
    static struct table_block block;
    struct unwind_table table = {0, read_bytes};
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        char *at = line;
        for (size_t i = 0; i < 32; i++)
            bytes[i] = (unsigned char)strtoul(at, &at, 16);
        table.key++;
        struct table_reader code = {&(struct table_cache){&block, 1}, &table, 0, UINT64_MAX};
        struct instruction found;
        bool is_valid = instruction_decode(&code, &found);
        printf("%d %s\n", is_valid ? (int)code.at : 0,
               found.kind == INSTRUCTION_CALL     ? "call"
               : found.kind == INSTRUCTION_JUMP   ? "jmp"
               : found.kind == INSTRUCTION_RETURN ? "ret"
                                                  : "-");
    }
    return 0;
}
