/** Ends a run by saying which tests were skipped for want of a program, and how to get it. */
module.exports = class SkipReporter {
  onRunComplete(_contexts, { testResults }) {
    const counts = new Map();
    for (const test of testResults.flatMap((file) => file.testResults)) {
      const notice = test.ancestorTitles.find((title) => title.includes(' is not installed. '));
      if (notice) counts.set(notice, (counts.get(notice) ?? 0) + 1);
    }
    for (const [notice, count] of counts) {
      process.stderr.write(`\nSkipped ${count} of the tests: ${notice}\n`);
    }
  }
};
