// Prints the last lines of .ci/run: each failure again, and the count of tests.
// Usage: summary.mjs FOLDER FAILED_JOB..., where the folder has JOB.log, and JOB.json from vitest.
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';

const [folder, ...failedJobs] = process.argv.slice(2);
const read = (file) => readFileSync(join(folder, file), 'utf8');
const firstLine = (text = '') => text.split('\n')[0].slice(0, 200);

/** Returns a job's tests. A file that fails outside any test counts as one. */
function testsOf(job) {
  return JSON.parse(read(`${job}.json`)).testResults.flatMap((file) => {
    const path = relative('.', file.name);
    const tests = file.assertionResults.map(({ status, fullName, failureMessages }) => ({
      job,
      status,
      name: `${path} > ${fullName}`,
      reason: failureMessages?.[0],
    }));
    const isExplained = file.status !== 'failed' || tests.some(({ status }) => status === 'failed');
    return isExplained
      ? tests
      : [...tests, { job, status: 'failed', name: path, reason: file.message }];
  });
}

const tests = readdirSync(folder)
  .filter((file) => file.endsWith('.json'))
  .flatMap((file) => testsOf(file.slice(0, -'.json'.length)));
const passed = tests.filter(({ status }) => status === 'passed');
const failed = tests.filter(({ status }) => status === 'failed');
// A job that fails with no failed test counts as one failure, and its log says why.
const otherJobs = failedJobs.filter((job) => !failed.some((test) => test.job === job));

for (const job of otherJobs) {
  const lines = read(`${job}.log`).trimEnd().split('\n').slice(-30);
  console.log(`FAILED ${job}, which ended with:\n    ${lines.join('\n    ')}`);
}
for (const { job, name, reason } of failed) {
  console.log(`FAILED ${job}: ${name}\n    ${firstLine(reason)}`);
}
if (failedJobs.length > 0) console.log(`Failed jobs: ${failedJobs.join(', ')}`);
console.log(`${passed.length} passed, ${failed.length + otherJobs.length} failed`);
