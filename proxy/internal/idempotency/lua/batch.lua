-- This script works on n records of one route. KEYS: the route's ledger, the records, and their scopes' ledgers if those are kept.
-- ARGV: n, the time, the records' life, and the route's ceiling if its room is to be checked. Then come each script's own.
-- A ledger is a sorted set of bytes by the time at which they will have expired.
local KEYS, ARGV = KEYS, ARGV
local n, now, life, ceiling = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])

local function usage(ledger)
  local sum, entries = 0, call('ZRANGE', ledger, 0, -1, 'WITHSCORES')
  for i = 1, #entries, 2 do
    if tonumber(entries[i]) > now then
      sum = sum + entries[i + 1]
    else
      call('ZREM', ledger, entries[i])
    end
  end
  return sum
end
