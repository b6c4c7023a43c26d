-- The start of every script that writes: it keeps count of the bytes that one group's keys take.
--
-- KEYS[1] is a hash with the total, and the bytes that expire in each span of
-- time. Spans that have passed are taken off the total as scripts come by.

local SPAN, MAX_SWEEP, KEY_OVERHEAD, ABSENT = 2000, 512, 100, -2
local usage = KEYS[1]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Calls a command on a key that may be junk. A missing right is still an error.
local function try(...)
  local reply = redis.pcall(...)
  if type(reply) == 'table' and reply.err and not (reply.err:find('WRONGTYPE') or reply.err:find('integer')) then
    error(reply)
  end
  return reply
end

local function integer(n)
  return string.format('%d', n)
end

local function span_of(ttl)
  return integer(math.ceil((now + ttl) / SPAN))
end

local function used_bytes()
  local current = math.floor(now / SPAN)
  local head = try('HMGET', usage, 'total', 'swept')
  local total, swept = tonumber(head[1]), tonumber(head[2])
  if not (total and swept and swept <= current) then
    redis.call('UNLINK', usage) -- absent, or junk
    return 0
  end
  local spans = {}
  for span = swept + 1, math.min(current, swept + MAX_SWEEP) do
    spans[#spans + 1] = integer(span)
  end
  if #spans > 0 then
    for _, bytes in ipairs(redis.call('HMGET', usage, unpack(spans))) do
      total = total - (tonumber(bytes) or 0)
    end
    redis.call('HDEL', usage, unpack(spans))
    redis.call('HSET', usage, 'total', integer(total), 'swept', spans[#spans])
  end
  return total
end

local function count(key, size, ttl, sign)
  local bytes = integer(sign * (#key + size + KEY_OVERHEAD))
  try('HINCRBY', usage, 'total', bytes)
  try('HINCRBY', usage, span_of(ttl), bytes)
end

local function delete(key)
  local ttl = redis.call('PTTL', key)
  if ttl == ABSENT then
    return
  end
  local size = try('STRLEN', key)
  if redis.call('UNLINK', key) == 1 and ttl > 0 and type(size) == 'number' and redis.call('PTTL', usage) > 0 then
    count(key, size, ttl, -1)
  end
end

-- used_bytes must have run, and the key must be absent.
local function set(key, value, ttl)
  redis.call('SET', key, value, 'PX', integer(ttl))
  count(key, #value, ttl, 1)
  if redis.call('PTTL', usage) < ttl then
    redis.call('HSETNX', usage, 'swept', integer(math.floor(now / SPAN)))
    redis.call('PEXPIRE', usage, integer(ttl + SPAN))
  end
end
