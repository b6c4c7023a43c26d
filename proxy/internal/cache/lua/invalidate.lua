-- Deletes a tag, and sets or cancels the time when a holder wants it gone again.
-- KEYS: usage, the tag, its scheduled ends. ARGV, if any: the holder, and milliseconds or 0.

delete(KEYS[2])
local ends, holder, after = KEYS[3], ARGV[1], tonumber(ARGV[2])
if holder then
  if type(try('ZREMRANGEBYSCORE', ends, '-inf', integer(now))) ~= 'number' then
    redis.call('UNLINK', ends) -- junk
  end
  if after == 0 then
    redis.call('ZREM', ends, holder)
  else
    redis.call('ZADD', ends, integer(now + after), holder)
    if redis.call('PTTL', ends) < after then
      redis.call('PEXPIRE', ends, ARGV[2])
    end
  end
end
return 1
