package kube

import (
	"encoding/binary"
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is an encoded protobuf message.
type message []byte

// protoFields maps field numbers to what is dropped inside them; nil drops the whole field.
type protoFields map[protowire.Number]protoFields

// all yields the content of each string or message field with this number, up to anything malformed.
func (m message) all(want protowire.Number) iter.Seq[message] {
	return func(yield func(message) bool) {
		for rest := m; len(rest) > 0; {
			number, kind, length := protowire.ConsumeField(rest)
			if length < 0 {
				return
			}
			if number == want && kind == protowire.BytesType && !yield(content(rest)) {
				return
			}
			rest = rest[length:]
		}
	}
}

// first returns the content of a string or message field, or nil.
func (m message) first(number protowire.Number) message {
	for found := range m.all(number) {
		return found
	}
	return nil
}

// appendWithout appends the message without some fields. It leaves what is malformed for a decoder to refuse.
func (m message) appendWithout(out []byte, drop protoFields) []byte {
	for len(m) > 0 {
		number, kind, length := protowire.ConsumeField(m)
		if length < 0 {
			return append(out, m...)
		}
		if inner, listed := drop[number]; !listed || kind != protowire.BytesType {
			out = append(out, m[:length]...)
		} else if inner != nil {
			out = protowire.AppendTag(out, number, kind)
			start := len(out)
			out = content(m).appendWithout(out, inner)
			// The length goes before the content, and is known only now.
			var size [binary.MaxVarintLen64]byte
			out = slices.Insert(out, start, protowire.AppendVarint(size[:0], uint64(len(out)-start))...)
		}
		m = m[length:]
	}
	return out
}

// content returns what is in the string or message field at the start of m.
func content(m message) message {
	_, _, tag := protowire.ConsumeTag(m)
	value, _ := protowire.ConsumeBytes(m[tag:])
	return value
}
