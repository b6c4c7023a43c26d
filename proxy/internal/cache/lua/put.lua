-- Replaces an entry, if there is room, and ends the claim to its fetch.
-- KEYS: usage, the entry, and any claim. ARGV: the group's room in bytes, the value, milliseconds to live or 0.

-- The rest is left for tags. Without one, a replica can use no entry, not even its own.
local ENTRY_SHARE = 7 / 8

delete(KEYS[2])
if KEYS[3] then
  redis.call('UNLINK', KEYS[3])
end
local ttl = tonumber(ARGV[3])
if ttl <= 0 or used_bytes() + #ARGV[2] > ENTRY_SHARE * tonumber(ARGV[1]) then
  return 0
end
set(KEYS[2], ARGV[2], ttl)
return 1
