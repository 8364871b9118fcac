package file

import (
	"errors"
	"os"
	"testing"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
)

func appendTo(t *testing.T, path, text string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	expect.NoError(t, err)
	_, err = file.WriteString(text)
	expect.NoError(t, errors.Join(err, file.Close()))
}

func TestTheUsersOwnLinesAreKept(t *testing.T) {
	r := newRig(t)
	appendTo(t, r.path, "before, unfinished")
	expect.NoError(t, r.start())
	expect.NoError(t, r.write(0, 1))
	appendTo(t, r.path, "while running\n")
	expect.NoError(t, r.write(1, 2))
	r.kill()
	appendTo(t, r.path, "after a kill\n")
	expect.NoError(t, r.start())
	expect.NoError(t, r.write(0, 3))
	wantContent(t, r.path, "before, unfinished\na\nwhile running\nb\nafter a kill\nc\n")
}

func TestRecoveryCutsOnlyTheSinksOwnBytes(t *testing.T) {
	// Writing over the file keeps its inode, as deleting it and reusing the number does.
	for name, content := range map[string]string{
		"another file in the same inode":  "mine, all\n",
		"lines after a torn line":         "a\nb\ncthe user's own\n",
		"lines in place of the write":     "a\nb\nown\n",
		"shorter than the write's offset": "x\n",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.killInWrite()
			expect.NoError(t, os.WriteFile(r.path, []byte(content), 0o600))
			expect.NoError(t, r.start())
			expect.NoError(t, r.write(2, 4))
			wantContent(t, r.path, content+"c\nd\n")
			r.wantWarnings(1, "nothing is cut")
		})
	}
}

func TestRecoveryLeavesALookalikeFileAlone(t *testing.T) {
	r := newRig(t)
	r.killInWrite()
	appendTo(t, r.path+".new", "a\nb\nc\n")
	expect.NoError(t, os.Rename(r.path+".new", r.path))
	expect.NoError(t, r.start())
	wantContent(t, r.path, "a\nb\nc\n")
}

func TestRotationWhileRunning(t *testing.T) {
	for name, rotate := range map[string]func(path string) error{
		"rename": func(path string) error { return os.Rename(path, path+".1") },
		"rename and create": func(path string) error {
			return errors.Join(os.Rename(path, path+".1"), os.WriteFile(path, nil, 0o600))
		},
		"copy and truncate": func(path string) error {
			content, err := os.ReadFile(path)
			return errors.Join(err, os.WriteFile(path+".1", content, 0o600), os.Truncate(path, 0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			expect.NoError(t, r.start())
			expect.NoError(t, r.write(0, 2))
			expect.NoError(t, rotate(r.path))
			expect.NoError(t, r.write(2, 4))
			expect.NoError(t, r.start())
			expect.NoError(t, r.write(0, 6))
			wantContent(t, r.path+".1", "a\nb\n")
			wantContent(t, r.path, "c\nd\ne\nf\n")
		})
	}
}

func TestRotationAfterACrashMendsTheRenamedFile(t *testing.T) {
	r := newRig(t)
	r.killInWrite()
	expect.NoError(t, errors.Join(os.Truncate(r.path, 7), os.Rename(r.path, r.path+".1")))
	expect.NoError(t, r.start())
	expect.NoError(t, r.write(0, 6))
	wantContent(t, r.path+".1", "a\nb\n")
	wantContent(t, r.path, "c\nd\ne\nf\n")
}

func TestLinesWrittenToADeletedFileAreNotDelivered(t *testing.T) {
	r := newRig(t)
	expect.NoError(t, r.start())
	r.flush = func(*os.File) error { return os.RemoveAll(r.path) }
	wantError(t, r.write(0, 2), "was deleted")
	r.flush = nil
	expect.NoError(t, errors.Join(r.Close(), r.Open(t.Context())))
	expect.NoError(t, r.write(0, 2))
	wantContent(t, r.path, "a\nb\n")
}
