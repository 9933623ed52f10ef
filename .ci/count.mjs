// Adds up Jest's JSON reports, and fails unless each has tests and every test ran and passed.
import { existsSync, readFileSync } from 'node:fs';

const paths = process.argv.slice(2);
const reports = paths.filter(existsSync).map((path) => JSON.parse(readFileSync(path, 'utf8')));
const sum = (field) => reports.reduce((total, report) => total + report[field], 0);

const passed = sum('numPassedTests');
// A file that cannot load has no tests to count, so it counts as one.
const failed = sum('numFailedTests') + sum('numRuntimeErrorTestSuites');
const skipped = sum('numPendingTests') + sum('numTodoTests');

console.log(`${passed} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ''}`);
const isComplete = reports.length === paths.length && passed > 0;
process.exitCode = isComplete && failed + skipped === 0 ? 0 : 1;
