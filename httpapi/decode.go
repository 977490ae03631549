package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/service"
)

// A JSON library's own binding is too forgiving for locks. It reads null as
// "not given", so that an unset variable in a script silently turns a session's
// claim into one of its own, or a request that is safe to repeat into one that
// is not. These functions bind the library's tokens to the types in api, refuse
// all that is doubtful, and name the field.

// neverEmpty lists the fields where "" would be read as "not given".
var neverEmpty = []string{"id", "session", "owner", "mode", "lock"}

var (
	decoders   = sync.Pool{New: func() any { return new(jsontext.Decoder) }}
	fieldNames sync.Map // reflect.Type to []string
)

// namesOf returns the JSON names of a struct's fields, in order.
func namesOf(t reflect.Type) []string {
	if names, ok := fieldNames.Load(t); ok {
		return names.([]string)
	}
	names := make([]string, t.NumField())
	for i := range names {
		names[i], _, _ = strings.Cut(t.Field(i).Tag.Get("json"), ",")
	}
	fieldNames.Store(t, names)
	return names
}

// notAField follows the quoted name in each refusal of an unknown field.
const notAField = " is not a field of this request"

func isUnknownField(err *api.Error) bool {
	return strings.HasPrefix(err.Message, strconv.Quote(err.Field)+notAField)
}

func unknownField(name string, known []string) *api.Error {
	const longestShown = 64
	name = fmt.Sprintf("%.*s", longestShown, name)
	known = slices.DeleteFunc(slices.Clone(known), func(name string) bool { return name == "-" })
	hint := ", which has none"
	if len(known) > 0 {
		hint = "; the fields are " + strings.Join(known, ", ")
	}
	if meant := strings.ToLower(name) + "_ms"; slices.Contains(known, meant) {
		hint = "; use " + meant + ", in milliseconds"
	}
	return &api.Error{Code: api.CodeInvalid, Field: name, Message: strconv.Quote(name) + notAField + hint}
}

func decodeJSON(body []byte, into any, options ...jsontext.Options) *api.Error {
	if len(bytes.TrimSpace(body)) == 0 {
		return service.Refusal(api.CodeInvalid, "the body is empty: send a JSON object, with the fields %s", strings.Join(namesOf(reflect.TypeOf(into).Elem()), ", "))
	}
	d := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(d)
	d.Reset(bytes.NewBuffer(body), options...)
	if err := decodeValue(d, "", reflect.ValueOf(into).Elem()); err != nil {
		return err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return service.Refusal(api.CodeInvalid, "the body must be one JSON object, but more follows it; /v1/batch takes several calls")
	}
	return nil
}

// decodeValue reads the field's value, or for "" the whole body.
func decodeValue(d *jsontext.Decoder, field string, into reflect.Value) *api.Error {
	into = allocate(into)
	if into.Type() == reflect.TypeFor[jsontext.Value]() {
		text, err := d.ReadValue()
		if err != nil {
			return malformed(field, err)
		}
		into.SetBytes(text.Clone())
		return nil
	}
	token, err := d.ReadToken()
	if err != nil {
		return malformed(field, err)
	}
	switch kind := token.Kind(); into.Kind() {
	case reflect.Struct:
		if kind != '{' && field == "" {
			return service.Refusal(api.CodeInvalid, "the body must be a JSON object, with the fields %s", strings.Join(namesOf(into.Type()), ", "))
		} else if kind != '{' {
			return wrongKind(field, "an object", kind)
		}
		return decodeObject(d, into)
	case reflect.Slice:
		if kind != '[' {
			return wrongKind(field, "a list", kind)
		}
		return decodeList(d, field, into)
	case reflect.String:
		if kind != '"' {
			return wrongKind(field, "a string", kind)
		}
		if into.SetString(token.String()); into.Len() == 0 && slices.Contains(neverEmpty, field) {
			return service.Invalid(field, "must not be empty")
		}
		return nil
	default:
		if kind != '0' {
			return wrongKind(field, "a whole number", kind)
		}
		return setNumber(field, token.String(), into)
	}
}

func allocate(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		return v.Elem()
	}
	return v
}

func decodeObject(d *jsontext.Decoder, into reflect.Value) *api.Error {
	names := namesOf(into.Type())
	for {
		token, err := d.ReadToken()
		if err != nil {
			return malformed("", err)
		}
		if token.Kind() == '}' {
			return nil
		}
		i := slices.Index(names, token.String())
		if i < 0 {
			return unknownField(token.String(), names)
		}
		field := into.Field(i)
		// The table of calls says into which of api.Call's fields a name decodes.
		if call, isCall := into.Addr().Interface().(*api.Call); isCall {
			kind := service.KindNamed(names[i])
			if kind == nil {
				return unknownField(names[i], names)
			}
			field = reflect.ValueOf(kind.NewRequest(call)).Elem()
		}
		if err := decodeValue(d, names[i], field); err != nil {
			return err
		}
	}
}

func decodeList(d *jsontext.Decoder, field string, into reflect.Value) *api.Error {
	into.Set(reflect.MakeSlice(into.Type(), 0, 0))
	for n := 0; d.PeekKind() != ']'; n++ {
		if n == api.MaxBatchCalls && field == "calls" {
			return service.Invalid(field, fmt.Sprintf("must list at most %d calls", api.MaxBatchCalls))
		}
		into.Grow(1)
		into.SetLen(n + 1)
		if err := decodeValue(d, field, into.Index(n)); err != nil {
			return err
		}
	}
	if _, err := d.ReadToken(); err != nil {
		return malformed(field, err)
	}
	return nil
}

func wrongKind(field, want string, got jsontext.Kind) *api.Error {
	names := map[jsontext.Kind]string{'n': "null", 't': "true", 'f': "false", '"': "a string", '0': "a number", '{': "an object", '[': "a list"}
	return service.Invalid(field, fmt.Sprintf("must be %s, not %s", want, names[got]))
}

func malformed(field string, err error) *api.Error {
	cause := err
	syntax, located := errors.AsType[*jsontext.SyntacticError](err)
	if located {
		cause = fmt.Errorf("%w, at byte %d", syntax.Err, syntax.ByteOffset)
	}
	switch {
	case located && errors.Is(err, jsontext.ErrDuplicateName):
		return service.Invalid(syntax.JSONPointer.LastToken(), "is given twice")
	case field != "":
		return service.Invalid(field, fmt.Sprintf("is not valid JSON in UTF-8: %v", cause))
	}
	return service.Refusal(api.CodeInvalid, "the body is not valid JSON in UTF-8: %v", cause)
}

// setNumber takes 30000.0 and 3e4 too, which is how some languages write a
// whole number.
func setNumber(field, text string, into reflect.Value) *api.Error {
	const longest = 40
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		exact, _, err := big.ParseFloat(fmt.Sprintf("%.*s", longest, text), 10, 256, big.ToNearestEven)
		if err != nil || len(text) > longest || !exact.IsInt() {
			return service.Invalid(field, "must be a whole number")
		}
		var accuracy big.Accuracy
		if n, accuracy = exact.Int64(); accuracy != big.Exact {
			return service.Invalid(field, "is far out of range")
		}
	}
	switch {
	case into.CanInt():
		into.SetInt(n)
	case n < 0:
		return service.Invalid(field, "must not be negative")
	default:
		into.SetUint(uint64(n))
	}
	return nil
}

// decodeQuery takes an empty value as not given, as a form would send it.
func decodeQuery(query url.Values, into any) *api.Error {
	fields, names := reflect.ValueOf(into).Elem(), namesOf(reflect.TypeOf(into).Elem())
	for _, name := range slices.Sorted(maps.Keys(query)) {
		i, values := slices.Index(names, name), query[name]
		switch {
		case i < 0:
			return unknownField(name, names)
		case len(values) > 1:
			return service.Invalid(name, "is given twice")
		case values[0] == "":
		case fields.Field(i).Kind() == reflect.String:
			fields.Field(i).SetString(values[0])
		default:
			if err := setNumber(name, strings.TrimSpace(values[0]), allocate(fields.Field(i))); err != nil {
				return err
			}
		}
	}
	return nil
}
