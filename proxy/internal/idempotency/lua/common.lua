-- A record is a letter for its state, 16 bytes that name its owner, and more that only Go reads.
-- A pending record ends with a number of milliseconds. Redis keeps it for that and a lease, so what is left shows whether the lease has ended.
-- A void record, V, stands for none. It lists up to 16 owners, whose writes are ignored if they come late or again.
local HEAD, PENDING, VOID = 66, 80, 86
local call, byte, sub = redis.call, string.byte, string.sub

local function ownerOf(record) return sub(record, 2, 17) end

local function isPendingFor(record, owner) return record and byte(record) == PENDING and ownerOf(record) == owner end

-- Reports whether a record is void, and does not list the owner of the one that would replace it.
local function isVoidForOthers(record, replacement) return byte(record) == VOID and not record:find(ownerOf(replacement), 2, true) end

local function inFlight(key, record)
  return byte(record) == PENDING and call('PTTL', key) > (tonumber(sub(record, HEAD + 1)) or 0)
end
