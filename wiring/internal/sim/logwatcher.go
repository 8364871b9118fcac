package sim

import (
	"fmt"
	"strings"

	"go.uber.org/zap/zapcore"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// logWatcher reads the server's log, as an operator would, for reports of damage.
type logWatcher struct {
	life   *life
	fields []zapcore.Field
}

func (logWatcher) Enabled(level zapcore.Level) bool { return level >= zapcore.WarnLevel }

func (logWatcher) Sync() error { return nil }

func (c logWatcher) With(fields []zapcore.Field) zapcore.Core {
	return logWatcher{c.life, append(c.fields[:len(c.fields):len(c.fields)], fields...)}
}

func (c logWatcher) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) || c.life.process.IsDead() {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c logWatcher) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	l, encoder := c.life, zapcore.NewMapObjectEncoder()
	for _, field := range append(fields[:len(fields):len(fields)], c.fields...) {
		field.AddTo(encoder)
	}
	text := func(key string) string { return fmt.Sprint(encoder.Fields[key]) }
	if strings.Contains(text("error"), errStagePanic.Error()) {
		l.disk.Notef("%s: %s", entry.Level, text("error"))
		return nil
	}
	l.disk.Notef("%s: %s %v", entry.Level, entry.Message, encoder.Fields)
	if text("error") == wab.ErrAtCap.Error() {
		l.locked(func() { l.coverage.seen[sawCap]++ })
	}
	if entry.Level < zapcore.ErrorLevel {
		return nil
	}
	first, err := sinksdk.ParseID(text("first"))
	last, _ := sinksdk.ParseID(text("last"))
	if err != nil {
		l.failf(recoversUnattended, "the server logged an error: %s: %s", entry.Message, text("error"))
		return nil
	}
	l.locked(func() {
		l.reported = append(l.reported, idRange{first, last})
		l.coverage.seen[sawDamageReport]++
	})
	return nil
}
