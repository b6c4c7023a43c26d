// Standin serves the stand-in project API and its SDLC system, as an upstream for examples/policy.yaml.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sluice-proxy/sluice/examples/projectapi"
)

func main() {
	config := projectapi.Config{Logger: slog.Default()}
	flag.StringVar(&config.Addr, "listen", "127.0.0.1:8081", "`address` to serve the API on")
	flag.StringVar(&config.AdminURL, "admin-url", "http://127.0.0.1:9901", "`URL` of Sluice's admin listener, where syncs free their locks")
	flag.StringVar(&config.SDLCAddr, "sdlc-listen", "127.0.0.1:0", "`address` to serve the SDLC system on")
	flag.StringVar(&config.SDLCURL, "sdlc-url", "", "`URL` of a proxy to call the SDLC system through, as in examples/outbound.yaml")
	flag.DurationVar(&config.SyncTime, "sync-time", 10*time.Second, "how long a background sync takes")
	flag.Parse()
	if err := run(config); err != nil {
		fmt.Fprintln(os.Stderr, "standin:", err)
		os.Exit(1)
	}
}

func run(config projectapi.Config) error {
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	api, err := projectapi.Start(config)
	if err != nil {
		return err
	}
	slog.Info("serving the project API", "url", api.URL())
	<-interrupted.Done()
	return api.Close()
}
