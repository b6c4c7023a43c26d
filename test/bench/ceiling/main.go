// Command ceiling is the least that a proxy on fasthttp can do in each of the
// benchmark's scenarios: it has no policy, no limit and no Redis.
package main

import (
	"flag"
	"log"
	"sync"

	"github.com/valyala/fasthttp"
)

func main() {
	listen := flag.String("listen", "", "address to serve on")
	upstream := flag.String("upstream", "", "address to forward to")
	outcome := flag.String("outcome", "", "forwarded, cached or refused")
	flag.Parse()

	forward := forwardTo(&fasthttp.HostClient{Addr: *upstream, MaxConns: 4096})
	handlers := map[string]fasthttp.RequestHandler{"forwarded": forward, "cached": remember(forward), "refused": refuse}
	handler, known := handlers[*outcome]
	if !known {
		log.Fatalf("unknown -outcome %q", *outcome)
	}
	log.Fatal(fasthttp.ListenAndServe(*listen, handler))
}

func forwardTo(upstream *fasthttp.HostClient) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		if err := upstream.Do(&ctx.Request, &ctx.Response); err != nil {
			ctx.Error(err.Error(), fasthttp.StatusBadGateway)
		}
	}
}

// remember keeps each target's first body. The scenario bounds the number of targets.
func remember(next fasthttp.RequestHandler) fasthttp.RequestHandler {
	var mu sync.RWMutex
	bodies := map[string]string{}
	return func(ctx *fasthttp.RequestCtx) {
		mu.RLock()
		body, found := bodies[string(ctx.RequestURI())]
		mu.RUnlock()
		if found {
			ctx.SetBodyString(body)
			return
		}
		next(ctx)
		mu.Lock()
		defer mu.Unlock()
		bodies[string(ctx.RequestURI())] = string(ctx.Response.Body())
	}
}

func refuse(ctx *fasthttp.RequestCtx) {
	ctx.SetStatusCode(fasthttp.StatusTooManyRequests)
	ctx.Response.Header.Set(fasthttp.HeaderRetryAfter, "1")
}
