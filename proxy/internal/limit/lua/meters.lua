-- A meter is two functions over a state's value, which may be false or junk.
--   take returns the delay, the permits remaining and the reset. If the delay is within the wait, it
--     also returns the stamp of a permit for use no sooner than start, and the value with it taken.
--   refund returns the value with a permit given back.

-- No wait reserves a permit this far ahead, so a state from then is junk.
local far_future = now + 3600e6

-- Sliding log: entries of a time and its permits, oldest first, and then the permits of them all.

local ENTRY, ENTRY_SIZE, LAST_ENTRY, LAST_SIZE = '>I7I4', 11, '>I7I4I4', 15
local MAX_LOG_SIZE, EXACT_COUNT, SLOTS = 360 * ENTRY_SIZE, 256, 100

local function share_slot(hash, a, b)
  local slot = floor(hash.period / SLOTS)
  return floor(a / slot) == floor(b / slot)
end

local function sliding_take(value, hash, count, capacity, wait, start)
  local size, expired = value and #value or 0, now - hash.period
  local newest, newest_permits, used = 0, 0, 0
  if size >= LAST_SIZE and size % ENTRY_SIZE == LAST_SIZE % ENTRY_SIZE then
    newest, newest_permits, used = read(LAST_ENTRY, value, size - LAST_SIZE + 1)
  end
  if newest == 0 or newest <= expired or newest > far_future then
    return 0, capacity, hash.period, start, pack(LAST_ENTRY, start, 1, 1)
  end

  local oldest, permits, after = read(ENTRY, value)
  while oldest <= expired do
    used = used - permits
    oldest, permits, after = read(ENTRY, value, after)
  end
  local first, last, delay, remaining = after - ENTRY_SIZE, size - 4, 0, capacity - used
  if remaining <= 0 then
    local at, excess = oldest, -remaining - permits
    while excess >= 0 and after < last do
      local more
      at, more, after = read(ENTRY, value, after)
      excess = excess - more
    end
    delay, remaining = at - expired, 0
    if delay > wait then
      return delay, 0, oldest - expired, 0
    end
    start = max(start, now + delay)
  end

  local at, merged = start > newest and start or newest, ''
  if at == newest or count > EXACT_COUNT and share_slot(hash, at, newest) then
    last = last - ENTRY_SIZE
  else
    newest_permits = 0
    if last - first + 1 >= MAX_LOG_SIZE then -- only the newest permits decide a delay
      local second, more
      second, more, first = read(ENTRY, value, first + ENTRY_SIZE)
      merged = pack(ENTRY, second, permits + more)
    end
  end
  return delay, remaining, oldest - expired, at, merged .. sub(value, first, last) .. pack(LAST_ENTRY, at, newest_permits + 1, used + 1)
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

-- The next two keep a time and a number.

local function read_pair(value, latest)
  if value and #value == 16 then
    local at, number = read('>dd', value)
    if at >= 1 and at <= latest and number >= 0 and number < 1e24 then
      return at, number
    end
  end
  return 0, 0
end

-- Token bucket: when its level was last set, and that level. A permit adds one period to it, and it
-- drains by the count each microsecond. A permit's stamp is when it will have drained.

local function bucket_level(value, count)
  local at, level = read_pair(value, far_future)
  return max(at, now), max(level - max(now - at, 0) * count, 0)
end

local function bucket_take(value, hash, count, capacity, wait, start)
  local permit, at, level = hash.period, bucket_level(value, count)
  local in_use = ceil(level / permit)
  local delay = ceil(max(level - (capacity - 1) * permit, 0) / count)
  local remaining, reset = max(capacity - in_use, 0), ceil((level - (in_use - 1) * permit) / count)
  if delay > wait then
    return delay, remaining, reset, 0
  end
  level = max(level, (start - now) * count, delay * count) + permit
  return delay, remaining, reset, now + ceil(level / count), pack('>dd', at, level)
end

-- A used permit with waiters behind it is kept: their times are set, so a newcomer would go with the last.
local function bucket_refund(value, hash, count, stamp, capacity)
  local full, at, level = capacity * hash.period, bucket_level(value, count)
  if level > full and (stamp - now - 1) * count < full then
    return value
  end
  return pack('>dd', at, max(level - min(max(stamp - now, 0) * count, hash.period), 0))
end

-- Fixed window: its end, which is a permit's stamp, and its permits. It is a later window than the
-- present one once waiters have reserved permits there.

local function open_window(value, period, capacity, from)
  local ending, used = read_pair(value, far_future + period)
  if ending <= from then
    return from - from % period + period, 0
  elseif used >= capacity then
    return ending + period, 0
  end
  return ending, used
end

local function fixed_take(value, hash, _, capacity, wait, start)
  local period = hash.period
  local ending, used = open_window(value, period, capacity, now)
  local delay, reset = max(ending - period - now, 0), period - now % period
  local remaining = delay == 0 and capacity - used or 0
  if delay > wait then
    return delay, remaining, reset, 0
  elseif start >= ending then
    ending, used = open_window(value, period, capacity, start)
  end
  return delay, remaining, reset, ending, pack('>dd', ending, used + 1)
end

local function fixed_refund(value, _, _, stamp)
  local ending, used = read_pair(value, stamp)
  return ending == stamp and used > 0 and pack('>dd', ending, used - 1) or value
end

-- In flight: entries of an owner, its permits, and when their lease ends. An op's count is the
-- owner to take for, and a permit's stamp is its owner.

local HOLDING, HOLDING_SIZE = '>I6I4I7', 17

-- Returns the live entries of the other owners, the permits of all, and this owner's permits and lease.
local function split_holdings(value, owner)
  local others, used, own, own_end = '', 0, 0, 0
  for offset = 1, value and #value % HOLDING_SIZE == 0 and #value or 0, HOLDING_SIZE do
    local holder, permits, ending, after = read(HOLDING, value, offset)
    if ending > now and ending <= far_future then
      used = used + permits
      if holder == owner then
        own, own_end = permits, ending
      else
        others = others .. sub(value, offset, after - 1)
      end
    end
  end
  return others, used, own, own_end
end

local function in_flight_take(value, hash, owner, capacity)
  local others, used, own = split_holdings(value, owner)
  if used >= capacity then
    return hash.period, 0, 0, 0
  end
  return 0, capacity - used, 0, owner, others .. pack(HOLDING, owner, own + 1, now + hash.period)
end

local function in_flight_refund(value, _, _, owner, _, all)
  local others, _, own, ending = split_holdings(value, owner)
  return own > 1 and not all and others .. pack(HOLDING, owner, own - 1, ending) or others
end

local takes = { sliding_take, bucket_take, fixed_take, in_flight_take }
local refunds = { sliding_refund, bucket_refund, fixed_refund, in_flight_refund }
