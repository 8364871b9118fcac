package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-buffer/penstock/codecs/setting"
)

// variables holds the PENSTOCK_* variables that are not empty.
type variables map[string]string

func variablesIn(environ []string) variables {
	found := variables{}
	for _, entry := range environ {
		name, text, _ := strings.Cut(entry, "=")
		text = strings.TrimSpace(text)
		if text != "" && strings.HasPrefix(name, variablePrefix) {
			found[name] = text
		}
	}
	return found
}

func (v variables) given(o option) []string {
	text, ok := v[variableOf(o.name)]
	if !ok {
		return nil
	}
	if _, repeats := o.value.(list); repeats {
		// Not commas, which separate Kafka's brokers inside a URL.
		return strings.Fields(text)
	}
	return []string{text}
}

// serviceLink matches what Kubernetes injects for a Service whose name starts
// with penstock.
var serviceLink = regexp.MustCompile(`_SERVICE_(HOST|PORT)|_PORT_\d+_(TCP|UDP|SCTP)`)

// warnings names the variables that nothing reads, and never their values.
func (v variables) warnings(c Config) []string {
	known := []string{variableOf(fileOption)}
	for _, o := range c.options() {
		known = append(known, variableOf(o.name))
	}
	var warnings, injected []string
	for _, name := range slices.Sorted(maps.Keys(v)) {
		switch {
		case slices.Contains(known, name) || c.readsSecretFrom(name):
		case serviceLink.MatchString(name) || strings.HasSuffix(name, "_PORT") && strings.HasPrefix(v[name], "tcp://"):
			injected = append(injected, name)
		default:
			warnings = append(warnings, fmt.Sprintf("ignoring the unknown variable %s; the nearest is %s", name, setting.Nearest(name, known)))
		}
	}
	if len(injected) > 0 {
		warnings = append(warnings, "ignoring variables that look like a Kubernetes Service's: "+strings.Join(injected, ", "))
	}
	return warnings
}

func (c Config) readsSecretFrom(variable string) bool {
	return slices.ContainsFunc(c.Sinks, func(url string) bool { return strings.Contains(url+"&", "-env="+variable+"&") })
}
