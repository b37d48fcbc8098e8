//go:build interop

package interop

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

// These runs are too short for the optimising compiler to pay for itself.
const quickStart = "-XX:TieredStopAtLevel=1"

func TestJavaClient(t *testing.T) {
	for _, version := range []string{"3.6.5", "4.0.2", "5.38.0"} {
		t.Run(version, func(t *testing.T) {
			junit := compile(t, "java/client", "-Dclient.version="+version)
			t.Run("patterns", func(t *testing.T) { junit("PatternsTest").run(t, anyBroker(t)) })
			t.Run("recovery", func(t *testing.T) { junit("RecoveryTest").run(t, ownBroker(t)) })
		})
	}
}

func TestSpringXML(t *testing.T) {
	compile(t, "java/spring-xml")("SpringXmlTest").run(t, anyBroker(t))
}

func TestSpringBoot(t *testing.T) {
	compile(t, "java/spring-boot")("SpringBootTest").run(t, anyBroker(t))
}

func TestPerfTest(t *testing.T) {
	classpath := jars(t, "java/perftest")
	for _, tc := range []struct {
		name  string
		flags []string
		want  []string
	}{
		{"default", nil, nil},
		{"confirmed", []string{"-f", "persistent", "-c", "1000"}, []string{`confirmed: [1-9]`}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b := anyBroker(t)
			args := []string{"java", "-cp", classpath, "com.rabbitmq.perf.PerfTest", "--uri", b.url, "--time", "4"}
			output := program{args: append(args, tc.flags...)}.run(t, b)

			// PerfTest exits with status 0 even if no message got through.
			for _, want := range append(tc.want, `sending rate avg: [1-9]`, `receiving rate avg: [1-9]`, `Reached time limit`) {
				if !regexp.MustCompile(want).MatchString(output) {
					t.Errorf("nothing in the output matches %q", want)
				}
			}
			if fault := regexp.MustCompile(`nacked: [1-9]|\w*Exception`).FindString(output); fault != "" {
				t.Errorf("the output reports %q", fault)
			}
		})
	}
}

// jars returns the class path of what the project's pom.xml depends on.
func jars(t *testing.T, project string, properties ...string) string {
	t.Helper()
	pom := filepath.Join(project, "pom.xml")
	dir := installed(t, pom, strings.Join(properties, " "), func(dir string) {
		tool(t, append([]string{
			"mvn", "--batch-mode", "--quiet", "--file", pom, "-DoutputDirectory=" + dir,
			"org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies",
		}, properties...)...)
	})
	return filepath.Join(dir, "*")
}

// compile builds a project's sources and returns a function that gives the
// program for one of its JUnit classes.
func compile(t *testing.T, project string, properties ...string) func(class string) program {
	t.Helper()
	classes := t.TempDir()
	classpath := strings.Join([]string{classes, jars(t, project, properties...), jars(t, "java/junit")}, ":")
	sources, err := filepath.Glob(filepath.Join(project, "*.java"))
	target.Must(t, err)
	tool(t, append([]string{"javac", "-J" + quickStart, "-encoding", "UTF-8", "-cp", classpath, "-d", classes}, sources...)...)

	return func(class string) program {
		return program{dir: project, args: []string{
			"java", quickStart, "-cp", classpath, "org.junit.platform.console.ConsoleLauncher", "execute",
			"--select-class", class, "--fail-if-no-tests", "--disable-banner", "--disable-ansi-colors",
		}}
	}
}
