"""instrument.py FOLDER [stall]: puts RINGPROF_FUNCTION() at the top of some of memcached's
functions. With `stall`, one store in 10,000 also sleeps 10 ms under a lock that every store needs,
and says so on standard error, with whether the kernel's coarse clock moved meanwhile.
"""
import re
import sys
from pathlib import Path

SCOPE = "RINGPROF_FUNCTION();"
LINES = {
    "memcached.c": {"drive_machine": SCOPE, "try_read_network": SCOPE, "transmit": SCOPE},
    "proto_text.c": {"process_get_command": SCOPE, "process_delete_command": SCOPE,
                     "complete_nread_ascii": SCOPE},
    "thread.c": {"store_item": SCOPE},
    "items.c": {"do_item_alloc": SCOPE},
}
STALL_LINES = {
    "thread.c": {"store_item": SCOPE + " ringprof_tag(ITEM_key(item), item->nkey);"},
    "items.c": {
        "item_link_q": SCOPE,
        "do_item_link": "static int n; must_stall = __sync_add_and_fetch(&n, 1) % 10000 == 0;",
        "do_item_link_q": SCOPE + r""" if (must_stall) {
            struct timespec before, after;
            clock_gettime(CLOCK_MONOTONIC_COARSE, &before);
            usleep(10000);
            clock_gettime(CLOCK_MONOTONIC_COARSE, &after);
            dprintf(2, "stalled %.*s %s\\n", it->nkey, ITEM_key(it),
                    memcmp(&before, &after, sizeof after) ? "ticked" : "still");
            must_stall = 0; }""",
    },
}


def instrument(source: str, lines: dict[str, str]) -> str:
    for name, line in lines.items():
        source, count = re.subn(rf"^\w[\w *]*\b{name}\([^;{{]*\)\s*{{",
                                rf"\g<0>\n    {line}\n", source, flags=re.MULTILINE)
        if count != 1:
            sys.exit(f"instrument.py: found {count} definitions of {name}")
    include = '#include "memcached.h"\n'
    flag = "static __thread int must_stall;\n" if "must_stall" in source else ""
    return source.replace(include, include + "#include <ringprof/ringprof.h>\n" + flag, 1)


if __name__ == "__main__":
    for file, lines in LINES.items():
        path = Path(sys.argv[1]) / file
        more = STALL_LINES.get(file, {}) if sys.argv[2:] == ["stall"] else {}
        path.write_text(instrument(path.read_text(), {**lines, **more}))
