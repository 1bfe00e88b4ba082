package generated

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// kind says how a function's result can be recognised and checked.
type kind int

const (
	// random is text that nothing but its place tells from any other.
	random kind = iota
	// salted differs on each call, but can be checked against its arguments.
	salted
	privateKey
	certificate
	clock
	// sum is a hash. It is the same on each call, and is watched only to see what goes into it.
	sum
)

var kindOf = map[string]kind{
	"randAlphaNum": random, "randAlpha": random, "randAscii": random, "randNumeric": random,
	"randBytes": random, "randInt": random, "uuidv4": random, "shuffle": random,
	"bcrypt": salted, "htpasswd": salted, "encryptAES": salted,
	"genPrivateKey": privateKey,
	"genCA":         certificate, "genSelfSignedCert": certificate, "genSignedCert": certificate,
	"genCAWithKey": certificate, "genSelfSignedCertWithKey": certificate, "genSignedCertWithKey": certificate,
	"now":     clock,
	"sha1sum": sum, "sha256sum": sum, "sha512sum": sum, "adler32sum": sum,
}

// Functions names those of Sprig's that this package must be given.
func Functions() []string { return append(slices.Collect(maps.Keys(kindOf)), "decryptAES") }

// value is a function's result as text. Only a certificate has a key.
type value struct{ text, key string }

// sprigCertificate converts to and from the type that Sprig does not export.
type sprigCertificate struct{ Cert, Key string }

// id finds a call again in another render of the same input.
type id struct {
	function string
	nth      int
}

// pass is one render, with the calls that it made.
type pass struct {
	Output
	calls  []*call
	byID   map[id]*call
	fields [][]field
}

func (p *pass) generates() bool {
	return slices.ContainsFunc(p.calls, func(c *call) bool { return c.kind() != sum })
}

// render runs the template, and has answer give each call's result.
func (e *engine) render(answer func(*call) (value, error)) (*pass, error) {
	p := &pass{byID: map[id]*call{}}
	funcs := template.FuncMap{}
	for function := range kindOf {
		made, signature := 0, reflect.TypeOf(e.sprig[function])
		funcs[function] = reflect.MakeFunc(signature, func(in []reflect.Value) []reflect.Value {
			// A render has one time, however often it asks.
			c := p.byID[id{function, made}]
			if c == nil {
				c = &call{id: id{function, made}, args: argumentsOf(in)}
				give := answer
				if c.kind() == sum {
					give = e.generate
				}
				var err error
				if c.result, err = give(c); err != nil {
					panic(err) // The template reports it as the function's error.
				}
				p.calls, p.byID[c.id] = append(p.calls, c), c
			}
			if c.kind() != clock {
				made++
			}
			return c.result.as(signature)
		}).Interface()
	}
	var err error
	p.Output, err = e.run(funcs)
	return p, err
}

func argumentsOf(in []reflect.Value) []any {
	args := make([]any, len(in))
	for i, arg := range in {
		if args[i] = arg.Interface(); arg.Kind() == reflect.Struct {
			args[i] = valueOf(arg)
		}
	}
	return args
}

func valueOf(v reflect.Value) value {
	if at, ok := v.Interface().(time.Time); ok {
		return value{text: at.Format(time.RFC3339Nano)}
	}
	if v.Kind() == reflect.Struct {
		return value{v.FieldByName("Cert").String(), v.FieldByName("Key").String()}
	}
	return value{text: fmt.Sprint(v.Interface())}
}

// as returns the value as a function with that signature would. What does not
// parse was refused before it became a value.
func (v value) as(signature reflect.Type) []reflect.Value {
	var result any = v.text
	switch wanted := signature.Out(0); {
	case wanted == reflect.TypeFor[time.Time]():
		result, _ = time.Parse(time.RFC3339Nano, v.text)
	case wanted.Kind() == reflect.Int:
		result, _ = strconv.Atoi(v.text)
	case wanted.Kind() == reflect.Struct:
		result = sprigCertificate{v.text, v.key}
	}
	out := []reflect.Value{reflect.ValueOf(result).Convert(signature.Out(0))}
	if signature.NumOut() > 1 {
		out = append(out, reflect.Zero(signature.Out(1)))
	}
	return out
}

// generate gives what Sprig gives, but one time for all renders: clockSkew is counted from it.
func (e *engine) generate(c *call) (value, error) {
	if c.kind() == clock {
		return valueOf(reflect.ValueOf(e.now)), nil
	}
	return e.invoke(c.function, c.args...)
}

func (e *engine) invoke(function string, args ...any) (value, error) {
	f := reflect.ValueOf(e.sprig[function])
	in := make([]reflect.Value, len(args))
	for i, arg := range args {
		if v, ok := arg.(value); ok {
			arg = sprigCertificate{v.text, v.key}
		}
		in[i] = reflect.ValueOf(arg).Convert(f.Type().In(i))
	}
	out := f.Call(in)
	if err, failed := out[len(out)-1].Interface().(error); failed {
		return value{}, err
	}
	return valueOf(out[0]), nil
}

// standIn gives a result of the right form, but spends no time on RSA or on a slow hash.
func (e *engine) standIn(c *call) (value, error) {
	switch {
	case c.function == "genPrivateKey":
		return e.invoke(c.function, "ecdsa")
	case c.kind() == certificate && !strings.HasSuffix(c.function, withKey):
		key, err := e.invoke("genPrivateKey", "ecdsa")
		if err != nil {
			return value{}, err
		}
		return e.invoke(c.function+withKey, append(slices.Clip(c.args), key.text)...)
	case c.function == "bcrypt" || c.function == "htpasswd":
		prefix, password := c.hashed()
		if hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost); err == nil {
			return value{text: prefix + string(hash)}, nil
		}
	}
	return e.generate(c)
}

// clockSkew sets a time apart in every field of a date.
const clockSkew = 400*24*time.Hour + time.Hour + time.Minute + time.Second + time.Millisecond

// characterwise are the functions that draw each character by itself.
var characterwise = []string{"randAlphaNum", "randAlpha", "randAscii", "randNumeric"}

// otherThan gives a stand-in that differs from one given before, if the function has another.
func (e *engine) otherThan(c *call, before value) (v value, err error) {
	if c.kind() == clock {
		return valueOf(reflect.ValueOf(e.now.Add(clockSkew))), nil
	}
	for range 64 {
		drawn, err := e.standIn(c)
		if err != nil || !slices.Contains(characterwise, c.function) && drawn != before {
			return drawn, err
		}
		// Every character is to differ, in either case: a template may use just one, and lower it.
		text, alike := []byte(cmp.Or(v.text, drawn.text)), false
		for i := range min(len(text), len(before.text), len(drawn.text)) {
			if strings.EqualFold(string(text[i:i+1]), before.text[i:i+1]) {
				text[i], alike = drawn.text[i], true
			}
		}
		if v = (value{string(text), drawn.key}); !alike {
			break
		}
	}
	return v, nil
}

// hashed returns what stands before the hash of bcrypt or htpasswd, and the password.
func (c *call) hashed() (prefix, password string) {
	if c.function == "htpasswd" {
		prefix = fmt.Sprint(c.args[0], ":")
	}
	return prefix, fmt.Sprint(c.args[len(c.args)-1])
}

// arguments gives Call.Arguments.
func (c *call) arguments() string {
	switch {
	case c.kind() == salted:
		user, _ := c.hashed()
		return user
	case c.kind() == certificate:
		return fmt.Sprint(requestOf(c).days)
	case c.function == "shuffle":
		return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, c.args...)))
	}
	return fmt.Sprint(c.args...)
}
