package limit

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-proxy/sluice/proxy/internal/allowance"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// leases are a budget's, one for each group in Redis. docs/allowances.md explains them.
type leases struct {
	base      int64
	retention micros
	byGroup   []*allowance.Lease
	spent     prometheus.Counter
}

// LeaseAllowances lets the limits that are prepared from now on admit requests without a round trip.
// Without it they still keep back the allowances of other replicas. It does nothing without Redis.
func (l *Limiter) LeaseAllowances() {
	if l.redis != nil {
		l.redis.leases, l.allowances = true, allowance.NewSet(l.clock)
	}
}

// Close reports the last permits that came from allowances, and gives the allowances back.
func (l *Limiter) Close() {
	if l.allowances != nil {
		l.allowances.Close()
	}
}

func (b *budget) suitsAllowances() bool {
	return b.algorithm == sliding && allowance.SuitsPeriod(b.period.duration())
}

// prepareAllowances takes a limit's rules, at all its tiers. A key can move between the tiers of a budget, so the smallest one sizes its allowances.
func (l *Limiter) prepareAllowances(rules []*Rule) {
	for _, r := range rules {
		base := r.count
		for _, other := range rules {
			if other.budget == r.budget {
				base = min(base, other.count)
			}
		}
		plain := r.Cost == nil && r.FinalCost == nil && r.Wait == 0 && !r.DryRun
		if plain && r.budget.suitsAllowances() && base >= allowance.SmallestLimit {
			if r.base = base; l.allowances != nil {
				r.leases = l.leasesOf(r)
			}
		}
	}
}

func (l *Limiter) leasesOf(r *Rule) *leases {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := r.budget
	if b.leases == nil || b.leases.base != r.base || b.leases.retention != r.retention {
		b.leases = &leases{base: r.base, retention: r.retention, spent: l.allowanceEvents.WithLabelValues(r.Name, "spent")}
		l.allowanceEvents.WithLabelValues(r.Name, "held") // A series that starts at zero shows its first increase.
		declined := l.allowanceEvents.WithLabelValues(r.Name, "declined")
		for group := range store.Group(l.redis.store.Groups()) {
			b.leases.byGroup = append(b.leases.byGroup, l.allowances.New(r.base, b.period.duration(), l.reportSender(r, group), declined))
		}
	}
	return b.leases
}

// leaseFor returns nil if the rule's requests always ask Redis.
func (l *Limiter) leaseFor(r *Rule, key []byte) *allowance.Lease {
	if r.leases == nil {
		return nil
	}
	return r.leases.byGroup[l.redis.store.GroupOf(key)]
}

// exchange is a report and, once it has been sent, Redis's reply.
type exchange struct {
	report *allowance.Report
	reply  []byte
}

func (l *Limiter) reportSender(r *Rule, group store.Group) func(*allowance.Report) []byte {
	var batch store.Batch
	return func(spent *allowance.Report) []byte {
		e := &exchange{report: spent}
		batch.Reset()
		l.run(&batch, []op{{action: report, rule: r, group: group, exchange: e}})
		return e.reply
	}
}

func (c *call) addReport(o *op) {
	c.report = o
	h := c.hashOf(o)
	for key := range o.exchange.report.Keys() {
		h.others = append(h.others, (*store.Text)(key))
	}
}

// spendAllowances takes all of the stage's permits from allowances, or none.
func (l *Limiter) spendAllowances(batch *store.Batch, p *Permits) bool {
	ops, possible := p.current(), true
	for i := range ops {
		possible = possible && ops[i].rule.leases != nil && ops[i].cost == 1
	}
	for i := range ops {
		o := &ops[i]
		switch lease := l.leaseFor(o.rule, o.key); {
		case possible:
			stamp, usage, unreported := lease.Take(o.key)
			if o.unreported, possible = unreported, stamp != 0; possible {
				o.lease, o.stamp = lease, micros(stamp)
				o.tell(usage)
			}
		case lease != nil:
			o.unreported = lease.Unreported(o.key)
		}
	}
	if !possible {
		l.giveBack(batch, p, ops, everyOp)
	}
	for i := range ops {
		if o := &ops[i]; possible {
			o.answered = true
			o.rule.leases.spent.Inc()
		} else {
			o.outcome, o.lease = outcome{}, nil
		}
	}
	return possible
}

// returnToAllowance reports false if the op's permit has been reported, and so must be refunded in Redis.
func (o *op) returnToAllowance() bool {
	usage, done := o.lease.GiveBack(o.key, int64(o.stamp))
	if done {
		o.tell(usage)
	}
	return done
}

// observe makes an outcome from Redis count this replica's unreported permits too.
func (l *Limiter) observe(o *op, change int64) {
	lease := l.leaseFor(o.rule, o.key)
	if lease == nil || !o.answered || o.local || o.lacksPermit() {
		return
	}
	if o.action == refund {
		o.unreported = lease.Unreported(o.key)
	}
	o.tell(lease.Observe(o.key, change, allowance.Usage{Used: o.rule.capacity - o.remaining, Reset: o.reset.duration()}, o.unreported))
}

func (o *op) tell(usage allowance.Usage) {
	o.remaining, o.reset = max(o.rule.capacity-usage.Used, 0), microsOf(usage.Reset)
}
