-- Returns tags' versions. Makes those that are missing if there is room, and makes each last, but never past a scheduled end.
-- KEYS: usage, and then for each tag itself and its scheduled ends.
-- ARGV: the group's room in bytes, and then for each tag a new version and milliseconds to last.

local function make_last(tag, ends, fresh, ttl)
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
  local next_end = try('ZRANGEBYSCORE', ends, integer(now + 1), '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  if next_end then
    ttl = math.min(ttl, next_end - now)
  end
  delete(tag)
  set(tag, version or fresh, ttl)
  return version or fresh
end

local versions = {}
for i = 2, #KEYS, 2 do
  versions[i / 2] = make_last(KEYS[i], KEYS[i + 1], ARGV[i], tonumber(ARGV[i + 1]))
end
return versions
