// Package server starts throwaway database servers on loopback, for tests and
// benchmarks. Each server has a temporary folder of its own and a free port.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

const (
	host         = "127.0.0.1"
	logFile      = "server.log"
	startTimeout = 2 * time.Minute
	stopTimeout  = 30 * time.Second
)

// A home is a server's temporary folder and the account that runs in it.
type home struct {
	dir   string
	owner *syscall.Credential // nil: the caller's own
}

// newHome makes a home. Database servers refuse to run as root, so root's
// belong to the account "nobody".
func newHome(name string) (*home, error) {
	dir, err := os.MkdirTemp("", "lockstep-"+name+"-")
	if err != nil {
		return nil, err
	}
	h := &home{dir: dir}
	if os.Geteuid() == 0 {
		if err := h.giveTo("nobody"); err != nil {
			return nil, errors.Join(fmt.Errorf("%s cannot run as root: %w", name, err), h.remove())
		}
	}
	return h, nil
}

func (h *home) giveTo(account string) error {
	u, err := user.Lookup(account)
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	h.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(h.dir, uid, gid)
}

func (h *home) path(name string) string { return filepath.Join(h.dir, name) }

func (h *home) remove() error { return os.RemoveAll(h.dir) }

// command has a process group of its own, so that Ctrl-C reaches only the
// caller, which then stops things in order.
func (h *home) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = h.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.owner, Setpgid: true}
	return cmd
}

// run runs a set-up tool to its end.
func (h *home) run(ctx context.Context, program string, args ...string) error {
	if out, err := h.command(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

// A process is a running server.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// start starts a server and returns once ready succeeds. ctx bounds only the
// start. A failure carries the server's log.
func (h *home) start(ctx context.Context, ready func(context.Context) error, program string, args ...string) (*process, error) {
	log, err := os.OpenFile(h.path(logFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	p := &process{cmd: h.command(context.Background(), program, args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	endWithParent(p.cmd.SysProcAttr)
	started := make(chan error)
	go func() {
		// The kernel takes the starting thread for the parent, so it must outlive the server.
		runtime.LockOSThread()
		defer close(p.exited)
		started <- p.cmd.Start()
		_ = p.cmd.Wait()
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	if err := p.await(ctx, ready); err != nil {
		p.stop(syscall.SIGQUIT)
		text, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("%s did not start: %w\n%s", program, err, text)
	}
	return p, nil
}

func (p *process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return errors.New(p.cmd.ProcessState.String())
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// stop signals the server and waits for its end, killing it if that takes too long.
func (p *process) stop(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // fails only if it has ended already
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}

func freePort() (int, error) {
	l, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}
