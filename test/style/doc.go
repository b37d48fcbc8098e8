// Package style checks the conventions of the source code that the linter cannot express.
package style
