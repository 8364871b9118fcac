package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	flagInHelp = regexp.MustCompile(`(?m)^  (?:(-\w), |    )--([\w-]+)`)
	completion = regexp.MustCompile(`(?m)^([\w-]+)\t`)
)

func TestCommandsAndFlagsAreKept(t *testing.T) {
	t.Parallel()
	seen := names{}
	seen.addCommand(t)
	seen.compareWith(t, "commands.txt")
}

// addCommand adds a command, its flags and all the commands below it.
func (n names) addCommand(t *testing.T, path ...string) {
	command := strings.Join(append([]string{"penstock"}, path...), " ")
	help, _ := run(t, nil, append(slices.Clone(path), "--help")...)
	if !strings.Contains(help, "Usage:\n  "+command) {
		return // completion offers a command's arguments too
	}
	n.add(command)
	for _, match := range flagInHelp.FindAllStringSubmatch(help, -1) {
		shorthand, name := match[1], "--"+match[2]
		n.add(command, name)
		if shorthand != "" {
			n.add(command, name, "as", shorthand)
		}
	}
	offered, _ := run(t, nil, slices.Concat([]string{"__complete"}, path, []string{""})...)
	for _, match := range completion.FindAllStringSubmatch(offered, -1) {
		n.addCommand(t, append(slices.Clone(path), match[1])...)
	}
}
