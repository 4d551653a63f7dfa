/* Builds the page's files into the programs. The scripts share one global scope, in this order. */
#define FILE(name) ".incbin \"" WEB_FOLDER "/" name "\"\n"
#define TEXT(symbol, files)                                                   \
    __asm__(".pushsection .rodata\n.global " #symbol "\n" #symbol ":\n" files \
            ".byte 0\n.popsection")

TEXT(web_body, FILE("body.html"));
TEXT(web_style, FILE("style.css"));
TEXT(web_script, FILE("format.js") FILE("state.js") FILE("api.js") FILE("flame.js")
                     FILE("charts.js") FILE("table.js") FILE("tabs/profile.js") FILE("tabs/slow.js")
                         FILE("tabs/samples.js") FILE("tabs/hosts.js") FILE("main.js"));
