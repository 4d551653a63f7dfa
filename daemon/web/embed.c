/* Builds the page's files into the programs. The scripts share one global scope, in this order. */
#define FILE(name) ".incbin \"" WEB_FOLDER "/" name "\"\n"
#define TEXT(symbol, files)                                                   \
    __asm__(".pushsection .rodata\n.global " #symbol "\n" #symbol ":\n" files \
            ".byte 0\n.popsection")

TEXT(web_body, FILE("body.html"));
TEXT(web_style, FILE("style.css"));
#define SCRIPT(name) FILE(name ".js")
/* clang-format off */
TEXT(web_script,
     SCRIPT("format") SCRIPT("names") SCRIPT("dom") SCRIPT("state") SCRIPT("api") SCRIPT("file")
     SCRIPT("feed") SCRIPT("flame_tree") SCRIPT("flame") SCRIPT("charts") SCRIPT("row_window")
     SCRIPT("table") SCRIPT("stacks") SCRIPT("tabs/scopes") SCRIPT("tabs/samples")
     SCRIPT("tabs/changes") SCRIPT("tabs/profile") SCRIPT("tabs/slow") SCRIPT("tabs/hosts")
     SCRIPT("tabs/now") SCRIPT("notices") SCRIPT("reveal") SCRIPT("range") SCRIPT("downloads")
     SCRIPT("main"));
/* clang-format on */
