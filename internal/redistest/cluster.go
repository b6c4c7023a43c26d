package redistest

import (
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
)

// Slots is the number of slots in a Cluster.
const Slots = 16384

// Cluster is three primaries with a third of the slots each, in order.
type Cluster struct {
	Primaries Servers

	t    testing.TB
	args []string
	// buses has the port on which each node talks to the others.
	buses map[*Server]string
}

// StartCluster returns once the Cluster serves. The args go to every node.
func StartCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	c := StartClusterNodes(t, args...)
	c.Form()
	return c
}

// StartClusterNodes starts nodes that have no slots and do not know each other until Form.
func StartClusterNodes(t testing.TB, args ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, args: args, buses: map[*Server]string{}}
	for range 3 {
		c.Primaries = append(c.Primaries, c.startNode())
	}
	return c
}

func (c *Cluster) startNode() *Server {
	c.t.Helper()
	_, bus, _ := net.SplitHostPort(testenv.FreeAddr(c.t))
	node := Start(c.t, append([]string{
		"--cluster-enabled", "yes", "--cluster-port", bus, "--repl-diskless-sync-delay", "0",
		// A replica that has been sent nothing yet is not listed among the slots' nodes.
		"--repl-ping-replica-period", "1",
	}, c.args...)...)
	c.buses[node] = bus
	return node
}

// Form shares out the slots, and waits until every node serves.
func (c *Cluster) Form() {
	c.t.Helper()
	n := len(c.Primaries)
	for i, node := range c.Primaries {
		node.Do("cluster", "set-config-epoch", i+1)
		node.Do("cluster", "addslotsrange", i*Slots/n, (i+1)*Slots/n-1)
	}
	for i, node := range c.Primaries {
		c.introduce(node, c.Primaries[:i])
	}
	for _, node := range c.Primaries {
		// Where full coverage is not required, the state is ok before a node has heard of every slot.
		node.awaitText(fmt.Sprint("cluster_slots_ok:", Slots), "cluster", "info")
		node.awaitText("cluster_state:ok", "cluster", "info")
	}
}

func (c *Cluster) introduce(node *Server, others Servers) {
	c.t.Helper()
	for _, other := range others {
		host, port, _ := net.SplitHostPort(other.Addr)
		node.Do("cluster", "meet", host, port, c.buses[other])
	}
}

// AddReplica returns a new node once it could take over from the primary.
func (c *Cluster) AddReplica(primary *Server) *Server {
	c.t.Helper()
	replica := c.startNode()
	c.introduce(replica, c.Primaries)
	replica.awaitText(nodeID(primary), "cluster", "nodes")
	replica.Do("cluster", "replicate", nodeID(primary))
	replica.awaitText("master_link_status:up", "info", "replication")
	for _, node := range c.Primaries {
		node.awaitText("slave "+nodeID(primary), "cluster", "nodes")
	}
	return replica
}

// AwaitPromotion waits until a replica has become a primary, and the witnesses serve again.
func (c *Cluster) AwaitPromotion(replica *Server, witnesses Servers) {
	c.t.Helper()
	replica.awaitText("role:master", "info", "replication")
	for _, node := range witnesses {
		node.awaitText("@"+c.buses[replica]+" master", "cluster", "nodes")
		node.awaitText("cluster_state:ok", "cluster", "info")
	}
}

// MoveSlot reshards one slot as redis-cli does. It calls midway each time that it has moved some keys.
func (c *Cluster) MoveSlot(slot int, from, to *Server, midway func()) {
	c.t.Helper()
	const keysAtOnce = 10
	to.Do("cluster", "setslot", slot, "importing", nodeID(from))
	from.Do("cluster", "setslot", slot, "migrating", nodeID(to))
	host, port, _ := net.SplitHostPort(to.Addr)
	for {
		keys, err := from.Do("cluster", "getkeysinslot", slot, keysAtOnce).Slice()
		require.NoError(c.t, err)
		if len(keys) == 0 {
			break
		}
		from.Do(append([]any{"migrate", host, port, "", 0, testenv.Patience.Milliseconds(), "keys"}, keys...)...)
		midway()
	}
	for _, node := range append(Servers{to, from}, c.Primaries...) {
		node.Do("cluster", "setslot", slot, "node", nodeID(to))
	}
}

func nodeID(node *Server) string {
	id, _ := node.Do("cluster", "myid").Text()
	return id
}
