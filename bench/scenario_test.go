package bench

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func saved(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// planned returns the rounds, and each load's name and settings.
func planned(t *testing.T, args ...string) (rounds int, lines []string) {
	t.Helper()
	var o options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.register(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	loads, err := o.selectLoads(flags)
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range loads {
		lines = append(lines, l.Name+": "+o.settings.asFlags(l))
	}
	return o.rounds, lines
}

func TestAScenarioHoweverItIsSaved(t *testing.T) {
	file, err := os.ReadFile("testdata/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	clean := string(file)
	want := []string{
		"latency: --load latency --duration 10s --warmup 1s --publishers 1 --consumers 1 --queues 1 --size 16 --window 1",
		"orders: --load durable --duration 10s --warmup 1s --publishers 4 --consumers 1 --queues 1 --size 1024 --rate 20000 --window 5000 " +
			"--confirms 1000 --prefetch 1000 --ack-every 100 --persistent --queue-type quorum --queue-arg x-max-length=1000000",
		"prices: --load fanout --duration 10s --warmup 1s --publishers 1 --consumers 1 --queues 20 --size 1024 --window 2000 --unbatched",
	}
	for name, text := range map[string]string{
		"clean":    clean,
		"Windows":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":   "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"pasted":   strings.ReplaceAll(clean, " ", "\u00a0"),
		"markers":  "---\n" + clean + "---\n",
		"spelling": strings.NewReplacer("queue-type", "Queue_Type", "durable", "Durable", "20000", "20_000", "s: 20", "s: 020", "true", "yes").Replace(clean),
	} {
		if rounds, got := planned(t, "--scenario", saved(t, text)); rounds != 3 || !slices.Equal(got, want) {
			t.Errorf("%s: got %d rounds of\n%s", name, rounds, strings.Join(got, "\n"))
		}
	}
}

func TestFlagsOutrankALoadWhichOutranksTheScenario(t *testing.T) {
	path := saved(t, "loads:\n- {load: durable, size: 200, window: 20, persistent: no, confirms: 0}\n- small\nsize: 100\nwindow: 10\nrounds: 9")
	rounds, got := planned(t, "--scenario", path, "--window", "30", "--rounds", "2")
	if rounds != 2 || !strings.Contains(got[0], "--size 200 --window 30") || !strings.Contains(got[1], "--size 100 --window 30") {
		t.Errorf("got %d rounds of %q", rounds, got)
	}
	if _, again := planned(t, strings.Fields(got[0])[1:]...); again[0] != got[0] || !strings.Contains(got[0], "--persistent=false") {
		t.Errorf("the flags of %q give %q", got[0], again)
	}
}

func TestScenarioMistakesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing":                        "is empty",
		"- small":                          `line 1: expected lines of "key: value"`,
		"size: 20":                         `needs a list under "loads:"`,
		"loads:\n\t- small":                "line 2",
		"loads: [small]\n---\nloads: [1k]": "one document",
		"loads: [small]\nurl: amqp://u:hunter2@h":  `line 2: unknown key "url"`,
		"loads: [small]\nrounds: 0":                "line 2: rounds must be",
		"loads: [small]\ncount: 5":                 "count has no effect on any",
		"loads:\n- tiny":                           `line 2: unknown load "tiny"`,
		"loads:\n- core\n- small":                  `line 3: there is already a load "small"`,
		"loads:\n- {load: core, name: x}":          "a group cannot have a name",
		"loads:\n- name: \"a\\nb\"":                "one line",
		"loads:\n- {load: rpc, rate: 5}":           "rate has no effect on the load rpc",
		"loads:\n- size: 20\n  Size: 30":           "line 3: size is given twice",
		"loads:\n- size: 1,024":                    "line 2: size must be a whole number",
		"loads:\n- duration: 30":                   "a time such as 30s",
		"loads:\n- persistent:":                    "true or false",
		"loads:\n- queue-type: [quorum]":           "must be a name",
		"loads:\n- queue-arg: {a: 1, a: 2}":        "each name once",
		"loads: &a [{queue-arg: {a: *a}}]":         "queue-arg must be",
		"loads:\n- {name: x, load: 1k, size: 15} ": "x: --size must be from 16",
		strings.Repeat("#", maxScenarioSize+1):     "larger than",
	} {
		_, _, err := execute(t.Context(), "--scenario", saved(t, text), "--url", "no URL, so that nothing can run")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}
