package ctl_test

import "testing"

func TestFaults(t *testing.T) {
	t.Parallel()
	_, plain := start(t)
	plain.fails(`leveret ctl set_fault f nack`, 69, "--faults")

	_, sh := start(t, "--faults")
	sh.ok(`leveret ctl set_fault slow delay --queue q --delay 0.2s --share 0.25 --seed -7 --count 3 --duration 1h`)
	sh.ok(`leveret ctl set_fault full alarm --global --resource disk`)
	sh.prints(`leveret ctl -s list_faults`, "full\talarm\t\t\t1\t0\t0\t0\t0\t0\tdisk\t0\t0\nslow\tdelay\t/\tq\t0.25\t-7\t3\t3600000\t200\t0\t\t0\t0\n")
	sh.fails(`leveret ctl check_alarms`, 69, "disk")
	sh.ok(`leveret ctl clear_fault full && leveret ctl check_alarms`)

	sh.fails(`leveret ctl set_fault f nack --share 50`, 69, "at most 1")
	sh.fails(`leveret ctl set_fault f nack --share NaN`, 64, "number")
	sh.fails(`leveret ctl set_fault f nack -p none`, 65, "none")
	sh.fails(`leveret ctl set_fault f nack -p / --global`, 64, "not both")
	sh.fails(`leveret ctl clear_fault full`, 65, "no fault")
	sh.fails(`leveret ctl clear_fault`, 64, "--all")
	sh.prints(`leveret ctl -s clear_fault --all && leveret ctl -s list_faults`, "")
}
