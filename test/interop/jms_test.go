//go:build interop

package interop

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

// jmsURLVariable names a running broker for the JMS programs, such as tcp://localhost:61616.
const jmsURLVariable = "LEVERET_TEST_JMS_URL"

// portableJMS are the programs that any broker of OpenWire passes.
var portableJMS = []string{"MessageTest", "QueueTest", "TopicTest", "AcknowledgeTest", "FailoverTest", "LossTest"}

func TestJMSClient(t *testing.T) {
	for _, version := range []string{"5.15.3", "5.19.9", "6.3.3"} {
		t.Run(version, func(t *testing.T) {
			b, url := jmsBroker(t)
			junit := compileJMS(t, "jms/client", url, strings.HasPrefix(version, "6."), "-Dclient.version="+version)
			if b.restart == nil {
				junit(portableJMS...).run(t, b)
				return
			}
			junit(append(portableJMS, "LeveretTest", "RestartTest")...).run(t, b)
		})
	}
}

func TestSpringJMS(t *testing.T) {
	b, url := jmsBroker(t)
	compileJMS(t, "jms/spring", url, true)("SpringJmsTest").run(t, b)
}

// jmsBroker returns the broker at $LEVERET_TEST_JMS_URL, which cannot be restarted, or else starts one.
func jmsBroker(t *testing.T) (b broker, url string) {
	t.Helper()
	if url := os.Getenv(jmsURLVariable); url != "" {
		return broker{}, url
	}
	if os.Getenv(target.URLVariable) != "" {
		t.Skipf("the broker at $%s speaks AMQP; set $%s", target.URLVariable, jmsURLVariable)
	}
	flags := []string{"--data-dir", t.TempDir()}
	running := process.Start(t, flags...)
	for flag, port := range running.Ports {
		flags = append(flags, flag, port)
	}
	return broker{url: portable(running.AMQPURL), restart: func() {
		running.Kill()
		running = process.Start(t, flags...)
	}}, "tcp://127.0.0.1:" + running.Ports["--openwire-port"]
}

// compileJMS is compile for sources that may need the JMS API under its newer name.
func compileJMS(t *testing.T, project, url string, jakarta bool, properties ...string) func(classes ...string) program {
	t.Helper()
	dir := t.TempDir()
	classpath := strings.Join([]string{dir, jars(t, project, properties...), jars(t, "java/junit")}, ":")
	sources, err := filepath.Glob(filepath.Join(project, "*.java"))
	target.Must(t, err)
	for i, source := range sources {
		code, err := os.ReadFile(source)
		target.Must(t, err)
		if jakarta {
			code = bytes.ReplaceAll(code, []byte("javax.jms"), []byte("jakarta.jms"))
		}
		sources[i] = filepath.Join(dir, filepath.Base(source))
		target.Must(t, os.WriteFile(sources[i], code, 0o644))
	}
	tool(t, append([]string{"javac", "-J" + quickStart, "-encoding", "UTF-8", "-cp", classpath, "-d", dir}, sources...)...)

	return func(classes ...string) program {
		args := []string{
			"java", quickStart, "-cp", classpath, "org.junit.platform.console.ConsoleLauncher", "execute",
			"--fail-if-no-tests", "--disable-banner", "--disable-ansi-colors",
		}
		for _, class := range classes {
			args = append(args, "--select-class", class)
		}
		return program{env: []string{"JMS_URL=" + url}, args: args}
	}
}
