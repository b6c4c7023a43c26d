package replay

import (
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// noteFullStores says where the engine has run out of room. What it drops then is partly a matter of chance.
func (t *tally) noteFullStores(metrics prometheus.Gatherer) {
	families, _ := metrics.Gather() // The engine's collectors do not fail.
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if series.GetCounter().GetValue() > 0 {
				t.noteFull(family.GetName(), series.GetLabel())
			}
		}
	}
}

func (t *tally) noteFull(metric string, labels []*dto.LabelPair) {
	switch metric {
	case "sluice_limit_overflows_total":
		for _, l := range t.named {
			if l.Name == labels[0].GetValue() {
				l.note("it ran out of room, so new keys shared budgets and the refusals are an estimate; raise redis.size, or memory.limit_keys without Redis")
			}
		}
	case "sluice_cache_full_total":
		for _, c := range t.Caches {
			c.note("the cache ran out of room, so the hits are an estimate; raise redis.cache_size, or memory.cache without Redis")
		}
	}
}
