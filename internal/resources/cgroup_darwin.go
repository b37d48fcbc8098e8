package resources

// HasCPUQuota is false, as macOS has no control groups.
func HasCPUQuota() bool { return false }
