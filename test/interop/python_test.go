//go:build interop

package interop

import (
	"crypto/rand"
	"path/filepath"
	"testing"
)

func TestPika(t *testing.T) {
	unittest(t, "test_pika").run(t, anyBroker(t))
}

func TestCelery(t *testing.T) {
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			unittest(t, "test_celery", "CELERY_QUEUE=interop-"+rand.Text(), "CELERY_QUEUE_TYPE="+queueType).run(t, anyBroker(t))
		})
	}
}

// unittest returns the program that runs one Python test module.
func unittest(t *testing.T, module string, env ...string) program {
	t.Helper()
	const requirements = "python/requirements.txt"
	venv := installed(t, requirements, "", func(dir string) {
		tool(t, "python3", "-m", "venv", dir)
		tool(t, filepath.Join(dir, "bin", "pip"), "install", "--requirement", requirements)
	})
	return program{
		dir:  "python",
		env:  append(env, "PYTHONDONTWRITEBYTECODE=1"),
		args: []string{filepath.Join(venv, "bin", "python"), "-m", "unittest", "--verbose", module},
	}
}
