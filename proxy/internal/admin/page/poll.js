// fetch refuses a URL with a password in it, which the page's own may have.
const base = location.origin + location.pathname;

// A slow answer earns a rest of this many times its length, up to longestRest.
const restFactor = 10;
const longestRest = 120_000;

async function get(path, timeout) {
  const answer = await fetch(new URL(path, base), { signal: AbortSignal.timeout(timeout) }).catch(() => {
    throw new Error("Sluice does not answer.");
  });
  if (answer.ok) return answer.json();
  const problem = await answer.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The answer had status ${answer.status}.`, { cause: answer.status });
}

async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

// poll asks for a path again and again, one request at a time. What is costly
// to Redis is asked for less often when it is slow, and only while it can be seen.
export async function poll(path, { every, timeout, costly = false }, show, fail) {
  for (;;) {
    if (costly) await untilVisible();
    const began = performance.now();
    await get(path, timeout).then(show).catch(fail);
    const slowness = costly ? Math.min(restFactor * (performance.now() - began), longestRest) : 0;
    await new Promise((resolve) => setTimeout(resolve, Math.max(every, slowness)));
  }
}
