// Runs the suite's server and client with a cache between them, and writes a verdict for each test.
// Usage: node run.mjs CACHE_URL SERVER_PORT VERDICTS_FILE
import { writeFileSync } from 'node:fs'
import { Server } from 'node:http'
import { createRequire } from 'node:module'
import { getResults, runTests } from 'http-cache-tests/client/runner.mjs'
import { determineTestResult } from 'http-cache-tests/lib/display.mjs'
import groups from 'http-cache-tests/tests/index.mjs'
import surrogate from 'http-cache-tests/tests/surrogate-control.mjs'

const [cacheURL, port, verdictsFile] = process.argv.slice(2)
const fetch = createRequire(import.meta.url)('node-fetch')

// The server has no setting for its address, and would listen on every interface.
const listen = Server.prototype.listen
await new Promise((resolve, reject) => {
  Server.prototype.listen = function () {
    return listen.call(this, Number(port), '127.0.0.1', resolve).once('error', reject)
  }
  Object.assign(process.env, { npm_config_protocol: 'http', npm_config_port: port, npm_config_pidfile: 'server.pid' })
  import('http-cache-tests/server/server.mjs').catch(reject)
})

const all = [...groups, surrogate]
await runTests(all, fetch, false, cacheURL)

// As on the suite's results page, a test passes only if those that it depends on do.
const results = getResults()
const passed = id => ['✅', 'Y'].includes(determineTestResult(all, id, results)[2])
const verdicts = all.flatMap(group => group.tests).filter(test => !test.browser_only).map(test => {
  const unmet = test.depends_on?.find(id => !passed(id))
  return {
    id: test.id,
    kind: test.kind ?? 'required',
    passed: passed(test.id),
    reason: unmet ? `depends on ${unmet}` : results[test.id]?.[1]
  }
})
writeFileSync(verdictsFile, JSON.stringify(verdicts))
process.exit()
