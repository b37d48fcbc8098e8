package catalog

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// randomDefinition draws from few names, so that keys collide and deletions cascade.
func randomDefinition(rng *rand.Rand) (d Definition, key string) {
	name := func() string { return []string{"", "a", "b"}[rng.IntN(3)] }
	v, x, y, text := name(), name(), name(), strings.Repeat(fmt.Sprint(rng.IntN(10)), 1+rng.IntN(400))
	switch rng.IntN(8) {
	case 0:
		return VHost{Name: x, Description: text}, "vhost/" + x
	case 1:
		return User{Name: x, HashAlgorithm: text}, "user/" + x
	case 2:
		return Permission{VHost: v, User: x, Read: text}, "permission/" + v + "/" + x
	case 3:
		return TopicPermission{VHost: v, User: x, Exchange: y, Read: text}, "topic/" + v + "/" + x + "/" + y
	case 4:
		return Exchange{VHost: v, Name: x, Type: text}, "exchange/" + v + "/" + x
	case 5:
		return Queue{VHost: v, Name: x, ID: rng.Uint64()}, "queue/" + v + "/" + x
	case 6:
		return Binding{VHost: v, Source: x, Key: y}, "binding/" + v + "/" + x + "/" + y
	}
	return Parameter{v, x, y, []byte(text)}, "parameter/" + v + "/" + x + "/" + y
}

func belongsTo(d, owner Definition) bool {
	is := func(field, name string) bool {
		value := reflect.ValueOf(d).FieldByName(field)
		return value.IsValid() && value.String() == name
	}
	switch owner := owner.(type) {
	case User:
		return is("User", owner.Name)
	case VHost:
		_, isParameter := d.(Parameter)
		return is("VHost", owner.Name) && (owner.Name != "" || !isParameter)
	}
	return false
}

func TestAgreesWithNaiveModel(t *testing.T) {
	rng, c, model := rand.New(rand.NewPCG(1, 1)), open(t, nil), map[string]Definition{}
	for step := range 2000 {
		d, key := randomDefinition(rng)
		if rng.IntN(4) > 0 {
			putAll(t, c, d)
			model[key] = d
		} else {
			must(t, c.Apply(Delete(d)))
			for other, held := range model {
				if other == key || belongsTo(held, d) {
					delete(model, other)
				}
			}
		}
		if got := len(everything(c)); got != len(model) {
			t.Fatalf("step %d, on %s: %d definitions, want %d", step, key, got, len(model))
		}
		for _, want := range model {
			got, _ := Get(c, want)
			wantEqual(t, got, want)
		}
	}
	for _, d := range slices.Backward(everything(c)) {
		must(t, c.Apply(Delete(d)))
	}
	wantEqual(t, []int{int(c.state.size), len(c.state.tables), len(c.state.grants)}, []int{0, 0, 0})
}

func TestKeysThatDifferNeverTie(t *testing.T) {
	ascending := []string{"", "\x00", "\x00\x00", "\x09", "\x02aa", "\x01b", "\x01b\x01a"}
	for i, a := range ascending {
		for j, b := range ascending {
			if got := compareFields(a, b); got != cmp.Compare(i, j) {
				t.Errorf("compareFields(%q, %q) = %d", a, b, got)
			}
		}
	}
}
