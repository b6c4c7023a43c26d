-- Decides a round's ops. The Go code in this folder is its twin for memory.
--
-- Each redis.call is costly, so a budget's states are fields of a few hashes.
-- Fields cannot expire, so a hash has two generations: when the current one is
-- as old as states must be kept, it replaces the previous one.
--
-- KEYS     each hash's current and previous generation
-- ARGV[1]  the plan: the time (0 for Redis's), then a HASH for each hash, then an OP for each op
-- ARGV[2:] for each hash, the name of its generation field and then its states' keys
-- Returns  an OUTCOME for each op. Times are in microseconds.

local HASH = '<ddH' -- period, retention, number of fields
local OP = '<BBHHdd' -- action, whether the next op is decided with it, hash, field, count, stamp
local OUTCOME = 'dddd' -- delay, remaining, reset, stamp
local GENERATION = '<dd' -- start, expiry
local TAKE, REFUND = 0, 1

local pack, read, sub, floor, call, ARGV = struct.pack, struct.unpack, string.sub, math.floor, redis.call, ARGV
local plan = ARGV[1]
local now, cursor = read('<d', plan)
if now == 0 then
  local time = call('TIME')
  now = time[1] * 1000000 + time[2]
end

-- A meter is two functions over a state's value, which may be false or junk.
--   take returns the outcome, with the permits remaining before this one, and the value if it is taken.
--   refund returns the value with the permit given back.

-- Sliding log: entries of a time and its permits, oldest first, and then the permits of them all.

local ENTRY, ENTRY_SIZE, LAST_ENTRY, LAST_SIZE = '>I7I4', 11, '>I7I4I4', 15
local MAX_LOG_SIZE, EXACT_COUNT, SLOTS = 360 * ENTRY_SIZE, 256, 100

local function share_slot(hash, a, b)
  local slot = floor(hash.period / SLOTS)
  return floor(a / slot) == floor(b / slot)
end

local function sliding_take(value, hash, count)
  local size, start = value and #value or 0, now - hash.period
  local newest, newest_permits, used = 0, 0, 0
  if size >= LAST_SIZE and size % ENTRY_SIZE == LAST_SIZE % ENTRY_SIZE then
    newest, newest_permits, used = read(LAST_ENTRY, value, size - LAST_SIZE + 1)
  end
  if newest <= start or newest > now + hash.retention then
    return 0, count, hash.period, now, pack(LAST_ENTRY, now, 1, 1)
  end

  local oldest, permits, after = read(ENTRY, value)
  while oldest <= start do
    used = used - permits
    oldest, permits, after = read(ENTRY, value, after)
  end
  local first = after - ENTRY_SIZE
  if used >= count then
    local at, excess = oldest, used - count - permits
    while excess >= 0 and after < size - 4 do
      at, permits, after = read(ENTRY, value, after)
      excess = excess - permits
    end
    return at - start, 0, oldest - start, 0
  end

  local at, last = now > newest and now or newest, size - 4
  if at == newest or last - first >= MAX_LOG_SIZE - 1 or count > EXACT_COUNT and share_slot(hash, at, newest) then
    last = last - ENTRY_SIZE
  else
    newest_permits = 0
  end
  return 0, count - used, oldest - start, at, sub(value, first, last) .. pack(LAST_ENTRY, at, newest_permits + 1, used + 1)
end

local function sliding_refund(value, hash, count, stamp)
  local size = value and #value or 0
  if size % ENTRY_SIZE ~= LAST_SIZE % ENTRY_SIZE or stamp <= now - hash.period then
    return value
  end
  local offset = size - 3
  while offset > 1 and read(ENTRY, value, offset - ENTRY_SIZE) >= stamp do
    offset = offset - ENTRY_SIZE
  end
  if offset == size - 3 then
    return value
  end
  local at, permits, after = read(ENTRY, value, offset)
  if at ~= stamp and not (count > EXACT_COUNT and share_slot(hash, at, stamp)) then
    return value
  end
  return sub(value, 1, offset - 1) .. (permits > 1 and pack(ENTRY, at, permits - 1) or '')
    .. sub(value, after, -5) .. pack('>I4', read('>I4', value, size - 3) - 1)
end

-- Loading.

-- A key of another type is junk, and makes way.
local function get_fields(key, names, from, to)
  local values = redis.pcall('HMGET', key, unpack(names, from, to))
  if not values.err then
    return values
  elseif sub(values.err, 1, 9) == 'WRONGTYPE' then
    call('UNLINK', key)
  end
  return call('HMGET', key, unpack(names, from, to))
end

-- Returns the generation field and the states' values, from either generation.
local function get_values(current, previous, arg, size)
  local values, names, fields = get_fields(current, ARGV, arg + 1, arg + size), nil, nil
  for field = 2, size do
    if not values[field] then
      names, fields = names or {}, fields or {}
      names[#names + 1], fields[#fields + 1] = ARGV[arg + field], field
    end
  end
  if names then
    for i, value in ipairs(get_fields(previous, names, 1, #names)) do
      values[fields[i]] = value
    end
  end
  return values
end

local hashes, arg = {}, 1
for h = 1, #KEYS / 2 do
  local period, retention, size
  period, retention, size, cursor = read(HASH, plan, cursor)
  local values = get_values(KEYS[2 * h - 1], KEYS[2 * h], arg, size)
  hashes[h] = { period = period, retention = retention, values = values, stored = { unpack(values) }, arg = arg }
  arg = arg + size
end

-- Deciding. A request's ops change their values at once, and put them back if one of them refuses.

local outcomes, done, undo, undone, first, refused = {}, 0, {}, 0, 0, false
local plan_size = #plan
while cursor <= plan_size do
  local action, chained, h, field, count, stamp, after = read(OP, plan, cursor)
  local hash = hashes[h]
  local values = hash.values
  local value = values[field]
  if action == REFUND then
    value = sliding_refund(value, hash, count, stamp)
    values[field] = value
  end
  local delay, remaining, reset, taken, new_value = sliding_take(value, hash, count)
  if action ~= TAKE then
    delay, taken = 0, 0
  elseif delay > 0 then
    refused = true
  else
    values[field] = new_value
    if chained == 1 or refused then
      undo[undone + 1], undo[undone + 2], undo[undone + 3], undone = values, field, value, undone + 3
    end
  end
  outcomes[done + 1], outcomes[done + 2], outcomes[done + 3], outcomes[done + 4] = delay, remaining, reset, taken
  done, cursor = done + 4, after

  if chained == 0 then
    if refused then
      for i = 1, undone, 3 do
        undo[i][undo[i + 1]] = undo[i + 2]
      end
      for i = first + 4, done, 4 do
        outcomes[i] = 0
      end
    end
    first, undone, refused = done, 0, false
  end
end

-- Saving.

-- Starts a new generation if one is due, and moves the expiry now and then.
-- Returns the generation field and the time to live in milliseconds, if they change.
local function renew_generation(current, previous, generation, retention)
  local start, expiry, life = 0, 0, retention * 33 / 32
  if generation and #generation == 16 then
    start, expiry = read(GENERATION, generation)
  end
  if not (start > 0 and start <= now and expiry <= now + life) then
    start, expiry = now, 0
  elseif now - start >= retention then
    call('UNLINK', previous)
    call('RENAME', current, previous)
    call('PEXPIRE', previous, floor(life / 1000))
    start, expiry = now, 0
  end
  if expiry < now + retention then
    return pack(GENERATION, start, now + life), floor(life / 1000)
  end
end

local writes = {}
for h, hash in ipairs(hashes) do
  local values, stored, names, n = hash.values, hash.stored, hash.arg, 0
  for field = 2, #values do
    if values[field] ~= stored[field] then
      writes[n + 1], writes[n + 2], n = ARGV[names + field], values[field], n + 2
    end
  end
  if n > 0 then
    local current = KEYS[2 * h - 1]
    local generation, ttl = renew_generation(current, KEYS[2 * h], values[1], hash.retention)
    if generation then
      writes[n + 1], writes[n + 2], n = ARGV[names + 1], generation, n + 2
    end
    call('HSET', current, unpack(writes, 1, n))
    if ttl then
      call('PEXPIRE', current, ttl)
    end
  end
end

return pack('<' .. string.rep(OUTCOME, done / 4), unpack(outcomes, 1, done))
