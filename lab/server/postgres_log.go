package server

import "os"

// TakeLog returns the server's log and empties it, so that a long run need not fill
// the disk. Lines that are written meanwhile may be missed.
func (p *Postgres) TakeLog() (string, error) {
	path := p.home.path(logFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return string(text), os.Truncate(path, 0)
}
