package server

import "syscall"

// endWithParent keeps a test that panics or is killed from leaving its server running.
func endWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGQUIT }
