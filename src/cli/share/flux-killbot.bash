# shellcheck shell=bash
# Completion for `flux killbot`. Flux's own has no hook for other packages, so this
# stands in front of it, and must be sourced at startup: put it in bash_completion.d.

# Subcommands and options are read from the help, so that they cannot fall behind it.
_flux_killbot_subcommands() {
    flux killbot -h 2>/dev/null | sed -n 's/^  \([a-z][a-z-]*\)  .*/\1/p'
}

_flux_killbot_options() {
    flux killbot "$@" -h 2>/dev/null | sed -En 's/^  (-., |    )(--[a-z-]+).*/\2/p'
}

# $1 is the index in COMP_WORDS of the subcommand.
_flux_killbot_arguments() {
    local subcommand=${COMP_WORDS[$1]} word=${COMP_WORDS[COMP_CWORD]}
    local option=${COMP_WORDS[COMP_CWORD - 1]} choices='' id=id.f58plain

    # Bash makes three words of --option=value.
    if [[ $word == = ]]; then
        word=
    elif [[ $option == = ]]; then
        option=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    [[ $word == ƒ* ]] && id=id.f58

    if ((COMP_CWORD == $1)); then
        choices="$(_flux_killbot_subcommands) $(_flux_killbot_options)"
    elif [[ $word == -* ]]; then
        choices=$(_flux_killbot_options "$subcommand")
    else
        case $subcommand:$option in
        *:--color) choices='auto always never' ;;
        report:--by) choices='user bank facility queue' ;;
        lost:--by) choices='job user bank' ;;
        list:-q | list:--queue | plan:-q | plan:--queue)
            choices=$(flux queue list -no '{queue}' 2>/dev/null)
            ;;
        log:--since | log:-u | log:--user | log:-B | log:--bank) ;;
        why:* | log:* | wait:* | cancel:* | restarts:*) choices=$(flux jobs -ano "{$id}" 2>/dev/null) ;;
        checkpoint:* | preempt:* | protect:* | unprotect:*) choices=$(flux jobs -f run -no "{$id}" 2>/dev/null) ;;
        help:*) choices=$(_flux_killbot_subcommands) ;;
        check:* | sim:* | once:* | resumable:*) compopt -o default 2>/dev/null ;;
        esac
    fi

    # Not compgen -W, which would expand what it is given.
    local choice words
    read -rd '' -a words <<<"$choices"
    COMPREPLY=()
    for choice in "${words[@]}"; do
        [[ $choice == "$word"* ]] && COMPREPLY+=("$choice")
    done
    return 0
}

_flux_killbot() {
    local at=1
    while ((at < COMP_CWORD)) && [[ ${COMP_WORDS[at]} == -* ]]; do
        ((at++))
    done
    if ((at < COMP_CWORD)) && [[ ${COMP_WORDS[at]} == killbot ]]; then
        _flux_killbot_arguments $((at + 1))
        return
    fi
    # Flux's completion is loaded on first use, and then takes the command for itself.
    if ! declare -F _flux_core >/dev/null && declare -F _completion_loader >/dev/null; then
        _completion_loader flux
        complete -F _flux_killbot flux
    fi
    if declare -F _flux_core >/dev/null; then
        _flux_core "$@"
    fi
}

complete -F _flux_killbot flux
