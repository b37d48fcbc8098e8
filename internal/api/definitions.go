package api

import (
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"

	"github.com/leveretmq/leveret/internal/admin"
)

func exportDefinitions(c *call) error {
	definitions, err := c.actor.ExportDefinitions(c.vhost())
	if err != nil {
		return err
	}
	if name := c.query.Get("download"); name != "" {
		c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	c.w.Header().Set("Content-Type", "application/json")
	out := json.NewEncoder(c.w)
	out.SetEscapeHTML(false)
	_ = out.Encode(definitions) // it fails only if the caller has gone
	return nil
}

func importDefinitions(c *call) error {
	// The import checks this too, but only an administrator should get to send so much.
	if err := c.actor.Require(admin.Administrator); err != nil {
		return err
	}
	if err := c.limitBody(maxDefinitionsBody); err != nil {
		return err
	}
	file, err := readUpload(c.r)
	if err != nil {
		return bodyError(err)
	}
	return c.done(c.actor.ImportVHostDefinitions(c.vhost(), file))
}

// readUpload returns the body or, of a form, the field called file.
func readUpload(r *http.Request) ([]byte, error) {
	form, err := r.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		return io.ReadAll(r.Body)
	}
	for err == nil {
		part, partErr := form.NextPart()
		err = partErr
		if err == nil && part.FormName() == "file" {
			return io.ReadAll(part)
		}
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the form has no field called file")
	}
	return nil, err
}
