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

-- The plain takes are most of the work, so they are done here with nothing to decode or undo.
local hashes, arg, outcomes, done = {}, 1, {}, 0
for h = 1, #KEYS / 2 do
  local algorithm, period, retention, size, plain, count, capacity, after = read(HASH, plan, cursor)
  local take, values = takes[algorithm], get_values(KEYS[2 * h - 1], KEYS[2 * h], arg, size)
  local hash = {
    take = take, refund = refunds[algorithm], period = period, retention = retention,
    values = values, stored = { unpack(values) }, arg = arg,
  }
  for field = 2, plain + 1 do
    local changed
    outcomes[done + 1], outcomes[done + 2], outcomes[done + 3], outcomes[done + 4], changed = take(values[field], period, count, capacity, 0, now, 1)
    values[field], done = changed or values[field], done + 4
  end
  hashes[h], arg, cursor = hash, arg + size, after
end

-- Deciding. A request's ops change their values at once, and are undone if one of them refuses.
-- A request starts when all its permits are free, and limits that wait are charged for that time:
-- if one op turns out to put off the start that others were charged for, they are all done again.

local undo, plan_size = {}, #plan
while cursor <= plan_size do
  local first_op, first_outcome, start = cursor, done, now
  repeat
    local changes, refused, waiting, again = 0, false, false, false
    cursor, done = first_op, first_outcome
    repeat
      local action, chained, h, field, wanted, count, capacity, wait, stamp, after = read(OP, plan, cursor)
      local hash = hashes[h]
      local values = hash.values
      local value = values[field]
      if action >= REFUND then
        value = action == RESET and value and '' or hash.refund(value, hash.period, count, stamp, capacity, action == FORFEIT)
        values[field] = value
      end
      local waits = wait > 0 and action == TAKE
      local delay, remaining, reset, taken, changed = hash.take(value, hash.period, count, capacity, wait, waits and start or now, wanted)
      if action >= REFUND and action ~= RENEW then
        taken = 0
      elseif changed then
        undo[changes + 1], undo[changes + 2], undo[changes + 3], changes = values, field, value, changes + 3
        values[field] = changed
        if waits then
          if now + delay > start then
            start, again = now + delay, waiting
          end
          waiting = true
        end
      elseif action == TAKE then
        refused = true
      end
      outcomes[done + 1], outcomes[done + 2], outcomes[done + 3], outcomes[done + 4] = delay, remaining, reset, taken
      done, cursor = done + 4, after
    until chained == 0

    if refused or again then
      for i = 1, changes, 3 do
        undo[i][undo[i + 1]] = undo[i + 2]
      end
      for i = first_outcome + 4, done, 4 do
        outcomes[i] = 0
      end
    end
  until refused or not again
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
