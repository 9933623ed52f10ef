import { listDigestsOf } from '../../../src/api/mcp/notices/list-digests.js';
import { Scope } from '../../../src/api/mcp/scope.js';

test('the digests of a slow list let other work through, and are computed once', async () => {
  const service = { protocol: 'mcp' };
  const skills = ['a', 'b', 'c'].map((id) => ({ id, service, pool: 'default' }));
  const viewer = { identity: {}, entitlement: { limitsOf: () => [] }, snapshot: { rules: [] } };
  const unpaused = await listDigestsOf(new Scope(skills, undefined, false), viewer);

  let now = performance.now();
  const clock = jest.spyOn(performance, 'now').mockImplementation(() => (now += 11));
  const otherWork = jest.fn();
  setImmediate(otherWork);
  const scope = new Scope(skills, undefined, false);
  const [first, second] = await Promise.all([1, 2].map(() => listDigestsOf(scope, viewer)));
  clock.mockRestore();
  expect(otherWork).toHaveBeenCalled();
  expect(first).toEqual(unpaused);
  expect(second).toBe(first);
});
