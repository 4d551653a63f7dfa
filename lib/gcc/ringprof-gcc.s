/* The assembler reads this before each file that gcc has compiled. It turns the calls that gcc puts
 * at each function's entry and exits into *sites*, and lists those.
 *
 * A site is `test eax, imm32`, which changes nothing that is live there. Its first byte alone makes
 * it a call. The sites of each section of code are listed in a section of their own, a *part*, which
 * the linker drops along with the code. It joins the parts of one name into a *list*, and
 * ringprof_lists has the bounds of each list. This is ABI. */
.ifndef .Lringprof_parts
.set .Lringprof_parts, 0
/* Places in two sections may be compared only by an expression that is written before they are. */
.eqv .Lringprof_is_new_section, .Lringprof_here != .Lringprof_before
.set .Lringprof_before, 0

/* To make a section, the assembler searches all that have its name. So 256 parts share a name. */
.macro ringprof_begin_part_ part, list
    .if \part % 256 == 0
        .weak __start_ringprof_sites\list, __stop_ringprof_sites\list
        .hidden __start_ringprof_sites\list, __stop_ringprof_sites\list
        .pushsection ringprof_lists, "awGR", @progbits, ringprof_list\list, comdat
        .balign 8
        .quad __start_ringprof_sites\list, __stop_ringprof_sites\list
        .popsection
    .endif
.Lringprof_code\part:
    .set .Lringprof_before, .
    .set .Lringprof_parts, \part + 1
    .purgem ringprof_enter_part_
    .macro ringprof_enter_part_
        .pushsection ringprof_sites\list, "ao?", @progbits, .Lringprof_code\part
    .endm
.endm
.macro ringprof_enter_part_
.endm

.macro ringprof_site_ stub
    /* This subsection stays empty, so its place changes only with the section. */
    .subsection 8191
    .set .Lringprof_here, .
    .if .Lringprof_is_new_section
        .altmacro
        ringprof_begin_part_ %.Lringprof_parts, %(.Lringprof_parts / 256)
        .noaltmacro
    .endif
    .previous
    .hidden \stub
.Lringprof_site\@:
    .byte 0xa9
    .long \stub - . - 4
    ringprof_enter_part_
    .balign 4
    .long .Lringprof_site\@ - .
    .popsection
.endm

/* Nothing defines the mark, so a spelling that is missing here fails to link. */
.macro ringprof_call_ target:vararg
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

/* For any other call this macro steps aside, and is then defined again. So it is kept short. */
.macro ringprof_take_calls_
    .macro call target:vararg
        ringprof_call_ \target
    .endm
.endm
ringprof_take_calls_

.endif
