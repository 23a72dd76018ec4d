package sandbox

import (
	"context"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
)

// CountWrites counts the changes to etcd's keys with a prefix, from now until ctx ends.
func (p *ControlPlane) CountWrites(ctx context.Context, prefix string) (count func() int) {
	var writes atomic.Int64
	client := v3client.New(p.etcd.Server)
	changes := client.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(p.etcd.Server.KV().Rev()+1))
	go func() {
		defer client.Close()
		for change := range changes {
			writes.Add(int64(len(change.Events)))
		}
	}()
	return func() int { return int(writes.Load()) }
}
