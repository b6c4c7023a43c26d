// Command relay passes TCP connections on and holds back the replies, so that
// a server on loopback seems to be across a network.
package main

import (
	"bytes"
	"flag"
	"io"
	"log"
	"net"
	"time"
)

const chunksInFlight = 256

func main() {
	listen := flag.String("listen", "", "address to serve on")
	target := flag.String("target", "", "address to connect to")
	delay := flag.Duration("delay", time.Millisecond, "the least that a round trip gains")
	flag.Parse()

	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go relay(client, *target, *delay)
	}
}

type chunk struct {
	data []byte
	due  time.Time
}

func relay(client net.Conn, target string, delay time.Duration) {
	defer client.Close()
	server, err := net.DialTimeout("tcp", target, time.Second)
	if err != nil {
		log.Print(err)
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // it ends when either side hangs up
	}()

	// Reading goes on during a delay, so that delays overlap as they do on a wire.
	replies := make(chan chunk, chunksInFlight)
	go func() {
		defer close(replies)
		buffer := make([]byte, 32<<10)
		for {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			replies <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for reply := range replies {
		time.Sleep(time.Until(reply.due))
		_, _ = client.Write(reply.data) // a lost client ends the copy above
	}
}
