-- KEYS: the record, and its answer if that is stored apart. ARGV: how long a void record lasts.
-- Returns 0 for no record, 1 for one in flight, and 2 once it is gone.
local record = call('GET', KEYS[1])
if not record or byte(record) == VOID then return 0 end
if inFlight(KEYS[1], record) then return 1 end
call('UNLINK', KEYS[1], KEYS[2])
-- A failover would have its owner write it again. The answer of one that is still pending is welcome, however late.
if byte(record) ~= PENDING then
  call('SET', KEYS[1], 'V' .. ownerOf(record), 'PX', ARGV[1])
end
return 2
