/**
 * `describe`, for a suite that needs a program that may not be installed. Without it the suite is
 * skipped, and the end of the run says so and how to get it. With CI=true it fails instead.
 */
export function describeIfInstalled({ name, isInstalled, howToGet }, title, suite) {
  if (isInstalled) return describe(title, suite);

  // skip-reporter.cjs looks for these words.
  const notice = `${name} is not installed. ${howToGet}`;
  describe(title, () => {
    if (process.env.CI !== 'true') return describe.skip(notice, suite);
    test(`has ${name}`, () => {
      throw new Error(`${notice} With CI=true, nothing may be skipped.`);
    });
  });
}
