// This directory holds no Go. The file keeps node_modules out of ./... and out of the module's archive.
module github.com/leveretmq/leveret/test/console

go 1.26
