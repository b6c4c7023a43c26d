{{$mix := eq .Scenario.Outcome "mixed" -}}
-- nginx's shared limiter: one EVALSHA a request, on a pooled connection.
local redis = require "nginx.redis"

-- An exact sliding window on Redis's clock. A list of the latest permits' times
-- takes fewer and cheaper calls than the usual sorted set, and a refusal writes
-- nothing. It returns the microseconds to wait, or 0.
local script = [[
local time = redis.call('TIME')
local now = time[1] .. string.sub('00000' .. time[2], -6)
local oldest = redis.call('LINDEX', KEYS[1], '-{{.Scenario.Limit.Permits}}')
if oldest then
  local wait = oldest + {{.Scenario.Limit.Period.Microseconds}} - now
  if wait > 0 then return wait end
  redis.call('LPOP', KEYS[1])
end
redis.call('RPUSH', KEYS[1], now)
redis.call('PEXPIRE', KEYS[1], '{{.Scenario.Limit.Period.Milliseconds}}0') -- ten periods, as in Sluice
{{- if $mix}}
-- A write gives its path a new version, which is in the cache's key. It is returned negated.
return -(redis.call(ARGV[1], KEYS[2]) or 0)
{{- else}}
return 0
{{- end}}
]]
local sha

local limiter = {}

function limiter.admit()
  local client = redis:new()
  assert(client:connect("{{.Redis.Addr}}", {{.Redis.Port}}))
  sha = sha or assert(client:script("LOAD", script))
{{- if $mix}}
  local wait = assert(client:evalsha(sha, "2", "client:" .. ngx.var.remote_addr, "version:" .. ngx.var.uri,
    ngx.req.get_method() == "GET" and "GET" or "INCR"))
  ngx.var.version = wait
{{- else}}
  local wait = assert(client:evalsha(sha, "1", "client:" .. ngx.var.remote_addr))
{{- end}}
  client:set_keepalive()
  if wait > 0 then
    ngx.header["Retry-After"] = math.ceil(wait / 1e6)
    return ngx.exit(429)
  end
end

return limiter
