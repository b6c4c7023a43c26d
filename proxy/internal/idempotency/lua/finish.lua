-- Further ARGV: when the bytes leave the ledgers, each record's bytes besides its own, the number of scopes' ledgers,
-- 1 if the records may keep their reservations' expiry, and the records.
-- Then come, for each of those ledgers, a record's index and the bytes to count for it.
-- A large answer is stored apart. Its record is alone, and its key and its text come last.
-- This may be sent twice, or to a new primary that never had the reservations.
local expiry, overhead, scopes, keep_expiry = ARGV[5], tonumber(ARGV[6]), tonumber(ARGV[7]), ARGV[8] == '1'
local answerKey, answer = KEYS[2 + n + scopes], ARGV[9 + n + 2 * scopes]

local function count(ledger, bytes)
  if tonumber(call('ZINCRBY', ledger, bytes, expiry)) == bytes then
    usage(ledger)
    if call('PTTL', ledger) < expiry - now then
      call('PEXPIRE', ledger, string.format('%d', expiry - now))
    end
  end
end

-- After a removal a full Redis lets a script go on. These requests have been carried out, and no more are admitted.
call('ZREM', KEYS[1], '')
local found, total, skipped = call('MGET', unpack(KEYS, 2, n + 1)), 0, {}
for i = 1, n do
  local record, final = found[i], ARGV[8 + i]
  local reserved = isPendingFor(record, ownerOf(final))
  if reserved or not record or isVoidForOthers(record, final) then
    total = total + overhead + #final
    if answer and usage(KEYS[1]) + #answer > ceiling then
      final, skipped[i] = 'N' .. sub(final, 2), true
    elseif answer then
      call('SET', answerKey, answer, 'PX', life)
      total = total + #answer
    end
    if reserved and keep_expiry then
      call('SET', KEYS[1 + i], final, 'KEEPTTL')
    else
      call('SET', KEYS[1 + i], final, 'PX', life)
    end
  else
    skipped[i] = true
  end
end
for s = 1, scopes do
  if not skipped[tonumber(ARGV[7 + n + 2 * s])] then count(KEYS[1 + n + s], tonumber(ARGV[8 + n + 2 * s])) end
end
if total > 0 then count(KEYS[1], total) end
return total
