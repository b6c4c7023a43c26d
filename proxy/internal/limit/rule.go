package limit

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-proxy/sluice/policy"
)

// budget is what counts are kept under. A limit whose number changes stays the same budget.
type budget struct {
	name   string
	period micros
}

// Rule is a limit made ready for requests.
type Rule struct {
	*policy.Limit
	serial    uint32
	budget    *budget
	retention micros

	allowed, refused, unchecked prometheus.Counter
}

// Prepare makes a limit ready for requests.
func (l *Limiter) Prepare(limit *policy.Limit) *Rule {
	period := limit.Rate.Period
	return &Rule{
		Limit:     limit,
		serial:    l.rules.Add(1),
		budget:    l.budget(fmt.Sprintf("%s:sliding:%s", limit.Name, period), period),
		retention: microsOf(min(max(10*period, time.Minute), period+time.Hour)),
		allowed:   l.decisions.WithLabelValues(limit.Name, "allowed"),
		refused:   l.decisions.WithLabelValues(limit.Name, "refused"),
		unchecked: l.decisions.WithLabelValues(limit.Name, "unchecked"),
	}
}

func (l *Limiter) budget(name string, period time.Duration) *budget {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.budgets[name] == nil {
		l.budgets[name] = &budget{name: name, period: microsOf(period)}
	}
	return l.budgets[name]
}
