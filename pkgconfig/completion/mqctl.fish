# Completion of mqctl for fish. Where mqctl suggests nothing, fish offers files.
function __mqctl_suggest
    set -l words (commandline -opc) "$(commandline -ct)"
    $words[1] complete -- (string replace -r -- '^~' $HOME $words[2..]) 2>/dev/null | string match -r '.+'
end
complete -c mqctl -f -n '__mqctl_suggest >/dev/null' -a '(__mqctl_suggest)'
