-- Returns a tag's version. Makes one if there is room, and makes it last, but never past a scheduled end.
-- KEYS: usage, the tag, its scheduled ends. ARGV: the group's room in bytes, a new version, milliseconds to last.

local tag, fresh, ttl = KEYS[2], ARGV[2], tonumber(ARGV[3])
local version = try('GET', tag)
if type(version) ~= 'string' or #version ~= #fresh or string.byte(version) ~= string.byte(fresh) then
  version = false
elseif redis.call('PTTL', tag) >= ttl then
  return version
end
if used_bytes() >= tonumber(ARGV[1]) and not version then
  return false
end

ttl = ttl + math.floor(ttl / 16) -- so that a busy tag is seldom extended
local next_end = try('ZRANGEBYSCORE', KEYS[3], integer(now + 1), '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
if next_end then
  ttl = math.min(ttl, next_end - now)
end
delete(tag)
set(tag, version or fresh, ttl)
return version or fresh
