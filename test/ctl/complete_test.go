package ctl_test

import "testing"

func TestShellCompletion(t *testing.T) {
	t.Parallel()
	_, sh := start(t)
	for typed, want := range map[string]string{
		`leveret __complete ctl -n a list_q`:       "list_queues\n",
		`leveret __complete ctl help purge`:        "purge_queue\n",
		`leveret __complete ctl plug`:              "plugins\n",
		`leveret __complete ctl set_policy --app`:  "--apply-to\n",
		`leveret __complete ctl list_users --app`:  "",
		`leveret __complete ctl delete_user list_`: "",
		`rabbitmqctl __complete add_u`:             "add_user\n",
		`rabbitmq-plugins __complete en`:           "enable\n",
	} {
		sh.prints(typed+` 2>/dev/null | sed '$d' | cut -f1`, want)
	}
}
