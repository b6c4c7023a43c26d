// Command pacer sends prepared HTTP/1.1 requests at a fixed rate, whatever the
// pace of the answers, and prints their latency as JSON.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"log"
	"net"
	"os"
	"slices"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
)

const grace = 10 * time.Second // for the last answers

// call is one request. Its latency counts from its release, so a wait for a free connection shows.
type call struct {
	request  []byte
	released time.Time
	latency  time.Duration
	status   int
}

func main() {
	target := flag.String("target", "", "address to send to")
	file := flag.String("requests", "", "file of requests, each ended by a zero byte")
	rate := flag.Int("rate", 1000, "requests a second")
	connections := flag.Int("connections", 1, "connections to keep open")
	duration := flag.Duration("duration", time.Second, "how long to send")
	flag.Parse()

	text, err := os.ReadFile(*file)
	if err != nil {
		log.Fatal(err)
	}
	requests := bytes.Split(bytes.TrimSuffix(text, []byte{0}), []byte{0})
	calls := make([]call, int(duration.Seconds()*float64(*rate)))
	if len(calls) == 0 {
		log.Fatal("-rate and -duration leave no request to send")
	}

	queue := make(chan *call, len(calls))
	var senders errgroup.Group
	for range *connections {
		conn, err := net.DialTimeout("tcp", *target, grace)
		if err != nil {
			log.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(*duration + grace))
		senders.Go(func() error { return send(conn, queue) })
	}
	start := time.Now()
	for i := range calls {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(*rate))))
		calls[i] = call{request: requests[i%len(requests)], released: time.Now()}
		queue <- &calls[i]
	}
	close(queue)
	if err := senders.Wait(); err != nil {
		log.Fatal(err)
	}
	if err := json.NewEncoder(os.Stdout).Encode(summarize(calls)); err != nil {
		log.Fatal(err)
	}
}

func send(conn net.Conn, queue <-chan *call) error {
	defer conn.Close()
	reader := bufio.NewReader(conn)
	var response fasthttp.Response
	for c := range queue {
		if _, err := conn.Write(c.request); err != nil {
			return err
		}
		if err := response.Read(reader); err != nil {
			return err
		}
		c.latency, c.status = time.Since(c.released), response.StatusCode()
	}
	return nil
}

type summary struct {
	P50, P99 time.Duration
	Statuses map[int]int
}

func summarize(calls []call) summary {
	latencies, statuses := make([]time.Duration, len(calls)), map[int]int{}
	for i, c := range calls {
		latencies[i] = c.latency
		statuses[c.status]++
	}
	slices.Sort(latencies)
	return summary{P50: latencies[len(calls)/2], P99: latencies[len(calls)*99/100], Statuses: statuses}
}
