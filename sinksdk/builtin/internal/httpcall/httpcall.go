// Package httpcall is what the sinks that speak HTTP share.
package httpcall

import (
	"net/http"
	"strconv"
	"time"
)

// RetryAfter returns the wait that a 429 or 503 asks for, in seconds or by date.
func RetryAfter(reply *http.Response) (wait time.Duration, asked bool) {
	if reply.StatusCode != http.StatusTooManyRequests && reply.StatusCode != http.StatusServiceUnavailable {
		return 0, false
	}
	value := reply.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if until, err := http.ParseTime(value); err == nil {
		// By the server's clock if it tells it, since ours may differ.
		now, err := http.ParseTime(reply.Header.Get("Date"))
		if err != nil {
			now = time.Now()
		}
		wait = until.Sub(now)
	}
	// No wait at all would be a busy loop; ordinary backoff is better.
	return max(wait, 0), wait > 0
}
