package main

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// byteSize is a flag that takes a number of bytes, with or without a unit.
type byteSize int

var byteUnits = map[string]float64{
	"": 1, "b": 1, "k": 1e3, "m": 1e6, "g": 1e9, "kb": 1e3, "mb": 1e6, "gb": 1e9,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
}

func (b *byteSize) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	number := strings.TrimRight(text, "bkmgi")
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if n *= byteUnits[text[len(number):]]; err == nil && n >= 1 && n < math.MaxInt {
		*b = byteSize(n)
		return nil
	}
	return errors.New("it must be a size above zero, such as 500MiB or 2GB")
}

func (b *byteSize) String() string { return strconv.Itoa(int(*b)) }

func (*byteSize) Type() string { return "size" }
