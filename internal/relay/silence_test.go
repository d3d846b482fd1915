package relay_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/relay"
)

// requireSilent checks that neither data nor a close arrives for a while.
func requireSilent(t *testing.T, conn net.Conn) {
	t.Helper()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(30*time.Second)))
}

func TestSilentFaultStallsOnlyItsConnection(t *testing.T) {
	for dropRequest, want := range map[bool]int64{false: 2, true: 1} {
		r, served := start(t)
		conn := dial(t, r)
		struck := r.Inject(1, relay.Fault{Silent: true, DropRequest: dropRequest})
		_, err := io.WriteString(conn, "ab")
		require.NoError(t, err)
		<-struck
		requireSilent(t, conn)
		require.NoError(t, exchange(dial(t, r), "ab"))
		require.Equal(t, want, served.Load())
		r.Cut(false)
		require.ErrorIs(t, exchange(conn), io.EOF)
	}
}

func TestSilenceHidesAClientsCloseFromTheServer(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	r, err := relay.Start(listener.Addr().String())
	require.NoError(t, err)
	client := dial(t, r)
	server, err := listener.Accept()
	require.NoError(t, err)
	defer server.Close()
	_, err = io.WriteString(client, "ab")
	require.NoError(t, err)
	require.NoError(t, exchange(server))

	r.Silence()
	require.NoError(t, client.Close())
	requireSilent(t, server)
	require.NoError(t, r.Close())
	require.ErrorIs(t, exchange(server), io.EOF)
}

func TestAnswerTakesThePlaceOfTheReply(t *testing.T) {
	r, served := start(t)
	conn := dial(t, r)
	r.Inject(1, relay.Fault{Answer: "lost"})
	_, err := io.WriteString(conn, "ab")
	require.NoError(t, err)
	got, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Equal(t, "lost", string(got))
	require.EqualValues(t, 1, served.Load())
}
