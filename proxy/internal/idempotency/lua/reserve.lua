-- Further ARGV: the pending records.
-- Returns for each 1 if it is reserved, 0 if there is no room, or the record that is there. Last come the route's bytes, if they were counted.
local used, out_of_memory = ceiling and usage(KEYS[1]), false
local replies, pcall, type = {}, redis.pcall, type
for i = 1, n do
  local key, pending = KEYS[1 + i], ARGV[4 + i]
  local record
  if not (used or out_of_memory) then
    record = pcall('SET', key, pending, 'NX', 'GET', 'PX', life)
    -- A full Redis refuses that even for a known key, which must still be replayed.
    out_of_memory = type(record) == 'table' and (record.err:find('OOM') or error(record))
  end
  local only_read = used or out_of_memory
  if only_read then
    record = call('GET', key)
  end
  if not (record or only_read) then
    replies[i] = 1
  elseif record and not isVoidForOthers(record, pending) then
    replies[i] = byte(record) == PENDING and not inFlight(key, record) and 'U' .. sub(record, 2) or record
  elseif out_of_memory or used and (used >= ceiling or KEYS[1 + n + i] and usage(KEYS[1 + n + i]) >= ceiling - used) then
    replies[i] = 0
  else
    call('SET', key, pending, 'PX', life)
    replies[i] = 1
  end
end
replies[n + 1] = used or nil
return replies
