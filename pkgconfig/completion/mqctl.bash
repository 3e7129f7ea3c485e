# shellcheck shell=bash
# Completion of mqctl for bash. Where mqctl suggests nothing, bash offers files.
_mqctl() {
    local word words=("${COMP_WORDS[@]:1:COMP_CWORD}")
    COMPREPLY=()
    while IFS= read -r word; do
        COMPREPLY+=("$(printf %q "$word")")
    done < <("$1" complete -- "${words[@]/#\~/$HOME}" 2>/dev/null)
}
complete -o default -F _mqctl mqctl
