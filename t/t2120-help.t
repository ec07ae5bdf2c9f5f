#!/bin/sh
# shellcheck source-path=SCRIPTDIR disable=SC2016,SC2034 # sharness evaluates the tests
test_description='The help entry, man pages and bash completion'
. "$(dirname "$0")/setup.sh"

share=$KILLBOT_SOURCE/src/cli/share
subcommands='status check plan why list wait cancel restarts preempt clear protect unprotect pause resume log
	report lost checkpoint once resumable sim'
framework=/usr/share/bash-completion/bash_completion
own=/usr/share/bash-completion/completions/flux
export subcommands
command -v man >/dev/null && test_set_prereq MAN
test -e $framework && test -e $own && test_set_prereq BASH_COMPLETION

# offers WORD...: leaves in `out` the completions of the last word, after an earlier TAB.
offers() {
	bash -s -- "$@" >out <<-EOT
		test ! -e $framework || . $framework
		. "$share/flux-killbot.bash"
		tab() {
			COMP_WORDS=("\$@") COMP_CWORD=\$((\$# - 1)) COMP_LINE="\$*" COMPREPLY=()
			COMP_POINT=\${#COMP_LINE}
			"\$(complete -p flux | cut -d' ' -f3)" flux
		}
		tab flux jo
		tab flux "\$@"
		printf '%s\n' "\${COMPREPLY[@]}"
	EOT
}

test_expect_success 'flux help lists the command' '
	FLUX_CMDHELP_PATTERN="$share/*.json" flux help >out 2>&1 &&
	says "^ +killbot +see, steer and simulate"
'
test_expect_success 'there is a man page for the command and each subcommand' '
	flux killbot generate-man man/man1 &&
	{ printf "flux-killbot-%s.1\n" $subcommands && echo flux-killbot.1; } | sort >expected &&
	ls man/man1 | sort | test_cmp expected -
'
test_expect_success MAN 'they format without warnings' '
	for page in man/man1/* "$KILLBOT_SOURCE"/docs/man/*; do
		man --warnings -l "$page" >out 2>err && test_must_be_empty err || return
	done &&
	MANPATH=$PWD/man man flux-killbot-plan >out &&
	says "flux killbot plan" "--nodes" "flux-killbot\(1\)"
'
test_expect_success 'a directory that cannot be written is named' '
	refuses "cannot write man pages to expected/x" generate-man expected/x
'
test_expect_success 'subcommands and their options complete' '
	offers killbot "" && says $(printf "^%s$ " $subcommands) && omits generate-man &&
	offers killbot re && has_lines 4 out && says ^restarts$ ^resumable$ ^resume$ ^report$ &&
	offers --parent killbot status --p && echo --prometheus | test_cmp - out &&
	offers killbot plan -N1 --no && says ^--nodes$ ^--no-header$ &&
	offers killbot list --color = a && says ^auto$ ^always$ && omits never
'
test_expect_success 'job ids and queues complete' '
	start_cluster simple 1 4 0 --conf="queues.batch={}" &&
	job=$(submit -n1 -q batch) && wait_until flux jobs $job &&
	offers killbot why "" && says "^$job$" &&
	offers killbot plan -q b && says ^batch$
'
test_expect_success BASH_COMPLETION "Flux's own completion still works" '
	offers resource dr && says ^drain$ &&
	offers killb && says ^killbot$
'

finish
