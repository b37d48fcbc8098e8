package ctl

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/leveretmq/leveret/internal/control"
)

var definitionVerbs = []verb{
	{name: "export_definitions", args: "<file|->", summary: "Write users, virtual hosts, policies and topology as JSON", flags: "format", run: exportDefinitions},
	{name: "import_definitions", args: "[<file>]", summary: "Load definitions, whole or not at all, from a file or standard input", flags: "format", run: importDefinitions},
	{name: "backup", args: "<directory>", summary: "Copy definitions and persistent messages to a new data directory", run: func(c *call) error {
		dir, err := filepath.Abs(c.args[0])
		if err != nil {
			return err
		}
		c.announce(`Backing up node %s to "%s" ...`, c.node.name, dir)
		return c.tell(control.RouteBackup, control.Request{Dir: dir})
	}},
}

func (c *call) checkFormat() error {
	if c.text("format") != "json" {
		return badArgument("the format must be json")
	}
	return nil
}

func exportDefinitions(c *call) error {
	if err := c.checkFormat(); err != nil {
		return err
	}
	path := c.args[0]
	if path != "-" {
		c.announce(`Exporting definitions in JSON to a file at "%s" ...`, path)
	}
	var definitions json.RawMessage
	if err := c.get(&definitions, "definitions"); err != nil {
		return err
	}
	if path == "-" {
		c.printJSON(definitions)
		return nil
	}
	if err := os.WriteFile(path, append(definitions, '\n'), 0o600); err != nil { // it holds password hashes
		return fail(exitData, "%v", err)
	}
	return nil
}

func importDefinitions(c *call) error {
	if err := c.checkFormat(); err != nil {
		return err
	}
	var definitions []byte
	var err error
	if path := c.arg(0); path == "" || path == "-" {
		c.announce("Importing definitions in JSON from standard input ...")
		definitions, err = io.ReadAll(c.In)
	} else if definitions, err = os.ReadFile(path); err == nil {
		c.announce(`Importing definitions in JSON from a file at "%s" ...`, path)
	}
	if err != nil {
		return badArgument("%v", err)
	}
	err = c.send(request{method: http.MethodPost, path: []string{"definitions"}, body: definitions})
	if refusedWith(err, http.StatusBadRequest) {
		return fail(exitData, "Nothing was imported: %v", err)
	}
	if err == nil {
		c.say("Successfully imported the definitions.")
	}
	return err
}
