package cache

import (
	"encoding/hex"
	"strconv"

	"github.com/sluice-proxy/sluice/proxy/internal/beat"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// abandoned is the claimant of a fetch whose replica has stopped renewing its claim.
const abandoned = "abandoned"

// claimScript returns who has the claim. It takes a free or abandoned one if ARGV[3] says so,
// and renews one's own. A value that would outlast a claim is junk.
var claimScript = store.NewScript(`
local owner, ttl = redis.pcall('GET', KEYS[1]), redis.call('PTTL', KEYS[1])
local free = type(owner) ~= 'string' or ttl < 0 or ttl > tonumber(ARGV[2])
local abandoned = not free and ttl < tonumber(ARGV[4])
if owner == ARGV[1] or (free or abandoned) and ARGV[3] == 'take' then
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
  return ARGV[1]
end
return abandoned and '` + abandoned + `' or not free and owner`)

func (r *redisStorage) claimKey(id flightID) string {
	return r.store.Key("fetch", r.groupOf(id.key), hex.EncodeToString(id.key[:])+strconv.FormatUint(uint64(id.stamp), 16))
}

func (r *redisStorage) askClaim(trip *store.Trip, id flightID, me, intent string) *store.Command {
	command := claimScript.Call(1, r.claimKey(id), me, claimTime.Milliseconds(), intent, abandonedAt.Milliseconds())
	r.store.AskAside(trip, r.groupOf(id.key), command)
	trip.Wait()
	return command
}

func (r *redisStorage) claim(trip *store.Trip, id flightID, me string) string {
	if reply := r.askClaim(trip, id, me, "take"); !reply.Failed() {
		return reply.Text()
	}
	return me // with nobody to ask, each replica fetches for itself
}

func (r *redisStorage) claimant(trip *store.Trip, id flightID) string {
	return r.askClaim(trip, id, "", "look").Text()
}

func (r *redisStorage) keepClaiming(id flightID, me string) (stop func()) {
	return beat.Every(renewEvery, func() bool {
		r.askClaim(new(store.Trip), id, me, "renew")
		return true
	})
}
