package recordjson

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestEscapes(t *testing.T) {
	const text, want = "a\"\\/\n\r\t\x00\x1f\x7fé<", `a\"\\/\n\r\t\u0000\u001f` + "\x7fé<"
	if got := appendEscaped(nil, []byte(text)); string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnyPayloadReadsBackEqual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\x00", `"`, "\xff"})).Draw(t, "unit")
		payload := strings.Repeat(unit, rapid.IntRange(1, 300).Draw(t, "count"))
		var got struct {
			Text   string `json:"payload"`
			Binary []byte `json:"payload_base64"`
		}
		object := new(Encoder).Append(nil, [16]byte{}, time.Now(), []byte(payload))
		if err := json.Unmarshal(object, &got); err != nil || got.Text+string(got.Binary) != payload {
			t.Fatalf("%v: %s", err, object)
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	payload := []byte(`{"id":1,"at":"2026-01-01T00:00:00.000Z","type":"order.created","customer":"customer-123456","amount":19.90,"page":{"path":"/products/1"}}`)
	var encoder Encoder
	var line []byte
	b.SetBytes(int64(len(payload)))
	for b.Loop() {
		line = encoder.Append(line[:0], [16]byte{}, time.Time{}, payload)
	}
}
