package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
)

const galeraLibrary = "/usr/lib/galera/libgalera_smm.so"

// Galera is a running cluster, every node of which takes writes.
type Galera []*MariaDB

// StartGalera starts an empty cluster. ctx bounds only the start.
func StartGalera(ctx context.Context, nodes int) (cluster Galera, err error) {
	if _, err := os.Stat(galeraLibrary); err != nil {
		return nil, fmt.Errorf("%s is %w: Debian has it in galera-4", galeraLibrary, ErrNotInstalled)
	}
	if _, err := installed("rsync", "rsync"); err != nil {
		return nil, err
	}
	first := "" // with nobody to join, a node founds the cluster
	for range nodes {
		var addrs [3]string
		for i := range addrs {
			port, err := freePort()
			if err != nil {
				return nil, errors.Join(err, cluster.Stop())
			}
			addrs[i] = net.JoinHostPort(host, strconv.Itoa(port))
		}
		group, increments, snapshots := addrs[0], addrs[1], addrs[2]
		node, err := StartMariaDB(ctx, "--wsrep-on", "--wsrep-provider="+galeraLibrary, "--binlog-format=ROW",
			"--innodb-autoinc-lock-mode=2", "--wsrep-cluster-address=gcomm://"+first, "--wsrep-node-address="+group,
			"--wsrep-sst-method=rsync", "--wsrep-sst-receive-address="+snapshots,
			"--wsrep-provider-options=gcache.size=32M;gmcast.listen_addr=tcp://"+group+
				";ist.recv_addr="+increments+";ist.recv_bind="+increments)
		if err != nil {
			return nil, errors.Join(err, cluster.Stop())
		}
		if cluster = append(cluster, node); first == "" {
			first = group
		}
	}
	return cluster, nil
}

// Stop kills every node and deletes its data. It may be called again.
func (g Galera) Stop() (err error) {
	for _, node := range g {
		err = errors.Join(err, node.Stop())
	}
	return err
}
