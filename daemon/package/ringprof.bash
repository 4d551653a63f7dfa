#!/usr/bin/env bash
# Completion for bash. Commands and options come from --help, so they are never out of date.

_ringprof() {
    local word=${COMP_WORDS[COMP_CWORD]} program=$1 command=${COMP_WORDS[1]} choices
    case ${COMP_WORDS[COMP_CWORD - 1]} in
    -o | --output | --state-dir) return ;;
    -f | --format) choices="pprof folded speedscope trace prometheus html" ;;
    --by) choices="function line module thread scope holder" ;;
    --kind) choices="cpu wait idle alloc heap" ;;
    --sort | --metric) choices="self total calls untimed open min mean p50 p90 p99 p999 p9999 max" ;;
    *)
        if [[ $program == *ringprofd ]]; then
            choices=$("$program" --help | grep -oE -- '--[a-z-]+')
        elif ((COMP_CWORD == 1)); then
            choices=$("$program" --help | sed -nE 's/^  ([a-z]+)  .*/\1/p')
        elif [[ $word == -* ]]; then
            choices=$("$program" "$command" --help 2>/dev/null | sed -nE 's/^  (-., )?(--[a-z-]+).*/\2/p')
        elif [[ $command == attach ]]; then
            choices=$(cat /proc/[0-9]*/comm 2>/dev/null | grep -E '^[A-Za-z0-9_.:@+-]+$')
        elif [[ $command != run ]]; then
            # Any user can name a process, so only plain names are offered.
            choices=$("$program" ps 2>/dev/null |
                sed -nE 's/^ *([0-9]+)  +([A-Za-z0-9_.:@+-]+)  .*/\1 \2/p')
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "${choices:-}" -- "$word")
}

complete -o default -F _ringprof ringprof ringprofd
