// Package relay is a loopback TCP relay that tests put in front of a database,
// to count round trips, add latency, lose messages and make connections fall silent.
//
// It knows no protocol. A round trip begins when a client sends for the first
// time, or for the first time since the server last sent on that connection.
package relay

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Fault ends or silences the connection that carries one round trip.
type Fault struct {
	// DropRequest keeps the request from the server. By default the server
	// gets it, and the connection ends when the server starts to answer.
	DropRequest bool
	// Reset ends the connection with a TCP reset instead of a clean close.
	Reset bool
	// Answer is what the client gets in place of the reply before the connection
	// ends, as from a proxy that has lost its server.
	Answer string
	// Silent leaves the connection open instead, as [Relay.Silence] does.
	Silent bool
}

// A Relay forwards connections to one server. It is safe for concurrent use.
type Relay struct {
	listener net.Listener
	target   string
	latency  atomic.Int64
	running  sync.WaitGroup

	mu     sync.Mutex
	trips  int
	faults map[int]*plan // by round trip
	links  map[*link]struct{}
	closed bool
}

type plan struct {
	Fault
	struck chan struct{}
}

// A link is a client's connection and the one made to the server for it.
type link struct {
	client, server *net.TCPConn
	awaiting       atomic.Bool // the client has sent, and the server not since
	doomed         atomic.Pointer[plan]
	silent         atomic.Bool
	ended          chan struct{}
	ending         sync.Once
}

// Start listens on a free loopback port and forwards to target, a host and port.
func Start(target string) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener, target: target, faults: map[int]*plan{}, links: map[*link]struct{}{}}
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client.(*net.TCPConn)) })
		}
	})
	return r, nil
}

// Addr is the host and port for clients to dial.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// RoundTrips is the number begun so far on all connections, their handshakes included.
func (r *Relay) RoundTrips() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.trips
}

// SetLatency delays the start of each later round trip by d.
func (r *Relay) SetLatency(d time.Duration) { r.latency.Store(int64(d)) }

// Inject plans a fault for the nth round trip from now, 1 being the next. The
// channel is closed when the fault strikes, before the client can notice.
func (r *Relay) Inject(n int, f Fault) (struck <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &plan{Fault: f, struck: make(chan struct{})}
	r.faults[r.trips+n] = p
	return p.struck
}

// Disarm forgets the faults whose round trip has not begun.
func (r *Relay) Disarm() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.faults)
}

// Silence makes every open connection pass nothing more, not even that one side has
// closed it, as when a cable is pulled. [Relay.Cut] ends them. New ones are still served.
func (r *Relay) Silence() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.links {
		l.silent.Store(true)
	}
}

// Cut ends every open connection, by reset or by clean close. New ones are still accepted.
func (r *Relay) Cut(reset bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.links {
		l.end(reset)
	}
}

// Close stops listening, ends every connection and waits for the relay's goroutines.
func (r *Relay) Close() error {
	err := r.listener.Close()
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.Cut(false)
	r.running.Wait()
	return err
}

func (r *Relay) serve(client *net.TCPConn) {
	defer client.Close()
	server, err := net.DialTimeout("tcp", r.target, 5*time.Second)
	if err != nil {
		return
	}
	defer server.Close()
	l := &link{client: client, server: server.(*net.TCPConn), ended: make(chan struct{})}

	r.mu.Lock()
	closed := r.closed
	r.links[l] = struct{}{}
	r.mu.Unlock()
	if !closed {
		r.running.Go(func() {
			l.pump(l.client, l.server, func() bool { return r.request(l) })
			_ = l.server.Close()
		})
		l.pump(l.server, l.client, l.reply)
	}
	r.mu.Lock()
	delete(r.links, l)
	r.mu.Unlock()
	l.end(false)
}

// pump copies until a side fails or pass refuses what was read. On a silent link it
// then waits for the end, since its caller would close the other side.
func (l *link) pump(from, to net.Conn, pass func() bool) {
	defer func() {
		if l.silent.Load() {
			<-l.ended
		}
	}()
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		if err != nil || l.silent.Load() || !pass() {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

// request reports whether bytes from the client go on to the server.
func (r *Relay) request(l *link) bool {
	if l.awaiting.Swap(true) {
		return true
	}
	r.mu.Lock()
	r.trips++
	p := r.faults[r.trips]
	delete(r.faults, r.trips)
	r.mu.Unlock()

	time.Sleep(time.Duration(r.latency.Load()))
	if p != nil && p.DropRequest {
		l.strike(p)
		return false
	}
	l.doomed.Store(p)
	return true
}

// reply reports whether bytes from the server go on to the client.
func (l *link) reply() bool {
	if p := l.doomed.Load(); p != nil {
		l.strike(p)
		return false
	}
	l.awaiting.Store(false)
	return true
}

func (l *link) strike(p *plan) {
	if p.Silent {
		l.silent.Store(true)
		close(p.struck)
		return
	}
	close(p.struck)
	if p.Answer != "" {
		_ = l.server.CloseWrite() // or a quick client's next request would still get through
		_, _ = io.WriteString(l.client, p.Answer)
	}
	l.end(p.Reset)
}

func (l *link) end(reset bool) {
	if reset {
		_ = l.client.SetLinger(0)
	}
	_ = l.client.Close()
	_ = l.server.Close()
	l.ending.Do(func() { close(l.ended) })
}
