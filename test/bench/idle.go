package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// largeHeader is the size of a header that must still pass while the idle connections are open.
const largeHeader = 32 << 10

// openIdle opens the scenario's idle connections, and makes one request on each.
func (t *trial) openIdle(ctx context.Context) error {
	for i := range t.Scenario.idle {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.Proxy.String())
		if err != nil {
			return fmt.Errorf("opening idle connection %d: %w", i, err)
		}
		t.idle = append(t.idle, conn)
		if err := t.askOnIdle(i, 1); err != nil {
			return err
		}
	}
	return nil
}

// checkIdle catches a proxy that saved memory by closing connections, or by refusing large headers.
func (t *trial) checkIdle() error {
	for i := range t.idle {
		if err := t.askOnIdle(i, largeHeader); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) askOnIdle(i, padding int) error {
	const path = "/api/items/0"
	conn := t.idle[i]
	_ = conn.SetDeadline(time.Now().Add(requestTimeout))
	// A failed write shows in the read.
	_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: bench\r\nX-Forwarded-For: 11.1.%d.%d\r\nX-Padding: %s\r\n\r\n",
		path, i>>8, i&255, strings.Repeat("a", padding))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return fmt.Errorf("idle connection %d: %w", i, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && !t.Scenario.accepts(path, answer{status: response.StatusCode, body: string(body)}) {
		err = fmt.Errorf("wrong answer on idle connection %d: %d %.200q", i, response.StatusCode, body)
	}
	return err
}
