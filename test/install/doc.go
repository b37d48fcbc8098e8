// Package install tests the last commit as a user gets it: from the packages, by go install, and as a library.
// It needs Linux, git, make and dpkg-deb, and runs with the build tag dist.
package install
