// Package migrate moves a weir installation to Penstock: it converts the
// settings, and imports the records that weir has not delivered.
package migrate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const variablePrefix = "WEIR_"

// variableKeys are the variables that are not named after their key.
var variableKeys = map[string]string{
	"WEIR_TLS_CERT": "tls_cert_path", "WEIR_TLS_KEY": "tls_key_path", "WEIR_TLS_CLIENT_CA": "tls_client_ca_path",
}

// WeirConfig is weir's settings, by their keys under [server].
type WeirConfig struct {
	values map[string]weirValue
	// strays are keys and tables outside [server].
	strays []string
}

type weirValue struct {
	text string
	// source is the key or variable as the user wrote it.
	source string
}

// ReadWeirConfig reads the content of a weir.toml, and lets WEIR_* entries of
// environ override it, as weir does.
func ReadWeirConfig(content []byte, environ []string) (WeirConfig, error) {
	w, err := parseWeirTOML(content)
	if err != nil {
		return WeirConfig{}, err
	}
	for _, entry := range environ {
		name, text, _ := strings.Cut(entry, "=")
		if key, ours := strings.CutPrefix(name, variablePrefix); ours && text != "" {
			key = cmp.Or(variableKeys[name], key)
			w.values[strings.ToLower(key)] = weirValue{text, name}
		}
	}
	return w, nil
}

func parseWeirTOML(content []byte) (WeirConfig, error) {
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return WeirConfig{}, err
	}
	var document struct {
		Server map[string]any `toml:"server"` // kept as text, like the variables
	}
	w := WeirConfig{values: map[string]weirValue{}}
	err = toml.NewDecoder(bytes.NewReader(content)).DisallowUnknownFields().Decode(&document)
	// The decoder's own words are left out, since they may quote a password.
	if outside, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		for _, stray := range outside.Errors {
			w.strays = append(w.strays, strings.Join(stray.Key(), "."))
		}
	} else if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := syntax.Position()
		return WeirConfig{}, fmt.Errorf(`line %d, column %d is not valid; write each setting once under [server], as key = "value", with plain quotes and spaces`, line, column)
	} else if err != nil {
		return WeirConfig{}, errors.New(`it is not valid; write each setting once under [server], as key = "value"`)
	}
	if len(document.Server) == 0 && len(w.strays) > 0 {
		return WeirConfig{}, fmt.Errorf("it has %q but nothing under [server], where weir's settings are", w.strays[0])
	}
	for key, value := range document.Server {
		w.values[key] = weirValue{fmt.Sprint(value), key}
	}
	return w, nil
}

// IsEmpty reports whether neither the file nor a variable sets anything.
func (w WeirConfig) IsEmpty() bool { return len(w.values) == 0 }

// Socket returns weir's socket if the settings name it.
func (w WeirConfig) Socket() string { return w.values["socket_path"].text }

// unread is weir's settings during a conversion. Each is taken once, so those
// that are left have no equivalent.
type unread struct {
	values map[string]weirValue
	errs   []error
}

func (u *unread) take(key string) weirValue {
	value := u.values[key]
	delete(u.values, key)
	value.text = strings.TrimSpace(value.text)
	return value
}

func (u *unread) text(key, otherwise string) string {
	return cmp.Or(u.take(key).text, otherwise)
}

func (u *unread) number(key string) (number int64, given bool) {
	value := u.take(key)
	if value.source == "" {
		return 0, false
	}
	number, err := strconv.ParseInt(value.text, 10, 64)
	if err != nil || number < 0 {
		u.errs = append(u.errs, fmt.Errorf("%s: %q is not a whole number of 0 or more", value.source, value.text))
		return 0, false
	}
	return number, true
}

// choice returns the first of the choices if the key is not set.
func (u *unread) choice(key string, choices ...string) string {
	value := u.take(key)
	text := strings.ToLower(value.text)
	if slices.Contains(choices, text) {
		return text
	}
	if text != "" {
		u.errs = append(u.errs, fmt.Errorf("%s: %q is none of %s", value.source, value.text, strings.Join(choices, ", ")))
	}
	return choices[0]
}
