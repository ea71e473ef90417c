# shellcheck shell=bash
# Bash completion for rankrun under all of its names. The options, and the values that they take, come from --help.

_rankrun() {
    local current=${COMP_WORDS[COMP_CWORD]} names type name words='' i
    local -A takes=([-np]=N)

    while read -r names type; do
        for name in ${names//,/ }; do takes[$name]=$type; done
    done < <("$1" --help all 2>/dev/null | sed -nE 's/, +-/,-/; s/^ +(-[^ ]+( [^ ]+)?( VALUE)?)( .*)?$/\1/p')
    [[ $1 != *torchrun ]] || unset 'takes[-np]'

    for ((i = 1; i < COMP_CWORD; i++)); do
        name=${COMP_WORDS[i]}
        [[ $name == -?* && $name != -- ]] || break
        [[ ${takes[$name]:-} ]] || continue
        # Bash makes three words of --option=value, and of VAR=VALUE.
        [[ ${COMP_WORDS[i + 1]} != = ]] || ((++i))
        ((++i))
        [[ ${takes[$name]} != *' VALUE' ]] || ((++i))
        while [[ ${COMP_WORDS[i + 1]:-} == [=:] ]]; do ((i += 2)); done
        ((i < COMP_CWORD)) && continue
        [[ ${takes[$name]} != *'|'* ]] || words=${takes[$name]//|/ }
        mapfile -t COMPREPLY < <(compgen -W "${words#N }" -- "${current#=}")
        return
    done

    [[ ${COMP_WORDS[i]} != -- ]] || ((i == COMP_CWORD)) || ((++i))
    if ((i < COMP_CWORD)); then
        COMPREPLY=() # the program's own arguments: files
    elif [[ $current == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "${!takes[*]}" -- "$current")
    else
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
    fi
}

complete -o default -F _rankrun rankrun rankrun-mpirun rankrun-torchrun
