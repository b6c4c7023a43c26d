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

local HASH = '<ddH' -- period, retention, number of states
local OP = '<BBHdd' -- action, whether the next op is decided with it, state, count, stamp
local OUTCOME = 'dddd' -- delay, remaining, reset, stamp
local GENERATION = '<dd' -- start, expiry
local TAKE, REFUND = 0, 1

local pack, read, sub, floor, max = struct.pack, struct.unpack, string.sub, math.floor, math.max
local plan = ARGV[1]
local now, cursor = read('<d', plan)
if now == 0 then
  local time = redis.call('TIME')
  now = time[1] * 1000000 + time[2]
end

-- Sliding log: the permits in use, then entries of a time and its permits, oldest first.

local ENTRY, ENTRY_SIZE, MAX_ENTRIES, EXACT_COUNT, SLOTS = '>I7I4', 11, 360, 256, 100
local sliding = {}

function sliding.load(value, period, retention)
  local used, log, oldest, newest = 0, '', 0, 0
  if value and #value > 4 and (#value - 4) % ENTRY_SIZE == 0 then
    local last = read('>I7', value, #value - ENTRY_SIZE + 1)
    if last > now - period and last <= now + retention then
      local permits, after
      used, oldest, permits, after = read('>I4I7I4', value)
      while oldest <= now - period do
        used = used - permits
        oldest, permits, after = read(ENTRY, value, after)
      end
      used, log, newest = max(used, 1), sub(value, after - ENTRY_SIZE), last
    end
  end
  -- unlogged permits were taken just now, and are written together.
  return { period = period, used = used, log = log, oldest = oldest, newest = newest, unlogged = 0, count = 0, changed = false }
end

local function share_entry(state, count, a, b)
  local slot = floor(state.period / SLOTS)
  return a == b or count > EXACT_COUNT and floor(a / slot) == floor(b / slot)
end

local function write_log(state)
  local permits, log, at = state.unlogged, state.log, max(now, state.newest)
  if permits == 0 then
    return log
  end
  if log ~= '' and (share_entry(state, state.count, at, state.newest) or #log >= MAX_ENTRIES * ENTRY_SIZE) then
    permits, log = permits + read('>I4', log, #log - 3), sub(log, 1, -ENTRY_SIZE - 1)
  end
  log = log .. pack(ENTRY, at, permits)
  state.log, state.newest, state.unlogged = log, at, 0
  return log
end

function sliding.delay(state, count)
  local excess = state.used - count
  if excess < 0 then
    return 0
  end
  local log, at, permits = write_log(state), now, 0
  for offset = 1, #log, ENTRY_SIZE do
    at, permits = read(ENTRY, log, offset)
    excess = excess - permits
    if excess < 0 then
      break
    end
  end
  return at + state.period - now
end

function sliding.take(state, count)
  local at = max(now, state.newest)
  if state.log == '' or #state.log == ENTRY_SIZE and share_entry(state, count, at, state.newest) then
    state.oldest = at
  end
  state.used, state.unlogged, state.count = state.used + 1, state.unlogged + 1, count
  return at
end

function sliding.refund(state, count, stamp)
  local log = write_log(state)
  local offset = #log + 1
  while offset > 1 and read('>I7', log, offset - ENTRY_SIZE) >= stamp do
    offset = offset - ENTRY_SIZE
  end
  if stamp <= now - state.period or offset > #log then
    return
  end
  local at, permits = read(ENTRY, log, offset)
  if share_entry(state, count, stamp, at) then
    log = sub(log, 1, offset - 1) .. (permits > 1 and pack(ENTRY, at, permits - 1) or '') .. sub(log, offset + ENTRY_SIZE)
    state.log, state.used, state.oldest, state.newest = log, state.used - 1, 0, 0
    if log ~= '' then
      state.oldest, state.newest = read('>I7', log), read('>I7', log, #log - ENTRY_SIZE + 1)
    end
  end
end

function sliding.left(state, count)
  return max(count - state.used, 0), state.used > 0 and state.oldest + state.period - now or 0
end

function sliding.save(state)
  return pack('>I4', state.used) .. write_log(state)
end

-- Loading.

-- A key of another type is junk, and makes way.
local function get_fields(key, ...)
  local values = redis.pcall('HMGET', key, ...)
  if not values.err then
    return values
  elseif sub(values.err, 1, 9) == 'WRONGTYPE' then
    redis.call('UNLINK', key)
  end
  return redis.call('HMGET', key, ...)
end

-- Returns the generation field and the states' values, from either generation.
local function get_values(hash)
  local values = get_fields(hash.current, unpack(ARGV, hash.arg, hash.arg + hash.size))
  local names, places
  for i = 2, hash.size + 1 do
    if not values[i] then
      names, places = names or {}, places or {}
      names[#names + 1], places[#places + 1] = ARGV[hash.arg + i - 1], i
    end
  end
  if names then
    local older = get_fields(hash.previous, unpack(names))
    for i = 1, #places do
      values[places[i]] = older[i]
    end
  end
  return values
end

local hashes, states, arg = {}, {}, 2
for h = 1, #KEYS / 2 do
  local period, retention, size
  period, retention, size, cursor = read(HASH, plan, cursor)
  local hash = { current = KEYS[2 * h - 1], previous = KEYS[2 * h], retention = retention, arg = arg, size = size, first = #states, generation = false }
  local values = get_values(hash)
  hash.generation = values[1]
  for i = 1, size do
    states[hash.first + i] = sliding.load(values[i + 1], period, retention)
  end
  hashes[h], arg = hash, arg + size + 1
end

-- Deciding, one request's ops at a time.

local outcomes, done = {}, 0
local actions, subjects, counts, stamps = {}, {}, {}, {}
while cursor <= #plan do
  local size, admitted = 0, true
  repeat
    local action, chained, index, count, stamp
    action, chained, index, count, stamp, cursor = read(OP, plan, cursor)
    size = size + 1
    actions[size], subjects[size], counts[size], stamps[size] = action, states[index], count, stamp
    local delay = action == TAKE and sliding.delay(states[index], count) or 0
    admitted = admitted and delay == 0
    outcomes[done + 4 * size - 3] = delay
  until chained == 0

  for i = 1, size do
    local state, stamp = subjects[i], 0
    if actions[i] == REFUND then
      sliding.refund(state, counts[i], stamps[i])
      state.changed = true
    elseif admitted then
      stamp = sliding.take(state, counts[i])
      state.changed = true
    end
    outcomes[done + 2], outcomes[done + 3] = sliding.left(state, counts[i])
    outcomes[done + 4], done = stamp, done + 4
  end
end

-- Saving.

-- Starts a new generation if one is due, and moves the expiry now and then.
-- Returns the generation field and the time to live in milliseconds, if they change.
local function renew_generation(hash)
  local start, expiry, life = now, 0, hash.retention * 33 / 32
  if hash.generation and #hash.generation == 16 then
    start, expiry = read(GENERATION, hash.generation)
  end
  if not (start > 0 and start <= now and expiry <= now + life) then
    start, expiry = now, 0
  elseif now - start >= hash.retention then
    redis.call('UNLINK', hash.previous)
    redis.call('RENAME', hash.current, hash.previous)
    redis.call('PEXPIRE', hash.previous, floor(life / 1000))
    start, expiry = now, 0
  end
  if expiry < now + hash.retention then
    return pack(GENERATION, start, now + life), floor(life / 1000)
  end
end

local writes = {}
for _, hash in ipairs(hashes) do
  local n = 0
  for i = 1, hash.size do
    local state = states[hash.first + i]
    if state.changed then
      writes[n + 1], writes[n + 2], n = ARGV[hash.arg + i], sliding.save(state), n + 2
    end
  end
  if n > 0 then
    local generation, ttl = renew_generation(hash)
    if generation then
      writes[n + 1], writes[n + 2], n = ARGV[hash.arg], generation, n + 2
    end
    redis.call('HSET', hash.current, unpack(writes, 1, n))
    if ttl then
      redis.call('PEXPIRE', hash.current, ttl)
    end
  end
end

return pack('<' .. string.rep(OUTCOME, done / 4), unpack(outcomes, 1, done))
