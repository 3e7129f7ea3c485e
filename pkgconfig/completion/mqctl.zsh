#compdef mqctl
# Completion of mqctl for zsh. Where mqctl suggests nothing, zsh offers files.
local -a found typed=("${(@Q)words[2,CURRENT]}")
found=(${(f)"$($words[1] complete -- "${typed[@]/#\~/$HOME}" 2>/dev/null)"})
if (( $#found )); then compadd -a found; else _files; fi
