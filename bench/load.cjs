// Times one `require` in a process that has loaded nothing: `node load.cjs FILE JOB_JSON`.
// It reports as worker.ts does.
const { readsAll } = JSON.parse(process.argv[3]);
const cpuBefore = process.cpuUsage();
const began = process.hrtime.bigint();
const loaded = require(process.argv[2]);
if (readsAll) Object.values(loaded);
const seconds = Number(process.hrtime.bigint() - began) / 1e9;
const { user, system } = process.cpuUsage(cpuBefore);
const peakBytes = process.resourceUsage().maxRSS * 1024;
const sample = { seconds, userSeconds: user / 1e6, systemSeconds: system / 1e6, peakBytes };
require('node:fs').writeSync(3, JSON.stringify(sample));
