/* Builds the page's files into the programs. The scripts share one global scope, in this order. */
#define FILE(name) ".incbin \"" WEB_FOLDER "/" name "\"\n"
#define TEXT(symbol, files)                                                   \
    __asm__(".pushsection .rodata\n.global " #symbol "\n" #symbol ":\n" files \
            ".byte 0\n.popsection")

TEXT(web_body, FILE("body.html"));
TEXT(web_style, FILE("style.css"));
#define TAB(name) FILE("tabs/" name ".js")
TEXT(web_script, FILE("format.js") FILE("dom.js") FILE("state.js") FILE("api.js") FILE("flame.js")
                     FILE("charts.js") FILE("table.js") TAB("profile") TAB("slow") TAB("samples")
                         TAB("hosts") TAB("now") FILE("main.js"));
