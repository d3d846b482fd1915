//go:build !linux

package server

import "syscall"

// endWithParent does nothing: only Linux signals a child when its parent dies.
func endWithParent(*syscall.SysProcAttr) {}
