#compdef ringprof ringprofd
# Commands and options come from --help, so they are never out of date.

local program=$words[1]
local -a choices
case $words[CURRENT-1] in
-o | --output | --state-dir) _files ;;
-f | --format) compadd pprof folded speedscope trace prometheus html ;;
--by) compadd function line module thread scope holder ;;
--kind) compadd cpu wait idle alloc heap ;;
--sort | --metric) compadd self total calls untimed open min mean p50 p90 p99 p999 p9999 max ;;
*)
    if [[ $service == ringprofd ]]; then
        compadd -- $($program --help | grep -oE -- '--[a-z-]+')
    elif ((CURRENT == 2)); then
        choices=("${(@f)$($program --help | sed -nE 's/^  ([a-z]+)  +(.*)/\1:\2/p')}")
        _describe command choices
    elif [[ $PREFIX == -* ]]; then
        choices=("${(@f)$($program $words[2] --help 2>/dev/null |
            sed -nE 's/^  (-., )?(--[a-z-]+)( [A-Z]+)?  +(.*)/\2:\4/p')}")
        _describe option choices
    elif [[ $words[2] == attach ]]; then
        compadd -- $(cat /proc/[0-9]*/comm 2>/dev/null | grep -E '^[A-Za-z0-9_.:@+-]+$')
    else
        compadd -- $($program ps 2>/dev/null | sed -nE 's/^ *([0-9]+)  +([A-Za-z0-9_.:@+-]+)  .*/\1 \2/p')
        _files
    fi
    ;;
esac
