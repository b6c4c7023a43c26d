-- Further ARGV: the pending records.
-- Returns the route's bytes, or -1 if they were not counted. Then come, for each key that is not reserved,
-- its index and the record that is there, or 0 if there is no room.
local used, out_of_memory = ceiling and usage(KEYS[1]), false
local replies, pcall = { used or -1 }, redis.pcall

-- Returns what is in a reservation's way, or nothing once it is written.
local function reserve(i, record)
  local key, pending, scope = KEYS[1 + i], ARGV[4 + i], KEYS[1 + n + i]
  -- A full Redis refuses a SET even for a known key, which must still be replayed.
  out_of_memory = out_of_memory or type(record) == 'table' and (record.err:find('OOM') or error(record))
  if used or out_of_memory then
    record = call('GET', key)
  end
  if record and not isVoidForOthers(record, pending) then
    return byte(record) == PENDING and not inFlight(key, record) and 'U' .. sub(record, 2) or record
  elseif out_of_memory or used and (used >= ceiling or scope and usage(scope) >= ceiling - used) then
    return 0
  end
  call('SET', key, pending, 'PX', life)
end

for i = 1, n do
  -- Where no room has to be counted, this is all that a new key takes.
  local record = used or pcall('SET', KEYS[1 + i], ARGV[4 + i], 'NX', 'GET', 'PX', life)
  local obstacle = record and reserve(i, record)
  if obstacle then
    local last = #replies
    replies[last + 1], replies[last + 2] = i, obstacle
  end
end
return replies
