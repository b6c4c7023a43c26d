package proxy

import (
	"log/slog"
	"runtime/debug"
)

// background runs a bounded number of tasks that outlive their requests.
type background struct {
	slots chan struct{}
	stop  <-chan struct{}
	log   *slog.Logger
}

func (p *Proxy) newBackground(size int) background {
	return background{slots: make(chan struct{}, size), stop: p.stopped, log: p.log}
}

// start runs a task, which should end when stop closes. It reports false if there is no room.
func (b background) start(task func(stop <-chan struct{})) bool {
	select {
	case b.slots <- struct{}{}:
	default:
		return false
	}
	go func() {
		defer func() {
			<-b.slots
			if cause := recover(); cause != nil {
				b.log.Error("panic in the background", "panic", cause, "stack", string(debug.Stack()))
			}
		}()
		task(b.stop)
	}()
	return true
}
