package store

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/socket"
)

// go-redis would print a line for each failed dial. The store reports each pause once.
func init() { logging.Disable() }

// newClient returns a client that never repeats a command, and the address to name in logs.
func newClient(config policy.Redis) (redis.UniversalClient, string, error) {
	options, err := redis.ParseURL(config.URL)
	if err != nil {
		// The library's message may quote the password.
		return nil, "", errors.New("redis.url is not a valid Redis URL")
	}
	options.Protocol = 2
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.ContextTimeoutEnabled = true
	options.MaxRetries = -1
	options.DialerRetries = 1
	options.DialTimeout = config.Timeout
	options.ReadTimeout = config.Timeout
	options.WriteTimeout = config.Timeout
	options.PoolTimeout = config.Timeout
	dial := redis.NewDialer(options)
	options.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if stream, ok := conn.(socket.Stream); ok {
			return patientConn{socket.New(stream)}, err
		}
		return conn, err
	}
	return redis.NewClient(options), options.Addr, nil
}

// patientConn looks once more before it reports a timeout. Go fails a read
// whose deadline has passed without trying it, so a process that was short of
// CPU would blame Redis for a reply that is already there.
type patientConn struct{ *socket.Conn }

const lastLook = time.Millisecond

func (c patientConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && c.SetReadDeadline(time.Now().Add(lastLook)) == nil {
		return c.Conn.Read(p)
	}
	return n, err
}
