/* The assembler reads this before each file that gcc has compiled. It turns the calls that gcc puts
 * at each function's entry and exits into *sites*, and lists those in a section.
 *
 * A site is `test eax, imm32`, which changes nothing that is live there. Its first byte alone makes
 * it a call. Each entry of the list is a section of its own, which the linker drops along with the
 * code. This is ABI. */
.ifndef .Lringprof_is_read
.set .Lringprof_is_read, 1

.macro ringprof_site_ stub
    .hidden \stub
.Lringprof_site\@:
    .byte 0xa9
    .long \stub - . - 4
    .pushsection ringprof_sites, "ao?", @progbits, .Lringprof_site\@
    .balign 4
    .long .Lringprof_site\@ - .
    .popsection
.endm

/* For any other call the macro steps aside, and then comes back. Nothing defines the mark, so a
 * spelling that is missing here fails to link. */
.macro ringprof_take_calls_
    .macro call target:vararg
        .ifc "\target", "__return__"
            ringprof_site_ ringprof_gcc_exit_
            .exitm
        .endif
        .ifc "\target", "ringprof_gcc_mark_"
            ringprof_site_ ringprof_gcc_entry_
            .exitm
        .endif
        .ifc "\target", "ringprof_gcc_mark_@PLT"
            ringprof_site_ ringprof_gcc_entry_
            .exitm
        .endif
        .ifc "\target", "*ringprof_gcc_mark_@GOTPCREL(%rip)"
            ringprof_site_ ringprof_gcc_entry_
            .exitm
        .endif
        .ifc "\target", "[QWORD PTR ringprof_gcc_mark_@GOTPCREL[rip]]"
            ringprof_site_ ringprof_gcc_entry_
            .exitm
        .endif
        .purgem call
        call \target
        ringprof_take_calls_
    .endm
.endm
ringprof_take_calls_

.endif
