package values

import (
	"bytes"
	"errors"
	"math"
	"math/bits"
	"strconv"
)

var (
	// ErrNotWhole is the cause for a value that is no integer.
	ErrNotWhole   = errors.New("is not a whole number")
	errOutOfRange = errors.New("is out of the column's range")
)

// decimal is a number in parts, none of them rounded.
type decimal struct {
	negative                  bool
	whole, fraction, exponent []byte
}

func cutDigits(text []byte) (digits, rest []byte) {
	count := 0
	for count < len(text) && isDigit(text[count]) {
		count++
	}
	return text[:count], text[count:]
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

// parse takes JSON's numbers, and also +5, 05 and 5., which a string may hold.
func (d *decimal) parse(text []byte) (ok bool) {
	d.negative, text = cutSign(text)
	d.whole, text = cutDigits(text)
	if len(text) > 0 && text[0] == '.' {
		d.fraction, text = cutDigits(text[1:])
	}
	if len(text) > 0 && text[0]|0x20 == 'e' {
		d.exponent = text[1:]
		_, unsigned := cutSign(d.exponent)
		digits, rest := cutDigits(unsigned)
		return len(d.whole) > 0 && len(digits) > 0 && len(rest) == 0
	}
	return len(d.whole) > 0 && len(text) == 0
}

// magnitude works on the digits, since a float would round 2^53 + 1, and a big
// number would take for ever over 1e999999999.
func (d *decimal) magnitude() (uint64, error) {
	beforePoint := int64(len(d.whole))
	if d.exponent != nil {
		shift, _ := strconv.ParseInt(string(d.exponent), 10, 32) // too large a one comes back clamped
		beforePoint += shift
	}
	var sum uint64
	for _, digits := range [...][]byte{d.whole, d.fraction} {
		for _, digit := range digits {
			beforePoint--
			if beforePoint < 0 {
				if digit != '0' {
					return 0, ErrNotWhole
				}
				continue
			}
			high, low := bits.Mul64(sum, 10)
			sum = low + uint64(digit-'0')
			if high != 0 || sum < low {
				return 0, errOutOfRange
			}
		}
	}
	for ; beforePoint > 0 && sum > 0; beforePoint-- {
		if sum > math.MaxUint64/10 {
			return 0, errOutOfRange
		}
		sum *= 10
	}
	return sum, nil
}

// largest returns the magnitude of an Integer's limit on that side of zero.
func (t Type) largest(negative bool) uint64 {
	switch {
	case t.Unsigned && negative:
		return 0
	case t.Unsigned:
		return math.MaxUint64 >> (64 - t.Bits)
	case negative:
		return 1 << (t.Bits - 1)
	}
	return 1<<(t.Bits-1) - 1
}

func (v *Value) parseInteger(t Type, quoted bool) error {
	var number decimal
	// The string "12e4" is as likely to be a hexadecimal ID as a number.
	if !number.parse(v.Text) || quoted && number.exponent != nil {
		if v.parseTrueOrFalse() || mayBeNumber(v.Text) {
			return nil
		}
		return ErrNotWhole
	}
	magnitude, err := number.magnitude()
	if err != nil {
		return err
	}
	if magnitude > t.largest(number.negative) {
		return errOutOfRange
	}
	v.Form, v.Int = IsInt, int64(magnitude)
	var sign []byte
	if number.negative {
		v.Int, sign = -v.Int, v.Text[:1:1]
	}
	if len(v.Text) > len(sign)+len(number.whole) {
		v.Text = strconv.AppendUint(sign, magnitude, 10)
	}
	return nil
}

func (v *Value) parseNumber() error {
	var number decimal
	switch {
	case number.parse(v.Text):
		v.Form = IsDecimal
	case !mayBeNumber(v.Text):
		return errNotNumber
	}
	return nil
}

// mayBeNumber lets through what some database reads: " 5", .5, 0x1F, 1_000, NaN.
func mayBeNumber(text []byte) bool {
	_, text = cutSign(bytes.TrimSpace(text))
	text = bytes.TrimSpace(text)
	return len(text) > 0 && (isDigit(text[0]) || text[0] == '.') || hasPrefixFold(text, []byte("nan")) || hasPrefixFold(text, []byte("inf"))
}
