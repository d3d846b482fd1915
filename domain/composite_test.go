package domain_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
)

type stock struct{ domain.Root[stock] }

func ExampleCompositeID() {
	id := domain.CompositeID[stock]("Berlin/Mitte", 7)
	fmt.Println(id, id.Parts())
	// Output: Berlin~2FMitte,7 [Berlin/Mitte 7]
}

func TestACompositeIDTakesEachFormOfAPart(t *testing.T) {
	type site string
	const text = "0190a1b2-c3d4-7e5f-8a6b-7c8d9e0fabcd"
	id := domain.CompositeID[stock](site("a"), []byte("b"), new("c"), int8(-1), uint64(1<<63), uuid.MustParse(text), domain.ID[stock]("d,e"))
	require.Equal(t, []string{"a", "b", "c", "-1", "9223372036854775808", text, "d,e"}, id.Parts())
}

func TestACompositeIDPassesThroughAURLsPath(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/stock/{id}/count", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "%x", domain.ID[stock](r.PathValue("id")).Parts())
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	var everyByte []byte
	for c := range 256 {
		everyByte = append(everyByte, byte(c))
	}
	for _, parts := range [][]any{{"."}, {".."}, {"", ""}, {"..", ".."}, {"a/../b", "%2F", "?#"}, {"~", "~2C", ","}, {string(everyByte), "ü🙂"}} {
		response, err := server.Client().Get(server.URL + "/stock/" + domain.CompositeID[stock](parts...).String() + "/count")
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, fmt.Sprintf("%x", parts), string(body))
	}
}
